import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Queue } from '../../../base/async';
import { messageOf } from '../../../base/problem';
import type { SandboxSpec, StartOptions } from '../../../sandbox/backend';
import type { Backends } from '../../../sandbox/backends';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { Host } from '../../agent/host';
import { Consents, storedGrants } from '../../environment/consents';
import { Environment } from '../../environment/environment';
import { filterPlan } from '../../environment/plan/consent-items';
import { fitToBackend, withUserSettings } from '../../environment/plan/plan';
import type { Secrets } from '../../environment/secrets';
import { cacheOwner } from '../../environment/setup/setup';
import type { Envelope, EventBody, Progress, SessionUpdate } from '../../protocol/events';
import type { BlobStore } from '../../store/blobs';
import { EventLog } from '../../store/event-log';
import { WorkingCopy } from '../../workspace/copy/working-copy';
import { redactEvent } from '../../workspace/secrets/redactor';
import { setTrees, stateOf } from '../../workspace/state/workspace';
import type { Tree } from '../../workspace/trees/trees';
import type { WorkerClient } from '../../workspace/worker/client';
import type { TurnFacts } from './actions';
import type { Checkout } from './checkout';

/** The log decides on setup, and the replay's own flags on the network. */
const NOT_FROM_THE_PROJECT = /^(setup|allowHosts|forward) /;

export interface Permissions {
  /** The session's own folder, which may be gone. It is only read, for included files. */
  project: string;
  allowHosts: string[];
  trustProject: boolean;
}

/** What all sandboxes of one replay share. */
export interface StageParts {
  options: Host;
  permissions: Permissions;
  /** A temporary folder. */
  scratch: string;
  checkout: Checkout;
  worker: WorkerClient;
  blobs: BlobStore;
  secrets: Secrets;
  signal: AbortSignal;
  onProgress: (progress: Progress | null) => void;
  warn: (text: string) => void;
}

/** A sandbox of a replay, with a throwaway log that its working copy goes by. It starts on first use. */
export class Stage {
  readonly log: EventLog;
  readonly copy: WorkingCopy;
  private readonly environment: Environment;
  private turn: { facts: TurnFacts; spec?: SandboxSpec } | undefined;
  private isUsed = false;
  private setupCommand: string | undefined;

  constructor(
    readonly id: string,
    private readonly parts: StageParts,
  ) {
    const { options, permissions, scratch, checkout, worker, blobs, secrets, onProgress, warn } = parts;
    const { home, backend, proxy, env, config } = options;
    const log = (this.log = new EventLog(join(scratch, `${id}.jsonl`), blobs));
    writeFileSync(log.file, '');
    log.redact = (body) => redactEvent(secrets.redactor, body);
    log.beginWriting();
    log.onEvent((event) => {
      if (event.type === 'note' && ['setup', 'service'].includes(event.source)) warn(event.text);
    });
    const workspace = {
      home,
      root: checkout.root,
      config,
      log,
      blobs,
      worker,
      queue: new Queue(),
      flaggers: [],
      redactor: secrets.redactor,
    };
    const record = (body: EventBody): Promise<Envelope> => Promise.resolve(log.append(body));
    // With no store to look in, no host that the user once allowed is open to a replay.
    const consents = new Consents({ home: scratch, root: checkout.root, log, canAsk: false, record });
    const show = (update: SessionUpdate): void => void (update.type === 'progress' && onProgress(update.progress));
    this.environment = new Environment(
      { sessionId: id, workspace, consents, env, proxy, secrets, record, show, keepAwake: () => () => undefined },
      withReadOnlyCache(backend, cacheOwner(home, permissions.project)),
      { includeRoot: permissions.project, warn },
    );
    this.copy = this.environment.copy;
  }

  /** What the sandbox holds, or will at its next use. */
  get tree(): Tree {
    return stateOf(this).proposed;
  }

  get facts(): TurnFacts | undefined {
    return this.turn?.facts;
  }

  beginTurn(facts: TurnFacts): void {
    this.turn = { facts };
  }

  setFiles(files: { base?: Tree; proposed?: Tree; ignoreRules?: string }): void {
    const { base, proposed, ignoreRules } = { ...stateOf(this), ...files };
    if (ignoreRules === undefined) return;
    setTrees(this.log, { base, proposed, ignoreRules });
  }

  async sandbox(): Promise<Sandbox> {
    const { checkout, signal, onProgress } = this.parts;
    const { turn } = this;
    if (!turn) throw new Error('a sandbox was needed before the first turn');
    if (!turn.spec) {
      await checkout.hold(stateOf(this).base, signal);
      turn.spec = await this.prepare(turn.facts, { signal, onProgress });
    }
    this.isUsed = true;
    return this.copy.ready(turn.spec, signal);
  }

  /** A new sandbox whose repository has this commit. Included files wait, since setup may be still to come. */
  async renew(base: Tree): Promise<void> {
    await this.discard();
    this.useSetup(undefined);
    this.setFiles({ base });
    this.environment.autoSetup = false;
    await this.sandbox().finally(() => (this.environment.autoSetup = true));
  }

  /** The command runs at the sandbox's next use. */
  useSetup(command: string | undefined): void {
    this.setupCommand = command;
    this.environment.replaceSetup(command);
  }

  /** Like `Environment.prepare`, but it asks nothing: the stored grants and the replay's flags decide. */
  private async prepare({ settings, image, hadPackages }: TurnFacts, options: StartOptions): Promise<SandboxSpec> {
    const { project, allowHosts, trustProject } = this.parts.permissions;
    const requested = await this.environment.readRequested(settings);
    const granted = new Set((await storedGrants(this.parts.options.home, project)).map(({ grant }) => grant));
    const wanted = fitToBackend(requested.plan, requested.backend, project, requested.user);
    const agreed = filterPlan(wanted, ({ grant, text }) => {
      if (NOT_FROM_THE_PROJECT.test(grant)) return false;
      if (trustProject || granted.has(grant) || (hadPackages && grant.startsWith('packages '))) return true;
      this.parts.warn(`Left out, as it needs your consent (--trust-project gives it): ${text}`);
      return false;
    });
    const plan = { ...withUserSettings(agreed, settings, requested.user), allowHosts, setup: this.setupCommand };
    if (plan.origin?.guessed && image) plan.image = { ...plan.image, image };
    return this.environment.applyPlan(plan, requested, options);
  }

  private async discard(): Promise<void> {
    await this.copy.disconnect();
    if (this.isUsed) await this.parts.options.backend.remove(this.id);
    this.isUsed = false;
  }

  async close(): Promise<void> {
    await this.discard().catch((error: unknown) =>
      this.parts.warn(`The replay's sandbox is left for "belay gc". ${messageOf(error)}`),
    );
    await this.environment.close();
    this.log.endWriting();
  }
}

/** In a replay, setup starts from the cache that the session itself used, and adds to no cache. */
function withReadOnlyCache(backend: Backends, project: string): Backends {
  const { setupCache } = backend;
  return {
    ...backend,
    setupCache: setupCache && {
      save: () => Promise.resolve(),
      restore: (spec, name, signal) => setupCache.restore(spec, { ...name, project }, signal),
    },
  };
}
