import type { CliCommand, Flags } from '../command';
import { EXIT } from '../exit-status';

const flags = { prompt: { help: 'Print only the system prompt, as a start for your own' } } satisfies Flags;

export const instructions: CliCommand<typeof flags> = {
  name: 'instructions',
  summary: 'Print the system prompt, rules and skills for this folder, with origins and sizes',
  operands: [],
  flags,
  async run(_operands, { prompt }, { harness, terminal, cwd }) {
    const report = await harness.instructions(cwd);
    terminal.print(prompt ? report.prompt : report.text);
    for (const warning of report.warnings) terminal.warn(warning);
    return report.isFaulty ? EXIT.usage : EXIT.done;
  },
};
