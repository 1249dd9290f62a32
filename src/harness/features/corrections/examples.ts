import { cutMiddle } from '../../../base/text/cut';
import type { CheckResult } from '../../protocol/checks';
import type { WorkerClient } from '../../workspace/worker/client';
import { PATTERN_SECONDS, type RuleJobs } from '../rules/match';
import { kindOf, type Example, type RuleKeys } from '../rules/rule-schema';

const MAX_EVIDENCE_BYTES = 600;

export interface Bench {
  worker: WorkerClient;
  /** Runs a command in a sandbox, on the user's files with these in their places. */
  tryCommand(command: string, files: Example[]): Promise<CheckResult>;
}

/** Why a rule does not tell its bad examples from its good ones, with the evidence. Undefined if it does. */
export async function faultOnExamples(bench: Bench, rule: RuleKeys): Promise<string | undefined> {
  const { bad = [], good = [] } = rule.examples ?? {};
  const onBad = await bench.worker.of<RuleJobs>().run('matchExamples', rule, bad);
  if (onBad.timedOut) return tooSlow();
  if (rule.command !== undefined) {
    if (bad.length > 0 && onBad.hits.length === 0) return 'Its paths cover none of the bad files.';
    return faultOfCommand(bench, rule.command, { bad, good });
  }
  const missed = bad.find((_, index) => !onBad.hits.some((hit) => hit.index === index));
  if (missed) return `It does not fire on the bad example in ${missed.path}${quoted(missed.text)}`;
  if (kindOf(rule) !== 'pattern') return undefined;
  const { hits, timedOut } = await bench.worker.of<RuleJobs>().run('matchExamples', rule, good);
  if (timedOut) return tooSlow();
  return hits[0] && `It fires on the good example in ${hits[0].path}${quoted(hits[0].lines[0]?.text)}`;
}

async function faultOfCommand(
  bench: Bench,
  command: string,
  { bad, good }: { bad: Example[]; good: Example[] },
): Promise<string | undefined> {
  const onBad = bad.length > 0 ? await bench.tryCommand(command, bad) : undefined;
  if (onBad?.outcome === 'passed') return `Its command passes on the bad files${quoted(onBad.output)}`;
  if (onBad?.outcome === 'timed_out') return 'Its command runs out of time on the bad files.';
  const onGood = await bench.tryCommand(command, good);
  return onGood.outcome === 'passed' ? undefined : `Its command fails on the good files${quoted(onGood.output)}`;
}

function tooSlow(): string {
  return `Its pattern takes more than ${PATTERN_SECONDS} s.`;
}

function quoted(text: string | undefined): string {
  return text?.trim() ? `: ${cutMiddle(text.trim(), MAX_EVIDENCE_BYTES)}` : '.';
}
