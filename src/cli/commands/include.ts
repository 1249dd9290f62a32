import { projectRoot } from '../../harness/session/project-root';
import type { CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { oneLine } from '../output/text';
import { projectPath } from '../selection';

export const include: CliCommand = {
  name: 'include',
  summary: "Put withheld or ignored files in this folder's sandboxes",
  operands: ['<path>', '[PATH...]'],
  flags: {},
  async run(operands, _flags, { terminal, harness, cwd }) {
    const root = projectRoot(cwd, harness.home);
    const paths = operands.map((path) => projectPath(path, root, cwd));
    terminal.tell(oneLine(await harness.include(root, paths), 2000));
    return EXIT.done;
  },
};
