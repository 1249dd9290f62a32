import type { VNode } from 'preact';
import { withoutTerminalHints } from '../../harness/protocol/actions';
import {
  ACCEPT_CONFIG_STEP,
  differencesLine,
  hidingLine,
  obstacleLine,
  resultLine,
  runIcon,
  runTitle,
  touchedLine,
  untestedLine,
  VERDICT_ICONS,
  verdictOf,
  verdictTitle,
  type CheckRun,
  type Verdict,
} from '../../harness/protocol/checks';
import type { PanelChecks } from '../../harness/protocol/panel-messages';
import { Button, Icon, IconButton } from '../controls';
import { act } from '../host';

const RESULT_ICONS = { passed: 'pass', failed: 'error', timed_out: 'watch', not_run: 'question' };

interface Props {
  status: PanelChecks;
  /** A turn is running. It will run the checks itself, so no button offers to. */
  isRunning: boolean;
  /** Accept All would deliver only a part of the changes. */
  hasFlagged: boolean;
}

/** The verdict on the pending changes, in one line that opens to its checks, and to those of a newer selection. */
export function Checks({ status, isRunning, hasFlagged }: Props): VNode | null {
  const checks = status.checks.filter(({ run, isStale }) => run.scope === 'proposal' || !isStale);
  const withoutRun = checks[0]?.run.scope !== 'proposal' && !isRunning ? status.verdict : undefined;
  const first = withoutRun ? undefined : checks[0];
  const head = first ? headOf(first) : withoutRun && headWithoutRun(withoutRun);
  if (!head) return null;
  const whole = first?.run.scope === 'proposal' && !first.isStale ? first.run : undefined;
  const awaitsConfig = status.proposesConfig && status.verdict && needsSetUp(status.verdict, whole);
  const isWithFlagged = hasFlagged && whole !== undefined && head.verdict === 'passed';
  const hasStep = !isRunning && !awaitsConfig && first?.run.scope !== 'selection';
  return (
    <section class="checks tray-line" aria-label="Checks">
      <details>
        <summary class={`tray-title check-${head.verdict}`} title={head.title}>
          <Icon name={isWithFlagged && status.unflagged !== 'passed' ? 'warning' : head.icon} />
          <span class="clipped">{head.title}</span>
          <Icon name="chevron-right" />
        </summary>
        {isWithFlagged && (
          <p class="why">That is with the flagged files, which Accept All leaves out. {restLine(status.unflagged)}</p>
        )}
        {awaitsConfig && <p class="why">{ACCEPT_CONFIG_STEP}</p>}
        {withoutRun && !awaitsConfig && <p class="why">{whyNoRun(withoutRun)}</p>}
        {checks.map((standing) => (
          <Run key={standing.run.scope} {...standing} hasTitle={standing !== first} />
        ))}
      </details>
      {hasStep && <NextStep verdict={head.verdict} run={whole} />}
    </section>
  );
}

type Standing = PanelChecks['checks'][number];

interface Head {
  verdict: Verdict;
  icon: string;
  title: string;
}

function headOf({ run, isStale }: Standing): Head {
  return { verdict: verdictOf(run, isStale), icon: runIcon(run, isStale), title: runTitle(run, isStale) };
}

function headWithoutRun(verdict: Verdict): Head {
  return { verdict, icon: VERDICT_ICONS[verdict], title: verdictTitle(verdict) };
}

function whyNoRun(verdict: Verdict): string {
  return verdict === 'no_checks'
    ? 'Belay found no tests or other checks to run in this project.'
    : 'The checks have not run on these changes.';
}

function restLine(verdict: Verdict | undefined): string {
  if (verdict === 'failed') return 'The rest was checked alone, and fails.';
  return verdict === 'passed' ? 'The rest was checked alone, and passes too.' : 'The rest alone is not checked.';
}

function Run({ run, isStale, hasTitle }: Standing & { hasTitle: boolean }): VNode {
  const { verdict, icon, title } = headOf({ run, isStale });
  const remarks = [
    obstacleLine(run),
    run.obstacle?.cause === 'sandbox_failed' && withoutTerminalHints(run.obstacle.nextStep),
    differencesLine(run),
    run.hidingTests && hidingLine(run.hidingTests),
    untestedLine(run),
    touchedLine(run),
  ];
  return (
    <div class="run">
      {hasTitle && (
        <p class={`check-${verdict}`}>
          <Icon name={icon} /> {title}
        </p>
      )}
      {!isStale && remarks.map((line) => line && <p class="why">{line}</p>)}
      {run.results.map((result) => (
        <details>
          <summary class={`check-${isStale ? 'stale' : result.outcome}`}>
            <Icon name={RESULT_ICONS[result.outcome]} /> {resultLine(result)}
          </summary>
          <pre tabIndex={0}>{result.output || 'No output.'}</pre>
        </details>
      ))}
    </div>
  );
}

function needsSetUp(verdict: Verdict, run: CheckRun | undefined): boolean {
  const cause = run?.obstacle?.cause;
  return verdict === 'no_checks' || cause === 'program_missing' || cause === 'setup_failed';
}

/** The button that gets the checks to run, when they have not: it adds checks, fixes the setup or runs them again. */
function NextStep({ verdict, run }: { verdict: Verdict; run?: CheckRun }): VNode | null {
  if (verdict === 'passed' || (verdict === 'failed' && !run?.obstacle)) return null;
  const cause = run?.obstacle?.cause;
  if (needsSetUp(verdict, run)) {
    const label = verdict === 'no_checks' ? 'Add Checks' : 'Open Config';
    return (
      <div class="buttons">
        <Button title="Have the agent work out how to set up and check this project" onClick={act('set_up_sandbox')}>
          {verdict === 'no_checks' ? 'Set Up Checks' : 'Set Up Sandbox'}
        </Button>
        <IconButton icon="gear" label={label} onClick={act('project_config')} />
      </div>
    );
  }
  const label = cause === 'setup_refused' ? 'Allow Setup…' : cause === 'host_refused' ? 'Allow Host…' : 'Run Checks';
  return <Button onClick={act('check_all')}>{label}</Button>;
}
