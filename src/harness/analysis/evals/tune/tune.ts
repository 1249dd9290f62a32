import { setMaxListeners } from 'node:events';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { version } from '../../../../../package.json';
import { hashBytes } from '../../../../base/files/entry';
import { workingFolder, type Project } from '../../../../base/files/project';
import { replaceFile } from '../../../../base/files/write-file';
import { Problem } from '../../../../base/problem';
import { Secrets } from '../../../environment/secrets';
import { zeroAmounts } from '../../../llm/budget/ledger';
import { LimitReached, type Cap } from '../../../llm/budget/limits';
import { SharedBudget } from '../../../llm/budget/shared-budget';
import { breakers } from '../../../llm/models/fallback';
import { openProvider } from '../../../llm/providers/open-provider';
import { formatAmount, MEASURES, type Amounts } from '../../../protocol/cost';
import type { Settings } from '../../../protocol/settings';
import { pluralize } from '../../../protocol/wording';
import { CoreSession } from '../../../session/session';
import { loadSession, storeNewSession } from '../../../session/stored-session';
import { storePaths } from '../../../store/home';
import { fingerprintOf, type EvalCase } from '../cases/case';
import { resultLines } from '../report/render';
import { reportOf, type Report } from '../report/report';
import { measurementsSchema, type Measurements } from '../report/results';
import type { EvalHost } from '../run/case-session';
import type { Configuration } from '../run/configurations';
import { openRunFolder, requireEngines } from '../run/run-folder';
import { runSuite, type RunListener } from '../run/run-suite';
import { censorOf, rejections, traces } from './feedback';
import { gainOf, type Side } from './gain';
import { mayWrite, proposeGuidance, readGuidance, type Guidance } from './guidance';
import { propose, proposalSchema, type Proposal } from './proposer';

const MAX_ROUNDS = 10;

export interface TunePlan {
  project: Project;
  suite: string;
  /** The training and the held-out cases. */
  cases: EvalCase[];
  settings: Settings;
  /** The most proposals to try. */
  rounds: number;
  runs: number;
  jobs: number;
  /** What all of the tuning may use, the proposer included. */
  cap: Partial<Pick<Amounts, 'usd' | 'tokens'>>;
  fresh: boolean;
}

export interface TuneListener extends RunListener {
  onNews(text: string): void;
}

export interface Tuning {
  /** The session that has the proposer's requests, and the pending changes if there are any. */
  sessionId: string;
  isProposed: boolean;
  /** What came of it, with the figures. */
  summary: string;
  /** Before and after on the held-out cases, if a change got that far. */
  report?: Report;
  folder: string;
}

/** All that a tuning has paid for, so that an interrupted one goes on from there. */
const stateSchema = z.object({
  sessionId: z
    .string()
    .regex(/^[0-9a-f]+$/)
    .optional(),
  used: z.record(z.enum(MEASURES), z.number()),
  /** Null for a round in which the model had nothing to propose, or which the cap had no room for. */
  proposals: z.array(proposalSchema.nullable()),
  measured: z.record(z.string(), measurementsSchema),
});

type State = z.infer<typeof stateSchema>;

/** Throws unless the plan can be carried out. Call it before asking the user to agree to the cost. */
export function requireTunable({ cases, rounds }: Pick<TunePlan, 'cases' | 'rounds'>): void {
  if (rounds > MAX_ROUNDS)
    throw new Problem('usage', `That is ${rounds} rounds, and the limit is ${MAX_ROUNDS}.`, 'Ask for fewer.');
  if (new Set(cases.map(({ heldOut }) => heldOut)).size < 2)
    throw new Problem(
      'usage',
      `Tuning needs cases to learn from and held-out cases to measure on, and ${cases[0]?.heldOut ? 'all' : 'none'} of these are held out.`,
      'Run "Belay: Make Eval Cases from History" (in a terminal: belay eval --from-history 12 --to .belay/evals), or set "heldOut" in some case.json.',
    );
}

/**
 * Searches for better instructions on the training cases, and measures the best once on the held-out cases. Only a gain there
 * becomes a pending change. Rejects when `host.signal` aborts.
 */
export async function tune(host: EvalHost, plan: TunePlan, listener: TuneListener): Promise<Tuning> {
  requireTunable(plan);
  const { project, cases, settings, runs, rounds } = plan;
  const options = host.optionsFor(host.home);
  await openProvider(settings, options.keys);
  const needsEngine = await requireEngines(host, [settings]);
  const secrets = new Secrets(options, project);
  await secrets.learn();
  const own = await readGuidance(host.home, workingFolder(project), secrets.redactor);
  const prints = cases.map(({ name, heldOut, folder }) => [name, heldOut, fingerprintOf(folder)]);
  const key = hashBytes(
    JSON.stringify([version, project, prints, own, settings, runs, rounds, host.image, host.trustProject]),
  );
  const folder = await openRunFolder(host, `tune${key.slice(0, 12)}`, { fresh: plan.fresh, needsEngine });
  try {
    const state = readState(folder.path);
    if (state.sessionId) listener.onNews('Resuming an unfinished tuning.');
    if (!state.sessionId || !existsSync(storePaths.log(host.home, state.sessionId)))
      state.sessionId = storeNewSession(host.home, project, settings);
    const session = new CoreSession(options, loadSession(host.home, state.sessionId), {
      features: host.features,
      breakers: breakers(),
    });
    const tuning = await new Tuner(host, plan, listener, { session, state, folder: folder.path })
      .run(own)
      .finally(() => session.close());
    folder.finish();
    return tuning;
  } finally {
    await folder.close();
  }
}

interface Candidate {
  guidance: Guidance;
  /** Its results on the training cases. */
  side: Side;
}

class Tuner {
  private readonly budget: SharedBudget;
  private readonly caps: Cap[];
  private readonly training: EvalCase[];
  private readonly heldOut: EvalCase[];
  private readonly session: CoreSession;
  private readonly state: State;
  private readonly folder: string;

  constructor(
    private readonly host: EvalHost,
    private readonly plan: TunePlan,
    private readonly listener: TuneListener,
    kept: { session: CoreSession; state: State; folder: string },
  ) {
    ({ session: this.session, state: this.state, folder: this.folder } = kept);
    this.training = plan.cases.filter(({ heldOut }) => !heldOut);
    this.heldOut = plan.cases.filter(({ heldOut }) => heldOut);
    this.caps = (['usd', 'tokens'] as const).flatMap((measure): Cap[] => {
      const amount = plan.cap[measure];
      return amount === undefined ? [] : [{ scope: 'session', period: 'for all of the tuning', measure, amount }];
    });
    this.budget = this.session.sharedBudget = new SharedBudget(
      () => this.caps,
      this.state.used,
      () => this.save(),
    );
  }

  async run(own: Guidance): Promise<Tuning> {
    const { session, folder } = this;
    this.save();
    if (session.title === '') {
      await session.execute({ type: 'rename', title: 'Tune the instructions' });
      await this.note(
        'The tuning has started. If it is interrupted, tune again with the same choices, and it goes on here.',
      );
    }
    const baseline = await this.onTraining('today', own, "Trying today's instructions");
    const best = await this.search(baseline);
    const unproposed = async (why: string, report?: Report): Promise<Tuning> => {
      const summary = `${why}\n${this.costText}`;
      await this.note(summary);
      return { sessionId: session.id, isProposed: false, summary, report, folder };
    };
    if (best === baseline) return unproposed('No change did better on the training cases, so none is proposed.');

    this.listener.onNews(`Measuring before and after on ${pluralize(this.heldOut.length, 'held-out case')}.`);
    const measured = await this.measure('held-out', this.heldOut, { Before: own, After: best.guidance });
    const report = reportOf(measured);
    const { isGain, text } = gainOf([measured, 'Before'], [measured, 'After']);
    const figures = [
      `Held-out cases: ${text}.`,
      ...resultLines(report),
      `Training cases: ${gainOf(baseline.side, best.side).text}.`,
    ].join('\n');
    if (!isGain)
      return unproposed(
        `The best change gains nothing on the held-out cases, so none is proposed.\n${figures}`,
        report,
      );
    const summary = `${figures}\n${this.costText}`;
    if (!session.events.some(({ type }) => type === 'tuned'))
      await proposeGuidance(session, own, best.guidance, summary);
    return { sessionId: session.id, isProposed: true, summary, report, folder };
  }

  /** Each round builds on the best so far. */
  private async search(baseline: Candidate): Promise<Candidate> {
    const { rounds } = this.plan;
    const tried: string[] = [];
    let best = baseline;
    for (let round = 1; round <= rounds; round++) {
      const label = `Round ${round} of ${rounds}`;
      const isNew = this.state.proposals.length < round;
      if (isNew) this.state.proposals.push((await this.nextProposal(label, best, tried)) ?? null);
      this.save();
      const proposal = this.state.proposals[round - 1];
      if (!proposal) break;
      const { reason, guidance } = proposal;
      const isMeasured = !guidance || `round-${round}` in this.state.measured;
      const candidate = guidance && (await this.onTraining(`round-${round}`, guidance, `${label}: ${reason}`));
      const gain = candidate && gainOf(best.side, candidate.side);
      if (candidate && gain?.isGain) best = candidate;
      const outcome = gain ? ` ${gain.isGain ? 'Kept' : 'Dropped'}: ${gain.text}.` : '';
      tried.push(reason + outcome);
      this.listener.onNews(`${label}:${outcome || ` ${reason}`}`);
      if (isNew || !isMeasured) await this.note(`${label}: ${reason}${outcome}`);
    }
    return best;
  }

  private async nextProposal(label: string, best: Candidate, tried: string[]): Promise<Proposal | undefined> {
    const { host, plan, session, listener } = this;
    const { control, environment } = session.services;
    const root = workingFolder(plan.project);
    const { attempts } = best.side[0];
    if (!this.hasRoomFor(attempts)) {
      // With nothing tried, a higher cap should go on from here.
      if (tried.length === 0) throw this.capProblem();
      return void listener.onNews('The cap has no room for another round before the held-out cases.');
    }
    listener.onNews(`${label}: asking for a proposal.`);
    const censor = await censorOf(plan.cases);
    const feedback = {
      guidance: best.guidance,
      traces: traces(host.home, this.training, attempts, censor),
      rejections: rejections(host.home, root, this.heldOut, censor),
      tried,
    };
    const proposal = await control
      .withLock(async () => {
        await environment.secrets.learn();
        return propose(await control.modelContext(plan.settings, host.signal), feedback, {
          mayWrite: (path) => mayWrite(root, best.guidance, path),
          redact: (text) => environment.secrets.redactor.redact(text),
        });
      })
      .catch((error: unknown) => {
        throw error instanceof LimitReached && error.extension?.scope === 'session' ? this.capProblem() : error;
      });
    if (!proposal) listener.onNews(`${label}: the model has nothing more to propose.`);
    return proposal;
  }

  /** Whether the cap leaves enough for one more round and the held-out cases, if attempts cost what these did. */
  private hasRoomFor(attempts: Measurements['attempts']): boolean {
    const rounds = 1 + (2 * this.heldOut.length) / this.training.length;
    return this.caps.every(({ measure, amount }) => {
      const cost = attempts.reduce((sum, { usd, tokens }) => sum + (measure === 'usd' ? (usd ?? 0) : tokens), 0);
      return this.budget.used[measure] + rounds * cost <= amount;
    });
  }

  private async onTraining(name: string, guidance: Guidance, news: string): Promise<Candidate> {
    if (!this.state.measured[name]) this.listener.onNews(news);
    return { guidance, side: [await this.measure(name, this.training, { [name]: guidance }), name] };
  }

  private async measure(name: string, cases: EvalCase[], variants: Record<string, Guidance>): Promise<Measurements> {
    const { plan, listener, state } = this;
    const known = state.measured[name];
    if (known) return known;
    const capped = new AbortController();
    const signal = AbortSignal.any([this.host.signal, capped.signal]);
    setMaxListeners(0, signal);
    const configurations = Object.entries(variants).map(([each, guidance]) => this.configuration(each, guidance));
    const { measurements } = await runSuite(
      { ...this.host, signal, sharedBudget: this.budget },
      { ...plan, cases, configurations, fresh: false },
      {
        ...listener,
        onAttemptEnd: (label, attempt) => {
          listener.onAttemptEnd(label, attempt);
          if (attempt.outcome === 'error' && attempt.failure?.cause === 'limit')
            capped.abort(this.capProblem(attempt.failure.summary));
        },
      },
    );
    signal.throwIfAborted();
    const errors = measurements.attempts.filter(({ outcome }) => outcome === 'error');
    // A few errors leave their cases out of the comparison. With more, it would say too little.
    if (errors.length * 3 > measurements.attempts.length)
      throw new Problem(
        'sandbox_failed',
        `${pluralize(errors.length, 'attempt')} could not be judged. ${errors[0]?.failure?.summary ?? ''}`,
        `${errors[0]?.failure?.nextStep ?? ''} Tuning again goes on from here.`.trim(),
      );
    state.measured[name] = measurements;
    this.save();
    return measurements;
  }

  /** Today's files are laid over each case too, since an old commit has other instructions or none. */
  private configuration(name: string, guidance: Guidance): Configuration {
    const { settings, cases } = this.plan;
    const files = join(this.folder, 'guidance', name);
    const [start = '', ...others] = new Set(cases.map(({ startFolder = '' }) => startFolder));
    rmSync(files, { recursive: true, force: true });
    for (const [path, text] of Object.entries(guidance))
      replaceFile(join(files, others.length > 0 ? '' : start, path), text);
    return { name, settings, ...(existsSync(files) && { files }) };
  }

  private async note(text: string): Promise<void> {
    const { control, workspace } = this.session.services;
    await control.withLock(() => workspace.log.append({ type: 'notice', level: 'info', text }));
  }

  private get costText(): string {
    const { usd, tokens } = this.budget.used;
    return `With its attempts, the tuning used ${formatAmount(tokens, 'tokens')}${usd > 0 ? `, for ${formatAmount(usd, 'usd')}` : ''}.`;
  }

  private capProblem(cause = 'The cap has no room for a round and the held-out cases.'): Problem {
    return new Problem('limit', `${cause} ${this.costText}`, 'Tune again with a higher cap, and it goes on from here.');
  }

  private save(): void {
    replaceFile(join(this.folder, 'tuning.json'), JSON.stringify(this.state));
  }
}

function readState(folder: string): State {
  try {
    return stateSchema.parse(JSON.parse(readFileSync(join(folder, 'tuning.json'), 'utf8')));
  } catch {
    // A tuning that was never recorded, or cannot be read, starts over.
    return { used: zeroAmounts(), proposals: [], measured: {} };
  }
}
