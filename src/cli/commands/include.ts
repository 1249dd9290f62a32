import { projectRoot } from '../../harness/session/project-root';
import { defaultHome } from '../../harness/store/home';
import type { CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { oneLine } from '../output/text';
import { projectPath } from '../selection';

export const include: CliCommand = {
  name: 'include',
  summary: "Put withheld or ignored files in this folder's sandboxes",
  operands: ['<path>', '[PATH...]'],
  flags: {},
  async run(operands, _flags, { terminal, env, cwd }) {
    const home = defaultHome(env);
    const root = projectRoot(cwd, home);
    const paths = operands.map((path) => projectPath(path, root, cwd));
    const { addIncluded } = await import('../../harness/environment/include');
    terminal.tell(oneLine(await addIncluded({ home, root }, paths), 2000));
    return EXIT.done;
  },
};
