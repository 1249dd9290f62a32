import { setTimeout as delay } from 'node:timers/promises';
import { shorten } from '../../../base/text/cut';
import type { Sandbox } from '../../../sandbox/sandbox';
import { jobs } from '../../agent/tools/bash';
import { prepareCall } from '../../agent/tools/prepare-call';
import { runHook } from '../../features/hooks/feature';
import { replayPlaceText } from '../../protocol/reports';
import { argumentsOf } from '../../protocol/tools';
import type { ActionOf } from './actions';
import { REPLAYED_TOOLS } from './recorded-calls';
import type { Stage, StageParts } from './stage';

const LONGEST_PAUSE_MS = 10_000;
const MAX_QUOTED_BYTES = 200;

/** Runs recorded calls and hooks in one sandbox. */
export class Performer {
  /** The replay's id for each job of the recording. */
  private readonly jobIds = new Map<string, string>();
  private last = { recorded: 0, replayed: 0 };

  constructor(
    private readonly stage: Stage,
    private readonly parts: StageParts,
  ) {}

  async call({ at, call, result, place }: ActionOf<'call'>): Promise<void> {
    const { signal, warn, secrets } = this.parts;
    const args = argumentsOf(call);
    const job = call.name === jobs.name ? this.jobIds.get(String(args['id'])) : undefined;
    const given = job ? { ...call, arguments: JSON.stringify({ ...args, id: job }) } : call;
    const prepared = prepareCall(REPLAYED_TOOLS, given);
    if ('refusal' in prepared) return warn(`This version cannot run ${replayPlaceText(place)}. ${prepared.refusal}`);
    const sandbox = await this.sandboxAt(at);
    // Once the agent has had a hand in the copy, setup gets no open network.
    this.stage.log.append({ type: 'tool_started', callId: call.id, readOnly: false });
    const output = await prepared.run({
      callId: call.id,
      sandbox,
      redactor: secrets.redactor,
      outside: { encoding: this.stage.facts?.settings.encoding },
      signal,
      onOutput: () => undefined,
      get turn(): never {
        throw new Error(`${call.name} needs a turn, which a replay does not have`);
      },
    });
    signal.throwIfAborted();
    if (result.startedJob && output.startedJob) this.jobIds.set(result.startedJob, output.startedJob);
    if (result.status !== 'ok' || output.status === 'ok') return;
    const ending = secrets.redactor.redact(output.text).trim().split('\n').slice(-2).join(' ');
    warn(`Unlike in the recording, ${replayPlaceText(place)} failed: ${shorten(ending, MAX_QUOTED_BYTES)}`);
  }

  async hook({ hook, facts }: ActionOf<'hook'>, sessionId: string): Promise<void> {
    const { stage } = this;
    await runHook(hook, facts, {
      sessionId,
      log: stage.log,
      signal: this.parts.signal,
      sandbox: () => stage.sandbox(),
    });
  }

  async endJobs({ at, jobs: ended }: ActionOf<'endJobs'>): Promise<void> {
    const sandbox = await this.sandboxAt(at);
    const ids = ended.map((id) => this.jobIds.get(id));
    for (const { id, state } of await sandbox.listJobs())
      if (state === 'running' && ids.includes(id))
        await sandbox.readJob(id, { stop: true, waitMs: 0, signal: this.parts.signal });
  }

  /** While a job runs, the recording's pace is kept: a server had the model's thinking time in which to start. */
  async sandboxAt(at: number): Promise<Sandbox> {
    const sandbox = await this.stage.sandbox();
    const pause = Math.min(LONGEST_PAUSE_MS, at - this.last.recorded - (Date.now() - this.last.replayed));
    if (pause > 0 && this.jobIds.size > 0 && (await sandbox.listJobs()).some(({ state }) => state === 'running'))
      await delay(pause, undefined, { signal: this.parts.signal });
    this.last = { recorded: at, replayed: Date.now() };
    return sandbox;
  }
}
