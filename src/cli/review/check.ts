import type { CommandOf } from '../../harness/protocol/commands';
import type { EventOf } from '../../harness/protocol/events';
import type { Session } from '../../harness/session/api';
import { consentPrompts } from '../consent';
import { reportFailureOutput, standingParagraph } from '../output/checks';
import { liveView } from '../output/live-view';
import type { Terminal } from '../output/terminal';

/** Runs the checks between two questions of the review prompt, and shows how they went. */
export async function checkAtPrompt(session: Session, command: CommandOf<'check'>, terminal: Terminal): Promise<void> {
  const subscriptions = [session.subscribe(liveView(terminal)), session.subscribe(consentPrompts(session, terminal))];
  try {
    const run = await session.execute(command);
    reportFailureOutput(run, terminal);
    terminal.tell(...standingParagraph({ run, isStale: await hasGoneStale(session, run) }));
  } finally {
    for (const unsubscribe of subscriptions) unsubscribe();
  }
}

/** Whether the user's files or the pending changes moved on while the checks ran. */
export async function hasGoneStale(session: Session, { id }: EventOf<'checked'>): Promise<boolean> {
  const { checks } = await session.checks({ readsFolder: true });
  return checks.some(({ run, isStale }) => run.id === id && isStale);
}
