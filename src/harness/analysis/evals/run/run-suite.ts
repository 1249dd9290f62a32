import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { version } from '../../../../../package.json';
import { inParallel } from '../../../../base/async';
import { hashBytes } from '../../../../base/files/entry';
import { replaceFile } from '../../../../base/files/write-file';
import { Problem } from '../../../../base/problem';
import { openProvider } from '../../../llm/providers/open-provider';
import { fingerprintOf, type EvalCase } from '../cases/case';
import { attemptSchema, type Attempt, type Measurements } from '../report/results';
import { runAttempt } from './attempt';
import type { EvalHost } from './case-session';
import type { Configuration } from './configurations';
import { openRunFolder, requireEngines } from './run-folder';

const MAX_ATTEMPTS = 10_000;

export interface EvalPlan {
  suite: string;
  cases: EvalCase[];
  configurations: Configuration[];
  runs: number;
  jobs: number;
  /** Start over, and do not resume an unfinished run. */
  fresh: boolean;
}

export interface RunListener {
  /** `done` counts the attempts that an earlier, unfinished run has already judged. */
  onStart(counts: { done: number; total: number }): void;
  onAttemptStart(label: string): void;
  onAttemptEnd(label: string, attempt: Attempt): void;
}

/** The `Measurements` of a plan before any attempt has run. */
export function outlineOf({ suite, cases, configurations, runs }: EvalPlan): Measurements {
  return {
    version: 1,
    suite: basename(suite),
    runs,
    configurations: configurations.map(({ name, settings }) => ({ name, model: settings.model })),
    cases: cases.map(({ name, heldOut, folder }) => ({ name, heldOut, fingerprint: fingerprintOf(folder) })),
    attempts: [],
  };
}

/**
 * Runs the plan's attempts, except those that an unfinished run of the same plan has already judged. Rejects when
 * `host.signal` aborts.
 */
export async function runSuite(
  host: EvalHost,
  plan: EvalPlan,
  listener: RunListener,
): Promise<{ measurements: Measurements; folder: string }> {
  const { cases, configurations, runs } = plan;
  const total = cases.length * configurations.length * runs;
  if (total > MAX_ATTEMPTS)
    throw new Problem('usage', `That is ${total} attempts, and the limit is ${MAX_ATTEMPTS}.`, 'Lower --runs.');
  const { keys } = host.optionsFor(host.home);
  for (const { settings } of configurations) await openProvider(settings, keys);
  const needsEngine = await requireEngines(
    host,
    configurations.map(({ settings }) => settings),
  );

  const outline = outlineOf(plan);
  const added = configurations.map(({ files }) => files && fingerprintOf(files));
  const identity = JSON.stringify([version, outline, configurations, added, host.image, host.trustProject]);
  const folder = await openRunFolder(host, hashBytes(identity).slice(0, 12), { fresh: plan.fresh, needsEngine });
  try {
    const variants = await Promise.all(
      configurations.map(async (each, index) => ({ configuration: each, store: await folder.store(index, each) })),
    );
    // Configurations alternate, so that a provider's outage or slowness affects all of them equally.
    const slots = Array.from({ length: runs }, (_, index) => index + 1)
      .flatMap((run) => cases.flatMap((evalCase) => variants.map((variant) => ({ run, evalCase, ...variant }))))
      .map((slot, index) => {
        const file = join(folder.path, 'attempts', `${index}.json`);
        return { ...slot, file, attempt: judgedAttempt(file) };
      });
    const waiting = slots.filter(({ attempt }) => !attempt);
    listener.onStart({ done: total - waiting.length, total });
    await inParallel(waiting, plan.jobs, async (slot) => {
      const { run, evalCase, configuration, store } = slot;
      host.signal.throwIfAborted();
      const label = [evalCase.name, variants.length > 1 && configuration.name, runs > 1 && `run ${run}`]
        .filter(Boolean)
        .join(', ');
      listener.onAttemptStart(label);
      const context = { host, evalCase, settings: configuration.settings, store, projects: folder.projects };
      const result = await runAttempt(context, configuration);
      slot.attempt = { case: evalCase.name, configuration: configuration.name, run, ...result };
      replaceFile(slot.file, JSON.stringify(slot.attempt));
      listener.onAttemptEnd(label, slot.attempt);
    });
    const attempts = slots.flatMap(({ attempt }) => attempt ?? []);
    if (attempts.every(({ outcome }) => outcome !== 'error')) folder.finish();
    return { measurements: { ...outline, attempts }, folder: folder.path };
  } finally {
    await folder.close();
  }
}

function judgedAttempt(file: string): Attempt | undefined {
  try {
    const attempt = attemptSchema.parse(JSON.parse(readFileSync(file, 'utf8')));
    return attempt.outcome === 'error' ? undefined : attempt;
  } catch {
    // An attempt that was never recorded, or cannot be read, is made again.
    return undefined;
  }
}
