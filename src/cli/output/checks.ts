import type { Session } from '../../harness/harness';
import { failingNames, failureExcerpt } from '../../harness/protocol/check-output';
import {
  ACCEPT_CONFIG_STEP,
  runLines,
  runTitle,
  SET_UP_OFFER,
  verdictOf,
  type CheckRun,
  type CheckStanding,
  type CheckStatus,
  type Verdict,
} from '../../harness/protocol/checks';
import { draftedText, type DraftedRule } from '../../harness/protocol/rules';
import type { Style, Terminal } from './terminal';
import { indented, oneLine } from './text';

const EXCERPT_BYTES = 2000;
const OUTPUT_LINES = 40;
const LINE_BYTES = 600;

const STYLES: Record<Verdict, Style> = {
  passed: 'green',
  failed: 'red',
  not_checked: 'yellow',
  stale: 'cyan',
  no_checks: 'dim',
};

/** The verdict on a session's pending changes, and on a newer selection, as paragraphs. */
export function statusParagraphs(
  sessionId: string,
  { verdict, checks, proposesConfig }: CheckStatus,
  terminal: Terminal,
): [string, Style][] {
  const paragraphs = checks.map((standing) => runParagraph(standing, terminal));
  if (!verdict || checks[0]?.run.scope === 'proposal') return paragraphs;
  const text =
    verdict === 'no_checks'
      ? `No checks: nothing has tested these changes. ${proposesConfig ? ACCEPT_CONFIG_STEP : SET_UP_OFFER}`
      : `Not checked: the checks have not run on these changes. Run them with: belay check ${sessionId}`;
  return [[text, STYLES[verdict]], ...paragraphs];
}

/** In a log or a pipe, the title also names the tree that was checked. */
export function runParagraph({ run, isStale }: CheckStanding, { interactive }: Terminal): [string, Style] {
  const title = `${runTitle(run, isStale)}${interactive ? '' : ` (tree ${run.tree.slice(0, 8)})`}`;
  // A stale run's results are about other files, so they are left out.
  const lines = isStale ? [] : runLines(run).map((line) => indented(oneLine(line, LINE_BYTES)));
  const verdict = verdictOf(run, isStale);
  return [
    [title, ...lines].join('\n'),
    verdict === 'passed' && (run.touched.length > 0 || run.hidingTests) ? 'yellow' : STYLES[verdict],
  ];
}

export function reportFailureOutput({ results }: CheckRun, terminal: Terminal): void {
  for (const { name, output, failures = [] } of results.filter(
    (result) => result.outcome !== 'passed' && result.output !== '',
  )) {
    terminal.tell(`> ${oneLine(name)}`, 'cyan');
    const end = output.split('\n').slice(-OUTPUT_LINES).join('\n');
    const hidesFailures = failures.length > 0 && failingNames(end).length === 0;
    terminal.tell(indented(hidesFailures ? failureExcerpt(output, EXCERPT_BYTES) : end), 'dim');
  }
}

export async function showDraftedRule(session: Session, drafted: DraftedRule, terminal: Terminal): Promise<void> {
  const file = (await session.review()).files.find(({ path }) => path === drafted.path);
  terminal.print(draftedText(drafted)[0], 'bold');
  terminal.print(indented((await session.content(file?.after ?? null)).toString().trimEnd()));
  if (drafted.fellBack) terminal.warn(oneLine(`No draft passed its test. ${drafted.fellBack}`));
}

/** For an accept of all changes. It goes ahead, since the user asks for it, but not without a word. */
export async function warnOfChecks(session: Session, terminal: Terminal): Promise<void> {
  const [standing] = (await session.checks({ readsFolder: true })).checks;
  if (standing?.run.scope !== 'proposal') return;
  const { run, isStale } = standing;
  if (['passed', 'no_checks'].includes(verdictOf(run, isStale))) return;
  terminal.warn(oneLine(`${runTitle(run, isStale)}. To run them again: belay check ${session.id}`));
}
