import { writeFileSync } from 'node:fs';
import { mkdir, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { workingFolder, type Project } from '../../../base/files/project';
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
import { openWorkspace, setTrees, stateOf } from '../../workspace/state/workspace';
import { pathFault } from '../../workspace/trees/paths';
import { EMPTY_TREE, type Tree } from '../../workspace/trees/trees';
import type { WorkerClient } from '../../workspace/worker/client';
import type { RecordedGit, RecordedTurn } from './script';

/** Grants that a replay ignores: its setup comes from the log, and its network access from its own flags. */
const NOT_FROM_THE_PROJECT = /^(setup|allowHosts|forward) /;

const COMMIT_ALL = `git init -q && git symbolic-ref HEAD refs/heads/main && echo '* -text -filter' >.git/info/attributes &&
git add --all --force && git commit -qm 'The project as Belay received it' --allow-empty`;

interface Permissions {
  /** The session's project, which may no longer exist. A replay only reads included files from it. */
  project: Project;
  allowHosts: string[];
  trustProject: boolean;
}

/** What all sandboxes of one replay share. */
export interface ReplayContext {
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

/** A sandbox of a replay, which starts on first use. Its working copy needs a log, so it gets a temporary one. */
export class ReplaySandbox {
  readonly log: EventLog;
  readonly copy: WorkingCopy;
  private readonly environment: Environment;
  private turn: { facts: RecordedTurn; spec?: SandboxSpec } | undefined;
  private isUsed = false;
  private setupCommand: string | undefined;
  private git: RecordedGit = {};

  constructor(
    readonly id: string,
    private readonly context: ReplayContext,
  ) {
    const { options, permissions, scratch, checkout, worker, blobs, secrets, onProgress, warn } = context;
    const { home, backend, proxy, env, config } = options;
    const log = (this.log = new EventLog(join(scratch, `${id}.jsonl`), blobs));
    writeFileSync(log.file, '');
    log.redact = (body) => redactEvent(secrets.redactor, body);
    log.beginWriting();
    log.onEvent((event) => {
      if (event.type === 'note' && ['setup', 'service'].includes(event.source)) warn(event.text);
    });
    const { redactor } = secrets;
    const workspace = openWorkspace({
      home,
      root: checkout.root,
      folder: permissions.project.folder,
      config,
      log,
      blobs,
      worker,
      redactor,
    });
    const record = (body: EventBody): Promise<Envelope> => Promise.resolve(log.append(body));
    // Consents are looked up in the scratch folder, so that hosts which the user once allowed stay closed to a replay.
    const consents = new Consents({ home: scratch, root: checkout.root, log, canAsk: false, record });
    const show = (update: SessionUpdate): void => void (update.type === 'progress' && onProgress(update.progress));
    this.environment = new Environment(
      { sessionId: id, workspace, consents, env, proxy, secrets, record, show, keepAwake: () => () => undefined },
      withReadOnlyCache(backend, cacheOwner(home, workingFolder(permissions.project))),
      { includeRoot: permissions.project.root, warn },
    );
    this.copy = this.environment.copy;
  }

  /** The tree that the sandbox holds, or will be given at its next use. */
  get tree(): Tree {
    return stateOf(this).proposed;
  }

  get facts(): RecordedTurn | undefined {
    return this.turn?.facts;
  }

  beginTurn(facts: RecordedTurn): void {
    this.turn = { facts };
    if (facts.extraFolders) this.log.append(facts.extraFolders);
  }

  setFiles(files: { base?: Tree; proposed?: Tree; ignoreRules?: string; gitWork?: string | null }): void {
    const { base, proposed, ignoreRules } = { ...stateOf(this), ...files };
    if (ignoreRules === undefined) return;
    const { repositories, history } = this.git;
    setTrees(this.log, { base, proposed, ignoreRules, repositories, history, gitWork: files.gitWork });
  }

  /** Commits are made at once, and not before the next call, since that may name one that a later state has replaced. */
  async setGit(git: RecordedGit): Promise<void> {
    this.git = git;
    this.setFiles({ gitWork: git.gitWork });
    if (git.gitWork) await this.copy.updateGit();
  }

  async connect(): Promise<Sandbox> {
    const { checkout, permissions, signal, onProgress } = this.context;
    const { turn } = this;
    if (!turn) throw new Error('a sandbox was needed before the first turn');
    if (!turn.spec) {
      await checkout.update(stateOf(this).base, signal);
      turn.spec = await this.prepare(turn.facts, { signal, onProgress });
    }
    this.isUsed = true;
    return (await this.copy.ready(turn.spec, signal)).inFolder(permissions.project.folder);
  }

  /** Replaces the sandbox with one that holds `base`. Setup and included files wait for its next use. */
  async recreate(base: Tree, commitsFiles: boolean): Promise<void> {
    await this.discard();
    this.useSetup(undefined);
    this.setFiles({ base });
    this.environment.autoSetup = false;
    const sandbox = await this.connect().finally(() => (this.environment.autoSetup = true));
    const { signal } = this.context;
    if (commitsFiles)
      await sandbox.run(
        { command: COMMIT_ALL, timeoutMs: 600_000, background: false },
        { signal, onOutput: () => undefined },
      );
  }

  /** Sets the setup command, which runs at the sandbox's next use. */
  useSetup(command: string | undefined): void {
    this.setupCommand = command;
    this.environment.replaceSetup(command);
  }

  /** Like `Environment.prepare`, but never asks for consent: the stored grants and the replay's flags decide. */
  private async prepare({ settings, image, hadPackages }: RecordedTurn, options: StartOptions): Promise<SandboxSpec> {
    const { project, allowHosts, trustProject } = this.context.permissions;
    const requested = await this.environment.readRequested(settings);
    const granted = new Set(
      (await storedGrants(this.context.options.home, workingFolder(project))).map(({ grant }) => grant),
    );
    const wanted = fitToBackend(requested.plan, requested.backend, project.root, requested.user);
    const agreed = filterPlan(wanted, ({ grant, text }) => {
      if (NOT_FROM_THE_PROJECT.test(grant)) return false;
      if (trustProject || granted.has(grant) || (hadPackages && grant.startsWith('packages '))) return true;
      this.context.warn(`Left out, as it needs your consent (--trust-project gives it): ${text}`);
      return false;
    });
    const plan = { ...withUserSettings(agreed, settings, requested.user), allowHosts, setup: this.setupCommand };
    if (plan.origin?.guessed && image) plan.image = { ...plan.image, image };
    return this.environment.applyPlan(plan, requested, options);
  }

  private async discard(): Promise<void> {
    await this.copy.disconnect();
    if (this.isUsed) await this.context.options.backend.remove(this.id);
    this.isUsed = false;
  }

  async close(): Promise<void> {
    await this.discard().catch((error: unknown) =>
      this.context.warn(`The replay's sandbox is left for "belay gc". ${messageOf(error)}`),
    );
    await this.environment.close();
    this.log.endWriting();
  }
}

/** In a replay, setup starts from the cache that the session itself used, and adds to no cache. */
function withReadOnlyCache(backend: Backends, owner: string): Backends {
  const { setupCache } = backend;
  return {
    ...backend,
    setupCache: setupCache && { ...setupCache, owner, save: () => Promise.resolve() },
  };
}

/** A temporary folder with the user's files as recorded, for code that reads a project's config on the host. */
export class Checkout {
  private tree = EMPTY_TREE;

  constructor(
    readonly root: string,
    private readonly stores: { worker: WorkerClient; blobs: BlobStore },
  ) {}

  /** Makes the folder hold this tree. */
  async update(tree: Tree, signal: AbortSignal): Promise<void> {
    const { worker, blobs } = this.stores;
    const changes = (await worker.run('diffTrees', this.tree, tree)).filter(({ path }) => !pathFault(path));
    await mkdir(this.root, { recursive: true });
    for (const { path, before } of changes) if (before) await rm(join(this.root, path), { force: true });
    for (const { path, after } of changes) {
      signal.throwIfAborted();
      if (!after) continue;
      const [file, bytes] = [join(this.root, path), await blobs.load(after.hash)];
      await mkdir(dirname(file), { recursive: true });
      // A file may take the place of a folder that was emptied above.
      if (this.tree !== EMPTY_TREE) await rm(file, { recursive: true, force: true });
      if (after.kind !== 'link') await writeFile(file, bytes);
      // Windows may refuse to make a link. That does no harm, because the sandbox gets its files from the store.
      else await symlink(bytes, file).catch(() => undefined);
    }
    this.tree = tree;
  }
}
