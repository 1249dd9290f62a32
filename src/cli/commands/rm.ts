import type { CliCommand } from '../command';
import { EXIT } from '../exit-status';

export const rm: CliCommand = {
  name: 'rm',
  summary: 'Delete a session, with its pending changes and its sandbox',
  operands: ['<session>'],
  flags: {},
  async run([name = ''], _flags, { harness, terminal, cwd }) {
    const { id, warnings } = await harness.remove(name, cwd);
    terminal.print(`Removed session ${id}.`);
    for (const warning of warnings) terminal.warn(warning);
    return EXIT.done;
  },
};
