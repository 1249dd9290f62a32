import { costText } from '../../harness/protocol/cost';
import type { CliCommand, Flags } from '../command';
import { EXIT } from '../exit-status';
import { columns, localTime, oneLine } from '../output/text';

const flags = {
  all: { help: 'List the sessions of every folder' },
  json: { help: 'Print a JSON array' },
} satisfies Flags;

export const sessions: CliCommand<typeof flags> = {
  name: 'sessions',
  summary: "List this folder's sessions, newest first",
  operands: [],
  flags,
  async run(_operands, { all, json }, { harness, terminal, cwd }) {
    const found = await harness.list(all ? undefined : cwd);
    const rows = found.map(({ id, updatedAt, status, steps, pendingFiles, cost, root, title }) => [
      ...[id, localTime(updatedAt).slice(0, -3), status, String(steps), String(pendingFiles)],
      cost ? costText(cost) : '-',
      ...(all ? [oneLine(root)] : []),
      oneLine(title, 60),
    ]);
    const heading = ['ID', 'UPDATED', 'STATUS', 'STEPS', 'PENDING', 'COST', ...(all ? ['FOLDER'] : []), 'TASK'];
    if (json) terminal.json(found);
    else if (found.length > 0) terminal.print(columns([heading, ...rows]));
    else terminal.tell(all ? 'No sessions.' : `No sessions for ${oneLine(cwd)}. --all lists those of every folder.`);
    return EXIT.done;
  },
};
