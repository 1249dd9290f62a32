import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { basename, join, posix } from 'node:path';
import dockerignore from '@balena/dockerignore';
import { decodeText } from '../../../../base/files/encoding';
import { hashBytes } from '../../../../base/files/entry';
import { realPath } from '../../../../base/files/host-paths';
import { oncePerObject } from '../../../../base/once-per-object';
import { Problem } from '../../../../base/problem';
import {
  SANDBOX_ROOT,
  type BuildContext,
  type ImageBuild,
  type SandboxSpec,
  type StartOptions,
} from '../../../../sandbox/backend';
import type { Backends } from '../../../../sandbox/backends';
import { shellQuote, type Sandbox } from '../../../../sandbox/sandbox';
import type { Feature } from '../../../agent/feature';
import type { Host } from '../../../agent/host';
import { Secrets } from '../../../environment/secrets';
import type { SharedBudget } from '../../../llm/budget/shared-budget';
import { breakers } from '../../../llm/models/fallback';
import type { Settings } from '../../../protocol/settings';
import { removeSession } from '../../../session/clean-up';
import { CoreSession } from '../../../session/session';
import { loadSession, storeNewSession } from '../../../session/stored-session';
import { BlobStore } from '../../../store/blobs';
import { openStore, storePaths } from '../../../store/home';
import { sandboxesOf, storeId } from '../../../store/sandboxes';
import { decodeIgnoreFile } from '../../../workspace/live/ignore-files';
import { readFiles, writeProject, type EvalCase, type Files } from '../cases/case';

/**
 * The project's volume is mounted over `SANDBOX_ROOT`, and hides the image's files there. So the build saves a copy of
 * them in this folder, and they are copied back once the sandbox has started.
 */
const SAVED_START = '/opt/belay-start';

const SCRIPT_MS = 120_000;

/** What a front end gives an eval. */
export interface EvalHost {
  /** The folder of the user's store. */
  home: string;
  /** Returns the harness options for sessions that are stored in `home`. */
  optionsFor(home: string): Host;
  /** The features that each attempt's session gets. */
  features: readonly Feature[];
  /** Agrees to what the cases' files ask for: setup, hosts, and a network for their builds. */
  trustProject: boolean;
  /** Overrides the image that a case names. */
  image?: string;
  /** Limits for all attempts together. One that reaches them is not judged. */
  sharedBudget?: SharedBudget;
  signal: AbortSignal;
  warn(text: string): void;
}

/** What is needed to run one case under one configuration. */
export interface CaseContext {
  host: EvalHost;
  evalCase: EvalCase;
  settings: Settings;
  /** The store in which this configuration's sessions are logged. */
  store: string;
  /** The folder in which each session gets a temporary project. */
  projects: string;
  /** Called when one of the case's sandboxes is taken away from outside. */
  onLost?: () => void;
}

/** A session on a temporary project that holds a case's files. */
export interface CaseSession {
  readonly session: CoreSession;
  sandbox(): Promise<Sandbox>;
  /** Ends every process in the sandbox. Its files stay. */
  restart(): Promise<void>;
  /** Redacts the same secrets as the session's log does, such as environment variables that the case asked for. */
  redacted(text: string): Promise<string>;
}

/**
 * Calls `use` with a new session on a new project, which therefore has no memory and no past sessions. Afterwards the
 * project and the sandbox are deleted, and unless `keepLog` is set the session too. `isVaried` says that `files`
 * are not the case's own starting files.
 */
export async function withCaseSession<Result>(
  context: CaseContext,
  { files, keepLog, isVaried = false }: { files: Files; keepLog: boolean; isVaried?: boolean },
  use: (caseSession: CaseSession) => Promise<Result>,
): Promise<Result> {
  const { host, evalCase, store } = context;
  const { signal } = host;
  const { options, settings } = await sessionSetup(context, isVaried);
  const shared = { features: host.features, breakers: breakers() };
  const open = (id: string): CoreSession =>
    Object.assign(new CoreSession(options, loadSession(store, id), shared), { sharedBudget: host.sharedBudget });
  const root = join(context.projects, randomBytes(6).toString('hex'));
  let session: CoreSession | undefined;
  const stop = (): void => void session?.execute({ type: 'stop' }).catch(() => undefined);
  signal.addEventListener('abort', stop);
  try {
    await writeProject(root, files, evalCase.start);
    // Unlike `Harness.create`, this does not require an API key, because a session that only runs a check needs none.
    openStore(store);
    const project = { root: realPath(root), folder: evalCase.startFolder ?? '' };
    let current = (session = open(storeNewSession(store, project, settings)));
    signal.throwIfAborted();
    if (!host.trustProject) warnOfRefusals(current, context);
    const caseSession: CaseSession = {
      get session() {
        return current;
      },
      sandbox: () => current.sandbox(signal),
      async redacted(text) {
        const secrets = new Secrets(options, project);
        await secrets.learn();
        return secrets.redactor.redact(text);
      },
      async restart() {
        await current.close();
        current = session = open(current.id);
      },
    };
    if (startsUnderVolume(evalCase))
      await runShellLines(await caseSession.sandbox(), signal, [`cp -R ${SAVED_START}/. .`]);
    return await use(caseSession);
  } finally {
    signal.removeEventListener('abort', stop);
    if (session) {
      const { warning } = options.backend.info(settings.sandbox);
      for (const event of session.events) {
        if (event.type !== 'notice' || event.level !== 'warning') continue;
        host.warn(event.text === warning ? event.text : `${evalCase.name}: ${event.text}`);
      }
      // The sandbox is about to be removed, so its files need no saving.
      await session.services.environment.copy.disconnect();
      await session.close();
      // A removal that fails is tried again, and reported, when the run's folder is closed.
      const removal = keepLog
        ? Promise.all(sandboxesOf(store, session.id).map((id) => options.backend.remove(id)))
        : removeSession(options, session.id);
      await removal.catch(() => undefined);
    }
    rmSync(root, { recursive: true, force: true });
  }
}

const warningsOf = oncePerObject((_: AbortSignal) => new Set<string>());

/** Whether a run, known by its signal, has yet to warn of this. The cases of one repository all meet the same. */
function isNews({ signal }: EvalHost, text: string): boolean {
  const told = warningsOf(signal);
  return told.size < told.add(text).size;
}

/** Warns as soon as consent is refused, because a case without its dependencies spends money only to fail. */
function warnOfRefusals(session: CoreSession, { host, evalCase }: CaseContext): void {
  session.subscribe((update) => {
    if (update.type !== 'event' || update.event.type !== 'consent_requested' || update.event.kind !== 'project') return;
    for (const { text } of update.event.items)
      if (isNews(host, text)) host.warn(`${evalCase.name}: Refused without --trust-project: ${text}`);
  });
}

async function sessionSetup(context: CaseContext, isVaried: boolean): Promise<{ options: Host; settings: Settings }> {
  const { host, store, settings } = context;
  const evalCase = { ...context.evalCase, image: host.image ?? context.evalCase.image };
  const build = await caseBuild(evalCase, store, host.trustProject);
  const options = host.optionsFor(store);
  const plain = options.backend;
  const { images, keepsFiles } = plain.info(settings.sandbox).capabilities;
  const lacks =
    build && !images
      ? 'an image'
      : evalCase.check.container === 'own' && !keepsFiles && 'a container that can be restarted';
  if (lacks) throw new Problem('config', `The case ${evalCase.name} needs ${lacks}.`, 'Run it with Docker.');
  // Each session has a folder of its own, so the case names the cache. It is saved before any agent acts, and a check shares
  // it only with sessions that began with the same files.
  const cacheOwner = hashBytes(JSON.stringify([store, evalCase.name, isVaried]));
  const watched = <Options extends StartOptions>(start: Options): Options => ({
    ...start,
    onWait(text: string, needsRoom: boolean) {
      if (isNews(host, text)) host.warn(text);
      start.onWait?.(text, needsRoom);
    },
    // Where a check's sandbox is lost, the check runs again by itself.
    onLost: start.onLost ?? context.onLost,
  });
  const withBuild = (spec: SandboxSpec): SandboxSpec => (build ? { ...spec, build } : spec);
  // Images outlive the run, so they belong to the user's store, whose clean-up deletes them.
  const inUsersStore = (spec: SandboxSpec): SandboxSpec => ({ ...withBuild(spec), store: storeId(host.home) });
  const derive = plain.derive?.bind(plain);
  const backend: Backends = {
    ...plain,
    prepare: (spec, start) => plain.prepare(inUsersStore(spec), start),
    start: (spec, start) => plain.start(withBuild(spec), watched(start)),
    derive: derive && ((spec, recipe, start) => derive(inUsersStore(spec), recipe, start)),
    setupCache: plain.setupCache && { ...plain.setupCache, owner: cacheOwner },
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

function startsUnderVolume({ workdir }: EvalCase): boolean {
  return `${workdir}/`.startsWith(`${SANDBOX_ROOT}/`);
}

/**
 * How to build the case's image, with an added step that makes the sandbox's user the owner of the case's folders.
 * Undefined if no build is needed.
 */
async function caseBuild(evalCase: EvalCase, home: string, network: boolean): Promise<ImageBuild | undefined> {
  const { build, image, workdir, check, solution } = evalCase;
  const folders = [
    workdir,
    check.rewardFile && posix.dirname(check.rewardFile),
    ...[...check.files, ...(solution?.files ?? [])].map(({ to }) => to),
  ].flatMap((folder) => (folder && folder !== '/' ? [shellQuote(folder)] : []));
  if (!build && (folders.length === 0 || !image)) return undefined;
  const script = [
    `mkdir -p ${folders.join(' ')}`,
    `chown -hR 1000:1000 ${folders.join(' ')}`,
    ...(startsUnderVolume(evalCase) ? [`mkdir -p /opt`, `cp -a ${SANDBOX_ROOT} ${SAVED_START}`] : []),
  ].join(' && ');
  const own = build ? await dockerfileText(build.dockerfile) : `FROM ${image}`;
  return {
    dockerfile: `${evalCase.name}/${basename(build?.dockerfile ?? 'Dockerfile')}`,
    text: folders.length > 0 ? `${own}\n\nUSER 0\nRUN ${JSON.stringify(['/bin/sh', '-c', script])}\n` : own,
    args: {},
    folder: '',
    context: build && readBuildContext(build.context, home),
    network,
  };
}

async function dockerfileText(file: string): Promise<string> {
  const decoded = await decodeText(readFileSync(file));
  if (decoded) return decoded.text;
  throw new Problem('config', `${file} is not text.`, 'Save it as UTF-8.');
}

function readBuildContext(folder: string, home: string): BuildContext {
  const all = readFiles(folder);
  const patterns = decodeIgnoreFile(all.get('.dockerignore')?.bytes ?? Buffer.alloc(0)).split(/\r?\n/);
  const rules = dockerignore({ ignorecase: false }).add(patterns);
  const kept = [...all].filter(([path]) => !rules.ignores(path)).sort(([a], [b]) => (a < b ? -1 : 1));
  const blobs = new BlobStore(home);
  return {
    id: hashBytes(JSON.stringify(kept.map(([path, { kind, bytes }]) => [path, kind, hashBytes(bytes)]))),
    // A build context reads a link's target from the content of `source`, so the target is stored as a blob.
    files: kept.map(([path, { kind, bytes }]) => ({
      path,
      kind,
      source: kind === 'link' ? storePaths.blob(home, blobs.put(bytes)) : join(folder, path),
    })),
  };
}

/** Runs Belay's own shell lines with a fixed PATH, so that no program which the agent installed is used. */
export async function runShellLines(sandbox: Sandbox, signal: AbortSignal, lines: string[]): Promise<void> {
  if (lines.length === 0) return;
  const command = ['set -e', 'PATH=/usr/bin:/bin', ...lines].join('\n');
  const { exitCode, head } = await sandbox.run(
    { command, timeoutMs: SCRIPT_MS, background: false },
    { signal, onOutput: () => undefined },
  );
  signal.throwIfAborted();
  if (exitCode === 0) return;
  throw new Problem(
    'sandbox_failed',
    `The case's files could not be put in the sandbox: ${head.trim().slice(0, 500)}`,
    "Check the case's paths and its image.",
  );
}
