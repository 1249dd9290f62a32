import type { CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { indented, oneLine } from '../output/text';

export const agents: CliCommand = {
  name: 'agents',
  summary: 'List the roles that a session or a subagent can take',
  operands: [],
  flags: {},
  async run(_operands, _flags, { harness, terminal, cwd }) {
    const { roles, problems } = await harness.roles(cwd);
    for (const { name, origin, description, tools, model, handoffs } of roles) {
      terminal.print(oneLine(`${name} (${origin})`), 'bold');
      const lines = [
        description,
        `Tools: ${tools ? tools.join(', ') || 'none' : 'all'}`,
        model && `Model: ${model}`,
        handoffs.length > 0 && `Hands off to: ${handoffs.join(', ')}`,
      ];
      terminal.print(indented(lines.filter(Boolean).join('\n')));
    }
    for (const problem of problems) terminal.problem(problem);
    return problems.length > 0 ? EXIT.usage : EXIT.done;
  },
};
