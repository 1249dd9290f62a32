import { Queue } from '../../base/async';
import { Telemetry } from '../analysis/telemetry/feature';
import { Consents } from '../environment/consent/consents';
import { Environment } from '../environment/environment';
import { Secrets } from '../environment/secrets';
import { SessionServers } from '../features/mcp/feature';
import { fileVault } from '../features/mcp/vault';
import { capsOf, type Cap } from '../llm/budget/caps';
import type { Models } from '../llm/models/models';
import type { Envelope, EventBody } from '../protocol/events';
import type { LanguageServers } from '../protocol/language-servers';
import type { Settings } from '../protocol/settings';
import type { Progress, SessionUpdate } from '../protocol/updates';
import type { BlobStore } from '../store/blobs';
import { loadUserConfig } from '../store/config/load';
import { storePaths } from '../store/home';
import { claiming } from '../store/owners';
import { WorkingCopy } from '../workspace/copy/working-copy';
import { redactEvent, redactingScreen } from '../workspace/secrets/outlets';
import { changesReview } from '../workspace/state';
import { WorkerClient } from '../workspace/worker/client';
import type { Workspace } from '../workspace/workspace';
import type { HarnessOptions } from './api';
import { IdleStop } from './idle';
import { SessionLock } from './session-lock';
import type { StoredSession } from './stored-session';
import type { WarmSandbox } from './warm-sandbox';

/** What an open session is made of. */
export interface SessionParts {
  sessionId: string;
  userHome: string | undefined;
  assets: string;
  languageServers: LanguageServers | undefined;
  workspace: Workspace;
  blobs: BlobStore;
  writer: SessionLock;
  secrets: Secrets;
  consents: Consents;
  models: Models;
  environment: Environment;
  copy: WorkingCopy;
  /** Another sandbox than the session's. Without `supplies`, it gets no setup, services or included files by itself. */
  openCopy(workspace: Workspace, environment: Environment, options: { supplies: boolean }): WorkingCopy;
  removeSandbox(id: string): Promise<void>;
  idle: IdleStop;
  mcp: SessionServers;
  telemetry: Telemetry;
  commands: Queue;
  /** The limits that hold at this moment for a turn with these settings. */
  readCaps(settings: Settings): Promise<Cap[]>;
  show(update: SessionUpdate): void;
}

export function assembleParts(
  options: HarnessOptions,
  stored: StoredSession,
  { models, screen, spare }: { models: Models; screen: (update: SessionUpdate) => void; spare?: WarmSandbox },
): SessionParts {
  const { home, userHome, assets, backend, keys, proxy, languageServers, canAsk = false, env = process.env } = options;
  const { id: sessionId, root, log, blobs } = stored;
  const secrets = new Secrets({ root, home, env, keys });
  const { redactor } = secrets;
  log.redact = (body) => redactEvent(redactor, body);
  const workspace = { home, root, log, redactor, worker: spare?.worker ?? new WorkerClient(assets, home) };
  const commands = new Queue();
  const show = redactingScreen(redactor, screen);
  const writer = new SessionLock(workspace, storePaths.lease(home, sessionId));
  const record = (body: EventBody): Promise<Envelope> => writer.hold(() => log.append(body));
  const consents = new Consents({ home, root, log, canAsk, record });
  const environment = new Environment(
    { sessionId, workspace, consents, env, proxy, secrets, record, show, keepAwake: () => idle.keepAwake() },
    backend,
  );
  const copyOf = (
    of: Workspace,
    surroundings: Environment,
    queue: Queue,
    onProgress: (progress: Progress | null) => void,
    supplies = true,
  ): WorkingCopy =>
    new WorkingCopy(of, {
      backend: claiming(backend, home),
      blobs,
      commands: queue,
      unused: async (spec, start) => (spec.sessionId === spare?.id ? spare.take(spec, start) : undefined),
      async equip(sandbox, signal) {
        await surroundings.provisions.setVariables(sandbox);
        await surroundings.equip(sandbox, signal);
      },
      async supply(sandbox, signal, checkpoint) {
        if (supplies) await surroundings.supply({ sandbox, signal, checkpoint });
      },
      onProgress,
    });
  const copy = copyOf(workspace, environment, commands, (progress) => show({ type: 'progress', progress }));
  const idle: IdleStop = new IdleStop({ workspace, copy, hold: (action) => writer.hold(action) });
  log.onEvent((event) => {
    show({ type: 'event', event });
    if (changesReview(event)) show({ type: 'review_changed' });
  });
  return {
    sessionId,
    userHome,
    assets,
    languageServers,
    workspace,
    blobs,
    writer,
    secrets,
    consents,
    models,
    environment,
    copy,
    openCopy: (of, surroundings, { supplies }) => copyOf(of, surroundings, new Queue(), () => undefined, supplies),
    removeSandbox: (id) => backend.remove(id),
    idle,
    mcp: new SessionServers({ env, vault: keys.vault ?? fileVault(home) }, options.mcpServers),
    telemetry: new Telemetry(options, stored, redactor),
    commands,
    readCaps: async (settings) => capsOf(settings, (await loadUserConfig(home)).limits, options.limits?.()),
    show,
  };
}
