import type { CommandOf } from '../../harness/protocol/commands';
import type { Session } from '../../harness/session/api';
import { consentPrompts } from '../consent';
import { reportFailureOutput, standingStyle, standingText } from '../output/checks';
import { liveView } from '../output/live-view';
import type { Terminal } from '../output/terminal';

/** Runs the checks between two questions of the review prompt, and shows how they went. */
export async function checkAtPrompt(session: Session, command: CommandOf<'check'>, terminal: Terminal): Promise<void> {
  const subscriptions = [session.subscribe(liveView(terminal)), session.subscribe(consentPrompts(session, terminal))];
  try {
    const standing = { run: await session.execute(command), isStale: false };
    reportFailureOutput(standing.run, terminal);
    terminal.tell(standingText(standing), standingStyle(standing));
  } finally {
    for (const unsubscribe of subscriptions) unsubscribe();
  }
}
