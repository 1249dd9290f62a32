import { toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { draftedText, type DraftedRule } from '../../harness/protocol/rules';
import { readAnswer } from '../answer';
import { consentPrompts } from '../consent';
import { liveView } from '../output/live-view';
import type { Terminal } from '../output/terminal';
import { indented, oneLine } from '../output/text';

/** At the end of a review, drafts a rule from each of these rejections, and asks whether to accept it. */
export async function rememberAtPrompt(
  session: Session,
  corrections: number[],
  terminal: Terminal,
  signal: AbortSignal,
): Promise<void> {
  for (const correction of corrections) {
    if (signal.aborted) return;
    try {
      const drafted = await withLiveView(session, terminal, () => session.execute({ type: 'remember', correction }));
      await showDrafted(session, drafted, terminal);
      const answer = await readAnswer(terminal, 'Accept this rule [y,N]? ', signal);
      if (/^y(es)?$/i.test(answer ?? '')) await session.execute({ type: 'accept', paths: [drafted.path] });
    } catch (error) {
      if (!signal.aborted) terminal.problem(toProblem(error));
    }
  }
}

/** Testing a command starts the sandbox, which has progress to show and may have questions. */
export function withLiveView<Result>(
  session: Session,
  terminal: Terminal,
  work: () => Promise<Result>,
): Promise<Result> {
  const subscriptions = [session.subscribe(liveView(terminal)), session.subscribe(consentPrompts(session, terminal))];
  return work().finally(() => subscriptions.forEach((unsubscribe) => unsubscribe()));
}

export async function showDrafted(session: Session, drafted: DraftedRule, terminal: Terminal): Promise<void> {
  const file = (await session.review()).files.find(({ path }) => path === drafted.path);
  terminal.print(draftedText(drafted)[0], 'bold');
  terminal.print(indented((await session.content(file?.after ?? null)).toString().trimEnd()));
  if (drafted.fellBack) terminal.warn(oneLine(`No draft passed its test. ${drafted.fellBack}`));
}
