import type { Session } from '../../harness/harness';
import type { CommandOf } from '../../harness/protocol/commands';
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
    terminal.tell(...standingParagraph({ run, isStale: run.isStale }));
  } finally {
    for (const unsubscribe of subscriptions) unsubscribe();
  }
}
