import { resolve } from 'node:path';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { planOf, type Plan } from '../../harness/protocol/modes';
import { readSettingsText } from '../../harness/store/config/jsonc';
import { usageProblem, withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { withOutputSchema } from '../output-schema';
import { changedSettings } from '../settings';
import { messageText, runTurn, TURN_FLAGS } from '../turn';

export const plan: CliCommand = {
  name: 'plan',
  summary: "Print a session's newest plan, as Markdown",
  operands: ['<session>'],
  flags: {},
  run: ([name = ''], _flags, context) =>
    withSession(name, context, (session) => {
      context.terminal.exact(Buffer.from(`${requirePlan(session).text}\n`));
      return EXIT.done;
    }),
};

const APPROVE_FLAGS = {
  ...TURN_FLAGS,
  plan: { value: 'FILE', help: 'Carry out this text as the plan; "-" reads it from stdin' },
} satisfies Flags;

export const approve: CliCommand<typeof APPROVE_FLAGS> = {
  name: 'approve',
  summary: "Approve a session's plan, and carry it out",
  operands: ['<session>'],
  flags: APPROVE_FLAGS,
  async run([name = ''], flags, context) {
    if ((flags.mode ?? 'act') !== 'act') throw usageProblem('A plan is carried out in Act mode.', 'approve');
    const text = flags.plan === undefined ? undefined : await planText(flags.plan, context.cwd);
    return withSession(name, context, async (session) => {
      const { id } = requirePlan(session);
      const changed = changedSettings(flags, { ...session.settings, mode: 'act' });
      const settings = await withOutputSchema(changed, flags['output-schema'], context.cwd);
      if (text !== undefined) await session.execute({ type: 'edit_plan', plan: id, text });
      await session.execute({ type: 'approve_plan', plan: id });
      return runTurn(session, { type: 'send', settings }, flags, context.terminal);
    });
  },
};

function requirePlan(session: Session): Plan {
  const found = planOf(session.events);
  if (found) return found;
  throw new Problem('usage', 'This session has no plan.', `Ask for one: belay resume ${session.id} "..." --mode plan`);
}

async function planText(file: string, cwd: string): Promise<string> {
  const text = file === '-' ? await messageText(file) : (await readSettingsText(resolve(cwd, file)))?.text;
  if (text === undefined) throw new Problem('usage', `There is no file ${file}.`, 'Give --plan a Markdown file.');
  return text;
}
