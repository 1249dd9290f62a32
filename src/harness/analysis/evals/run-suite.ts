import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { version } from '../../../../package.json';
import { inParallel } from '../../../base/async';
import { hashBytes } from '../../../base/files/entry';
import { replaceFile } from '../../../base/files/write-file';
import { Problem } from '../../../base/problem';
import { openProvider } from '../../llm/providers/open-provider';
import { runAttempt } from './attempt/attempt';
import type { EvalHost } from './attempt/stage';
import type { EvalCase } from './case';
import { fingerprintOf } from './case-content';
import type { Configuration } from './configurations';
import { attemptSchema, type Attempt, type Measurements } from './result';
import { openRunFolder, requireEngines } from './run-folder';

const MAX_ATTEMPTS = 10_000;

export interface EvalPlan {
  suite: string;
  cases: EvalCase[];
  configurations: Configuration[];
  runs: number;
  jobs: number;
  /** Do not go on from an unfinished run. */
  fresh: boolean;
}

export interface RunListener {
  /** `done` attempts are taken from an unfinished run. */
  onStart(counts: { done: number; total: number }): void;
  onAttemptStart(label: string): void;
  onAttemptEnd(label: string, attempt: Attempt): void;
}

/** A plan as its measurements will describe it, with no attempts yet. */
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

/** Makes the attempts that an unfinished run of the same plan has not judged. Rejects when the host's signal fires. */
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
    const sides = await Promise.all(
      configurations.map(async (each, index) => ({ configuration: each, store: await folder.store(index, each) })),
    );
    // Configurations take turns, so that a provider's bad hour weighs on all alike.
    const slots = Array.from({ length: runs }, (_, index) => index + 1)
      .flatMap((run) => cases.flatMap((evalCase) => sides.map((side) => ({ run, evalCase, ...side }))))
      .map((slot, index) => {
        const file = join(folder.path, 'attempts', `${index}.json`);
        return { ...slot, file, attempt: judgedAttempt(file) };
      });
    const waiting = slots.filter(({ attempt }) => !attempt);
    listener.onStart({ done: total - waiting.length, total });
    await inParallel(waiting, plan.jobs, async (slot) => {
      const { run, evalCase, configuration, store } = slot;
      host.signal.throwIfAborted();
      const label = [evalCase.name, sides.length > 1 && configuration.name, runs > 1 && `run ${run}`]
        .filter(Boolean)
        .join(', ');
      listener.onAttemptStart(label);
      const venue = { host, evalCase, settings: configuration.settings, store, projects: folder.projects };
      const result = await runAttempt(venue, configuration);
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
    // One that was never recorded, or cannot be read, is made again.
    return undefined;
  }
}
