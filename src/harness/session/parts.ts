import { Queue } from '../../async/queue';
import type { LanguageServers } from '../abilities/analysis/language-servers';
import { SessionServers } from '../abilities/mcp/session-servers';
import { fileVault } from '../abilities/mcp/vault';
import { loadUserConfig } from '../config/load';
import { WorkingCopy } from '../copy/working-copy';
import { Environment } from '../environment/environment';
import { Consents } from '../guards/consent/consents';
import { redactEvent, redactingScreen } from '../guards/redaction/outlets';
import { Secrets } from '../guards/redaction/secrets';
import { IdleStop } from '../housekeeping/idle';
import { claiming } from '../housekeeping/owners';
import { capsOf, type Cap } from '../limits/caps';
import type { BlobStore } from '../log/blobs';
import { storePaths } from '../log/home';
import type { Models } from '../models/models';
import type { Envelope, EventBody } from '../protocol/events';
import type { Settings } from '../protocol/settings';
import type { Progress, SessionUpdate } from '../protocol/updates';
import { changesReview } from '../review/state';
import { ReviewWorker } from '../review/worker/client';
import type { Workspace } from '../review/workspace';
import { Telemetry } from '../trace/telemetry/telemetry';
import type { Spare } from '../warm/spare';
import type { HarnessOptions } from './api';
import type { StoredSession } from './stored-session';
import { Writer } from './writer';

/** What an open session is made of. */
export interface SessionParts {
  sessionId: string;
  userHome: string | undefined;
  assets: string;
  languageServers: LanguageServers | undefined;
  workspace: Workspace;
  blobs: BlobStore;
  writer: Writer;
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
  { models, screen, spare }: { models: Models; screen: (update: SessionUpdate) => void; spare?: Spare },
): SessionParts {
  const { home, userHome, assets, backend, keys, proxy, languageServers, canAsk = false, env = process.env } = options;
  const { id: sessionId, root, log, blobs } = stored;
  const secrets = new Secrets({ root, home, env, keys });
  const { redactor } = secrets;
  log.redact = (body) => redactEvent(redactor, body);
  const workspace = { home, root, log, redactor, worker: spare?.worker ?? new ReviewWorker(assets, home) };
  const commands = new Queue();
  const show = redactingScreen(redactor, screen);
  const writer = new Writer(workspace, storePaths.lease(home, sessionId));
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
