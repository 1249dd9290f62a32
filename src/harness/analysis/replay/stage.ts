import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Queue } from '../../../base/async';
import { messageOf } from '../../../base/problem';
import type { SandboxSpec } from '../../../sandbox/backend';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { Host } from '../../agent/host';
import { Consents } from '../../environment/consent/consents';
import type { Secrets } from '../../environment/secrets';
import type { Envelope, EventBody, Progress } from '../../protocol/events';
import type { BlobStore } from '../../store/blobs';
import { EventLog } from '../../store/event-log';
import { claiming } from '../../store/sandboxes';
import { WorkingCopy } from '../../workspace/copy/working-copy';
import { redactEvent } from '../../workspace/secrets/redactor';
import { setTrees, stateOf } from '../../workspace/state/workspace';
import type { Tree } from '../../workspace/trees/trees';
import type { WorkerClient } from '../../workspace/worker/client';
import type { TurnFacts } from './actions';
import type { Checkout } from './checkout';
import { Surroundings, type Permissions } from './surroundings';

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
  readonly surroundings: Surroundings;
  private turn: { facts: TurnFacts; spec?: SandboxSpec } | undefined;
  private isUsed = false;
  private isBare = false;

  constructor(
    readonly id: string,
    private readonly parts: StageParts,
  ) {
    const { options, scratch, checkout, worker, blobs, secrets, onProgress, warn } = parts;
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
    const unseen = { show: () => undefined, keepAwake: () => () => undefined };
    const context = { sessionId: id, workspace, consents, env, proxy, secrets, record, ...unseen };
    const surroundings = (this.surroundings = new Surroundings(context, backend, parts.permissions, warn));
    this.copy = new WorkingCopy(workspace, {
      backend: claiming(backend, home),
      async initialize(sandbox) {
        await surroundings.provisions.setVariables(sandbox);
        await surroundings.network.equip(sandbox);
      },
      runSetup: async (sandbox, signal, checkpoint) => {
        if (!this.isBare) await surroundings.supply({ sandbox, signal, checkpoint });
      },
      onProgress,
    });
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
      turn.spec = await this.surroundings.prepare(turn.facts, { signal, onProgress });
    }
    this.isUsed = true;
    return this.copy.ready(turn.spec, signal);
  }

  /** A new sandbox whose repository has this commit. Included files wait, since setup may be still to come. */
  async renew(base: Tree): Promise<void> {
    await this.discard();
    this.surroundings.useSetup(undefined);
    this.setFiles({ base });
    this.isBare = true;
    await this.sandbox().finally(() => (this.isBare = false));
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
    await this.surroundings.network.close();
    this.log.endWriting();
  }
}
