import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { hashBytes } from '../../../base/files/entry';
import { isInstalled } from '../../../base/files/ignore-rules';
import { replaceFile } from '../../../base/files/write-file';
import { messageOf, Problem } from '../../../base/problem';
import type { SandboxSpec } from '../../../sandbox/backend';
import { shellQuote, type InventoryItem, type Sandbox } from '../../../sandbox/sandbox';
import type { SessionServices } from '../../agent/feature';
import type { Environment } from '../../environment/environment';
import type { EnvironmentJobs } from '../../environment/jobs';
import {
  installDependencies,
  runSetupStep,
  setToolVariables,
  type DependencyParts,
} from '../../environment/setup/setup';
import type { Envelope, EventBody, Progress } from '../../protocol/events';
import type { Version } from '../../protocol/review';
import type { Settings } from '../../protocol/settings';
import { EventLog, warnOnce } from '../../store/event-log';
import { storePaths } from '../../store/home';
import { acquireLock } from '../../store/lock';
import { checkSandboxId, MAX_CHECK_SANDBOXES } from '../../store/sandboxes';
import { syncOnBranch } from '../../workspace/commands/sync';
import { placeIncluded } from '../../workspace/copy/included';
import type { WorkingCopy } from '../../workspace/copy/working-copy';
import { setTrees, stateOf, withOwnLog, type Workspace } from '../../workspace/state/workspace';
import type { Tree } from '../../workspace/trees/trees';

/*
 * The sandbox in which checks run. The agent has no tools in it, and it gets its files from the store. Each use starts
 * from what setup left, with no process running and the services empty. Only the tools' caches carry over.
 */

const REMOVE_MS = 600_000;
/** A sandbox that the backend has lost says nothing of the code, so its work is done again. */
const MAX_TRIES = 3;

export type CheckServices = Pick<SessionServices, 'id' | 'workspace' | 'environment' | 'control'>;

/** A sandbox that holds a tree, with the project's setup done for that tree. */
export interface LoadedSandbox {
  sandbox: Sandbox;
  setupFailure?: SetupFailure;
  /** What setup installed or created in the sandbox. */
  inventory: InventoryItem[];
  /** Puts back the tree's files that a command has changed or deleted, and names them. New files stay. */
  restoreTree(): Promise<string[]>;
  /** Runs the part of setup that builds, after files were put in by other means. */
  rebuild(): Promise<SetupFailure | undefined>;
}

export interface SetupFailure {
  command: string;
  output: string;
  /** The hosts that it tried to reach, and was refused. */
  refusedHosts: string[];
}

/** What a sandbox was set up for, and what that left in it. It is kept on the host, where no check can change it. */
interface SetupRecord {
  key: string;
  copyId: string;
  inventory: InventoryItem[];
}

/** Calls `use` with a check sandbox that holds `tree`. The environment must be prepared. The session's lock is not needed. */
export async function withCheckSandbox<Result>(
  session: CheckServices,
  tree: Tree,
  signal: AbortSignal,
  use: (loaded: LoadedSandbox) => Promise<Result>,
): Promise<Result> {
  // A check never waits for another, of this process or of any other. It takes the next sandbox.
  for (let number = 1; number <= MAX_CHECK_SANDBOXES; number++) {
    const folder = join(storePaths.checks(session.workspace.home, session.id), String(number));
    const lock = await acquireLock(join(folder, 'lease'), 0);
    if ('holder' in lock) continue;
    try {
      for (let tries = 1; ; tries++) {
        const sandbox = new CheckSandbox(session, checkSandboxId(session.id, number), folder, signal);
        const using = sandbox.load(tree).then(async (loaded) => {
          const result = await use(loaded);
          await sandbox.reportServices();
          return result;
        });
        await Promise.allSettled([using]);
        await sandbox.close();
        if (!sandbox.isLost || tries === MAX_TRIES) return await using;
      }
    } finally {
      lock.release();
    }
  }
  throw new Problem(
    'session_busy',
    `${MAX_CHECK_SANDBOXES} checks of this session are running already.`,
    'Wait for one to finish, or stop it.',
  );
}

/** Calls `use` with a check sandbox that holds the user's files as they are now. The `stop` command aborts it. */
export async function withUsersFiles<Result>(
  session: CheckServices,
  trustProject: boolean,
  use: (loaded: LoadedSandbox) => Promise<Result>,
): Promise<Result> {
  const { workspace, control } = session;
  const { secrets } = session.environment;
  const { settings, checkSignal: signal } = control;
  await control.withLock(async () => {
    await secrets.learn();
    await workspace.queue.run(() => syncOnBranch(workspace, 'checked'));
    await prepareEnvironment(session, { settings, signal, trustProject });
  });
  return withCheckSandbox(session, stateOf(workspace).base, signal, use);
}

/**
 * Prepares the environment for a check, unless the running turn already has: doing it again could restart the agent's
 * sandbox.
 */
export async function prepareEnvironment(
  session: CheckServices,
  {
    settings,
    signal,
    trustProject,
    asksAgain = false,
  }: { settings: Settings; signal: AbortSignal; trustProject?: boolean; asksAgain?: boolean },
): Promise<void> {
  const { environment, workspace } = session;
  if (session.control.isInTurn && environment.plan) return;
  const last = workspace.log.all.findLast((event) => event.type === 'checked');
  // The verdict told the user to check again in order to allow a setup or a host that they had denied.
  if (asksAgain && last?.obstacle?.cause.endsWith('_refused')) environment.consents.forgetRefusals();
  const onProgress = (progress: Progress | null): void => session.control.show({ type: 'progress', progress });
  await environment.prepare({ settings, trustProject }, { signal, onProgress }).finally(() => onProgress(null));
}

class CheckSandbox {
  isLost = false;
  private givingWay: Promise<void> | undefined;
  private whyAgentStays: string | undefined;
  private opened: { workspace: Workspace; environment: Environment; spec: SandboxSpec; copy: WorkingCopy } | undefined;
  private readonly refusedHosts = new Set<string>();
  /** Where this start's events begin in the sandbox's own log. */
  private firstEvent = 0;
  /** The warnings that starting the services gave. */
  private readonly serviceWarnings: string[] = [];
  private readonly recordFile: string;
  private readonly logFile: string;

  constructor(
    private readonly session: CheckServices,
    private readonly id: string,
    folder: string,
    private readonly signal: AbortSignal,
  ) {
    [this.recordFile, this.logFile] = [join(folder, 'setup.json'), join(folder, 'log.jsonl')];
  }

  async load(tree: Tree): Promise<LoadedSandbox> {
    this.session.control.show({ type: 'progress', progress: { label: "Starting the checks' sandbox" } });
    if (existsSync(this.logFile)) {
      // The old sandbox may refer to trees that a clean-up has deleted. Any other fault will show again in a new sandbox.
      const reused =
        this.session.environment.keepsFiles && (await this.reuse(tree).catch(() => this.signal.throwIfAborted()));
      if (reused) return reused;
      await this.close();
      await this.session.environment.removeSibling(this.id);
      rmSync(this.logFile, { force: true });
    }
    return this.create(tree);
  }

  /** Tells the user what went wrong with the services here, unless the same was said of the agent's. */
  async reportServices(): Promise<void> {
    const { control, workspace } = this.session;
    await this.keepingWarnings(() => this.open.environment.extras.checkServices());
    const warnings = this.serviceWarnings
      .filter((text) => !workspace.log.all.some((event) => event.type === 'notice' && event.text === text))
      .map((text) => `In the checks' sandbox: ${text}`);
    if (warnings.length > 0) await control.withLock(() => warnOnce(workspace.log, warnings));
  }

  async close(): Promise<void> {
    const { opened } = this;
    this.opened = undefined;
    await opened?.environment.close();
    opened?.workspace.log.endWriting();
  }

  /** Setup runs on the user's own files first, since only for those may it reach public hosts unasked, or be cached. */
  private async create(tree: Tree): Promise<LoadedSandbox> {
    rmSync(this.recordFile, { force: true });
    const { base } = stateOf(this.session.workspace);
    const [own, wanted] = await Promise.all([this.inputsOf(base), this.inputsOf(tree)]);
    const setup = await this.start(base);
    const { sandbox, prepared } = setup;
    const command = prepared.plan.setup;
    const hasNewServices = await this.startServices(sandbox, tree);
    if (command) await installDependencies(setup, command, { builds: tree === base, hasNewServices });
    await this.placeTree(tree);
    if (command && tree !== base && (own.key !== wanted.key || this.setupFailure())) {
      // Delete what setup installed first, because not every package manager removes a dependency that was dropped.
      await this.remove(
        sandbox,
        (await sandbox.inventory()).filter(({ path }) => !path.startsWith('~/')),
      );
      await runSetupStep(setup, 'dependencies', command);
    } else if (tree !== base) await this.build(setup, wanted.build);
    return this.finish(setup, tree, wanted, await sandbox.inventory());
  }

  /**
   * Reuses the last setup. Returns undefined if setup's inputs have changed, or a check has changed what it installed.
   */
  private async reuse(tree: Tree): Promise<LoadedSandbox | undefined> {
    const record = JSON.parse(readFileSync(this.recordFile, 'utf8')) as SetupRecord;
    const wanted = await this.inputsOf(tree);
    if (record.key !== wanted.key) return undefined;
    rmSync(this.recordFile);
    const setup = await this.start(tree);
    const { sandbox, context, prepared } = setup;
    if (stateOf(context.workspace).copyId !== record.copyId) return undefined;
    await placeIncluded(context.workspace, sandbox, []);

    const found = await sandbox.inventory();
    const stamps = new Map(found.map(({ path, stamp }) => [path, stamp]));
    const lasting = record.inventory.filter(({ path }) => !(wanted.build && isBuildOutput(path)));
    if (lasting.some(({ path, stamp }) => stamps.get(path) !== stamp)) return undefined;
    const known = new Set(lasting.map(({ path }) => path));
    await this.remove(
      sandbox,
      found.filter(({ path }) => !known.has(path)),
    );
    await this.placeTree(tree);
    if (prepared.plan.setup) await setToolVariables(setup, prepared.plan.setup);
    if (!wanted.build) return this.finish(setup, tree, wanted, lasting);

    await this.startServices(sandbox, tree);
    await runSetupStep(setup, 'build', wanted.build);
    // The build ran the agent's code, so what it put in HOME must not be recorded as left by setup.
    const built = (await sandbox.inventory()).filter(({ path }) => !path.startsWith('~/'));
    return this.finish(setup, tree, wanted, [...built, ...lasting.filter(({ path }) => path.startsWith('~/'))]);
  }

  private async finish(
    setup: DependencyParts,
    tree: Tree,
    { key, build }: { key: string; build?: string },
    inventory: InventoryItem[],
  ): Promise<LoadedSandbox> {
    const { sandbox, context } = setup;
    const setupFailure = this.setupFailure();
    const { copyId } = stateOf(context.workspace);
    // A setup that failed is tried afresh the next time, when its cause may have been mended.
    if (!setupFailure) replaceFile(this.recordFile, JSON.stringify({ key, copyId, inventory }));
    await this.restoreTree(tree);
    await this.keepingWarnings(() => this.open.environment.extras.install(sandbox, this.signal, tree));
    if (await this.open.environment.startDevcontainer(setup)) await this.restoreTree(tree);
    return {
      sandbox,
      setupFailure,
      inventory,
      restoreTree: () => this.restoreTree(tree),
      rebuild: () => this.build(setup, build).then(() => this.setupFailure()),
    };
  }

  private startServices(sandbox: Sandbox, tree: Tree): Promise<boolean> {
    return this.keepingWarnings(() => this.open.environment.extras.startServicesForSetup(sandbox, this.signal, tree));
  }

  /** Keeps the notices that `action` adds to the sandbox's own log, which no front end shows. */
  private async keepingWarnings<Result>(action: () => Result | Promise<Result>): Promise<Result> {
    const { log } = this.open.workspace;
    const first = log.all.length;
    const result = await action();
    this.serviceWarnings.push(...log.all.slice(first).flatMap((event) => (event.type === 'notice' ? event.text : [])));
    return result;
  }

  private get open(): NonNullable<CheckSandbox['opened']> {
    if (!this.opened) throw new Error("the checks' sandbox was used before it was started");
    return this.opened;
  }

  /** Starts the guest, with its network and variables, and no more. */
  private async start(tree: Tree): Promise<DependencyParts> {
    const { session, signal } = this;
    const log = new EventLog(this.logFile, session.workspace.blobs);
    log.redact = session.workspace.log.redact;
    log.beginWriting();
    this.firstEvent = log.all.length;
    const workspace = withOwnLog(session.workspace, log);
    // The session's own log lists all of its traffic.
    const record = (body: EventBody): Promise<Envelope> => {
      if (body.type !== 'connection') return Promise.resolve(log.append(body));
      if (body.verdict === 'denied') this.refusedHosts.add(`${body.host}:${body.port}`);
      return session.control.withLock(() => session.workspace.log.append(body));
    };
    const own = { sessionId: this.id, workspace, record, show: () => undefined };
    const { environment, spec } = await session.environment
      .sibling(own, signal, {
        autoSetup: false,
        onWait: (...wait) => this.showWait(...wait),
        onLost: () => (this.isLost = true),
      })
      .catch((error: unknown) => {
        log.endWriting();
        throw error;
      });
    const { copy } = environment;
    this.opened = { workspace, environment, spec, copy };
    this.logTree(tree);
    const sandbox = await copy.ready(spec, signal);
    return environment.dependencyParts({ sandbox, signal, checkpoint: () => copy.checkpoint([]) });
  }

  /** The agent's own sandbox may be what takes the room, so it is asked to give way. */
  private showWait(text: string, needsRoom: boolean): void {
    const { control, environment } = this.session;
    const label = needsRoom && this.whyAgentStays ? `${text} (the agent's sandbox stays: ${this.whyAgentStays})` : text;
    control.show({ type: 'progress', progress: { label } });
    if (!needsRoom) return;
    this.givingWay ??= environment.copy
      .giveWay(this.signal)
      .catch((error: unknown) => `its files could not be saved. ${messageOf(error)}`)
      .then((why) => void ([this.whyAgentStays, this.givingWay] = [why, undefined]));
  }

  /** Logs `proposed` as the tree that the copy is to hold, in the sandbox's own log. */
  private logTree(proposed: Tree): void {
    const { base, ignoreRules, skipped, repositories } = stateOf(this.session.workspace);
    if (ignoreRules === undefined) throw new Error('checks were run before the first sync');
    setTrees(this.open.workspace.log, { base, proposed, ignoreRules, skipped, repositories, gitWork: null });
  }

  /** Makes the project's files in the sandbox exactly those of `tree`. */
  private async placeTree(tree: Tree): Promise<void> {
    const { copy, workspace } = this.open;
    await copy.checkpoint([]);
    this.logTree(tree);
    await copy.pushProposal();
    this.signal.throwIfAborted();
    if (!copy.connected || stateOf(workspace).mirror !== tree)
      throw new Problem('sandbox_failed', "The checks' sandbox could not be given the files.", 'Check again.');
  }

  private async restoreTree(tree: Tree): Promise<string[]> {
    const { copy, workspace } = this.open;
    await copy.checkpoint([]);
    const { mirror } = stateOf(workspace);
    const changes = mirror === tree ? [] : await workspace.worker.run('diffTrees', mirror, tree);
    const lost = changes.flatMap(({ path, after }): [string, Version][] => (after ? [[path, after]] : []));
    if (lost.length > 0) await this.placeTree(await workspace.worker.run('updateTree', mirror, lost));
    return lost.map(([path]) => path);
  }

  /** Output of an earlier build goes first, since a build leaves behind what it made from a file that is now gone. */
  private async build(setup: DependencyParts, build: string | undefined): Promise<void> {
    if (!build) return;
    await this.remove(
      setup.sandbox,
      (await setup.sandbox.inventory()).filter(({ path }) => isBuildOutput(path)),
    );
    await runSetupStep(setup, 'build', build);
  }

  private async remove(sandbox: Sandbox, items: InventoryItem[]): Promise<void> {
    if (items.length === 0) return;
    const words = items.map(({ path }) =>
      path.startsWith('~/') ? `"$HOME"${shellQuote(path.slice(1))}` : shellQuote(`./${path}`),
    );
    const command = `PATH=/usr/bin:/bin; for item in ${words.join(' ')}; do rm -rf "$item" || { chmod -R u+rwx "$item" && rm -rf "$item"; } || exit; done`;
    const { exitCode, head } = await sandbox.run(
      { command, timeoutMs: REMOVE_MS, background: false },
      { signal: this.signal, onOutput: () => undefined },
    );
    this.signal.throwIfAborted();
    if (exitCode !== 0)
      throw new Problem(
        'sandbox_failed',
        `The checks' sandbox could not be cleared: ${head.slice(0, 300)}`,
        'Check again.',
      );
  }

  /** `key` stands for all that decides what setup installs for this tree. */
  private async inputsOf(tree: Tree): Promise<{ key: string; build?: string }> {
    const { workspace, environment } = this.session;
    const command = environment.plan?.setup;
    const inputs = command
      ? await workspace.worker.of<EnvironmentJobs>().run('setupInputs', tree, command, workspace.folder)
      : undefined;
    const key = hashBytes(JSON.stringify([environment.fingerprint, stateOf(workspace).ignoreRules, inputs?.manifests]));
    return { key, build: inputs?.build };
  }

  /** How the newest step of setup since this start failed, if it did. */
  private setupFailure(): SetupFailure | undefined {
    const events = this.open.workspace.log.all.slice(this.firstEvent);
    const ended = events.findLast((event) => event.type === 'setup_ended');
    const started = events.findLast((event) => event.type === 'setup_started');
    if (!started || !ended || ended.outcome === 'ok' || ended.outcome === 'cached') return undefined;
    return { command: started.command, output: ended.output, refusedHosts: [...this.refusedHosts] };
  }
}

function isBuildOutput(path: string): boolean {
  return !path.startsWith('~/') && !isInstalled(path);
}
