import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { openCorrections } from '../../harness/protocol/rules';
import { pluralize } from '../../harness/protocol/wording';
import { canAsk } from '../answer';
import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { branchWarning, warnAboutReview } from '../output/summary';
import type { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';
import { Decisions } from '../review/decisions';
import { promptForEach } from '../review/prompt';
import { rememberAtPrompt } from '../review/remember';
import { stopsOf } from '../review/stops';
import { givenChecks } from '../settings';
import { stopOnSignal } from '../turn';

const flags = {
  check: { value: 'CMD', multiple: true, help: "What the key c runs, in place of the session's checks" },
} satisfies Flags;

export const review: CliCommand<typeof flags> = {
  name: 'review',
  summary: 'Accept or reject the pending changes hunk by hunk, at a prompt',
  operands: ['[session]'],
  flags,
  run([name = 'last'], { check }, context) {
    const checks = check && givenChecks(check);
    if (!canAsk()) {
      throw new Problem(
        'usage',
        'review asks about each hunk, and there is no terminal to ask on.',
        `List the hunks with "belay status ${name}", and give their ids to "belay accept" or "belay reject" with --hunk.`,
      );
    }
    return withSession(name, context, (session) => reviewAtPrompt(session, checks, context.terminal));
  },
};

async function reviewAtPrompt(session: Session, checks: string[] | undefined, terminal: Terminal): Promise<number> {
  // The user's latest edits then show as conflicts at the start, not as a failed accept on the way.
  await session.execute({ type: 'sync' });
  const first = await session.review();
  if (first.branchSwitch) {
    terminal.warn(oneLine(branchWarning(session.id, first.branchSwitch)));
    return EXIT.conflict;
  }
  if (stopsOf(first).length === 0) {
    terminal.tell('No pending changes.');
    warnAboutReview(session.id, first, terminal);
    return EXIT.done;
  }

  const leaving = new AbortController();
  const decisions = new Decisions(session, terminal, leaving.signal);
  const interrupted = stopOnSignal(session, terminal);
  interrupted.addEventListener('abort', () => leaving.abort());
  terminal.tell('Type a key and Enter: y accepts, n rejects, s skips, q quits, ? lists all.', 'dim');
  await promptForEach({ session, terminal, decisions, checks, leaving });

  await rememberAtPrompt(session, decisions.toRemember, terminal, interrupted);
  const rejected = decisions.count('reject');
  const last = await session.review();
  const pending = stopsOf(last).length;
  terminal.print(
    `Accepted ${pluralize(decisions.count('accept'), 'hunk')}, rejected ${rejected}, left ${pending} pending.`,
    'bold',
  );
  warnAboutReview(session.id, last, terminal);
  if (rejected > 0) terminal.tell(`The agent hears of rejections with: belay resume ${session.id}`, 'dim');
  if (openCorrections(session.events).length > 0)
    terminal.tell(`To make a rule of your last correction: belay remember ${session.id}`, 'dim');
  return interrupted.aborted ? EXIT.interrupted : EXIT.done;
}
