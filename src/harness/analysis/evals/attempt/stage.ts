import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { realPath } from '../../../../base/files/host-paths';
import { Problem } from '../../../../base/problem';
import type { SandboxSpec } from '../../../../sandbox/backend';
import type { Backends } from '../../../../sandbox/backends';
import type { Sandbox } from '../../../../sandbox/sandbox';
import type { Feature } from '../../../agent/feature';
import type { Host } from '../../../agent/host';
import { Secrets } from '../../../environment/secrets';
import { breakers } from '../../../llm/models/fallback';
import type { Settings } from '../../../protocol/settings';
import { removeSession } from '../../../session/clean-up';
import { CoreSession } from '../../../session/session';
import { loadSession, storeNewSession } from '../../../session/stored-session';
import { openStore } from '../../../store/home';
import { sandboxesOf, storeId } from '../../../store/sandboxes';
import type { EvalCase } from '../case';
import { writeProject, type Files } from '../case-content';
import { caseBuild, HIDDEN_START, startsUnderVolume } from './case-image';
import { runLines } from './lay-over';

/** What a front end gives an eval. */
export interface EvalHost {
  /** The user's store. */
  home: string;
  /** The options for sessions on this store, or on another. */
  optionsFor(home: string): Host;
  /** Those of every session. */
  features: readonly Feature[];
  /** Agrees to what the cases' files ask for: setup, hosts, and a network for their builds. */
  trustProject: boolean;
  /** In place of the image that a case names. */
  image?: string;
  signal: AbortSignal;
  warn(text: string): void;
}

/** Where one case is played under one configuration. */
export interface Venue {
  host: EvalHost;
  evalCase: EvalCase;
  settings: Settings;
  /** The store of its sessions, and the folder for their projects. */
  store: string;
  projects: string;
}

export interface Stage {
  readonly session: CoreSession;
  sandbox(): Promise<Sandbox>;
  /** Ends every process in the sandbox. Its files stay. */
  restart(): Promise<void>;
  /** Hides what the session's log would, such as the user's variables that the case asked for. */
  redacted(text: string): Promise<string>;
}

/**
 * Lends out a new session on a project of its own, which therefore has no memory and no past sessions. Afterwards the
 * project and the sandbox are deleted, and unless `keepLog` is set the session too.
 */
export async function onStage<Result>(
  venue: Venue,
  { files, keepLog }: { files: Files; keepLog: boolean },
  use: (stage: Stage) => Promise<Result>,
): Promise<Result> {
  const { host, evalCase, store } = venue;
  const { signal } = host;
  const { options, settings } = await optionsFor(venue);
  const shared = { features: host.features, breakers: breakers() };
  const open = (id: string): CoreSession => new CoreSession(options, loadSession(store, id), shared);
  const root = join(venue.projects, randomBytes(6).toString('hex'));
  let session: CoreSession | undefined;
  const stop = (): void => void session?.execute({ type: 'stop' }).catch(() => undefined);
  signal.addEventListener('abort', stop);
  try {
    writeProject(root, files);
    // Unlike `Harness.create`, this asks for no key, which a check does not need.
    openStore(store);
    let current = (session = open(storeNewSession(store, realPath(root), settings)));
    signal.throwIfAborted();
    if (!host.trustProject) warnOfRefusals(current, venue);
    const stage: Stage = {
      get session() {
        return current;
      },
      sandbox: () => current.sandbox(signal),
      async redacted(text) {
        const secrets = new Secrets(options, root);
        await secrets.learn();
        return secrets.redactor.redact(text);
      },
      async restart() {
        await current.close();
        current = session = open(current.id);
      },
    };
    if (startsUnderVolume(evalCase)) await runLines(await stage.sandbox(), signal, [`cp -R ${HIDDEN_START}/. .`]);
    return await use(stage);
  } finally {
    signal.removeEventListener('abort', stop);
    if (session) {
      const { warning } = options.backend.info(settings.sandbox);
      for (const event of session.events) {
        if (event.type !== 'notice' || event.level !== 'warning') continue;
        host.warn(event.text === warning ? event.text : `${evalCase.name}: ${event.text}`);
      }
      await session.close();
      // What fails here is tried again, and reported, when the run ends.
      const removal = keepLog
        ? Promise.all(sandboxesOf(store, session.id).map((id) => options.backend.remove(id)))
        : removeSession(options, session.id);
      await removal.catch(() => undefined);
    }
    rmSync(root, { recursive: true, force: true });
  }
}

/** At once, since a case that lacks its dependencies fails for no fault of the model's, and costs money. */
function warnOfRefusals(session: CoreSession, { host, evalCase }: Venue): void {
  session.subscribe((update) => {
    if (update.type !== 'event' || update.event.type !== 'consent_requested' || update.event.kind !== 'project') return;
    for (const { text } of update.event.items) host.warn(`${evalCase.name}: Refused without --trust-project: ${text}`);
  });
}

async function optionsFor(venue: Venue): Promise<{ options: Host; settings: Settings }> {
  const { host, store, settings } = venue;
  const evalCase = { ...venue.evalCase, image: host.image ?? venue.evalCase.image };
  const build = await caseBuild(evalCase, store, host.trustProject);
  const options = host.optionsFor(store);
  const plain = options.backend;
  if (build && !plain.info(settings.sandbox).capabilities.images)
    throw new Problem('config', `The case ${evalCase.name} needs an image.`, 'Run it with Docker.');
  const built = (spec: SandboxSpec): SandboxSpec => (build ? { ...spec, build } : spec);
  // Images outlive the run, so they belong to the user's store, whose clean-up deletes them.
  const lasting = (spec: SandboxSpec): SandboxSpec => ({ ...built(spec), store: storeId(host.home) });
  const derive = plain.derive?.bind(plain);
  const backend: Backends = {
    ...plain,
    prepare: (spec, start) => plain.prepare(lasting(spec), start),
    start: (spec, start) => plain.start(built(spec), start),
    derive: derive && ((spec, recipe, start) => derive(lasting(spec), recipe, start)),
    // A cache would carry files from an agent's sandbox to a check's.
    setupCache: undefined,
  };
  return {
    options: {
      ...options,
      backend,
      canAsk: false,
      userHome: undefined,
      warn: (text) => host.warn(text),
    },
    settings: {
      ...settings,
      image: build?.dockerfile ?? evalCase.image ?? settings.image,
      maxTime: settings.maxTime ?? evalCase.agentSeconds,
    },
  };
}
