import { existsSync, rmSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { Queue } from '../../../base/async';
import { hashBytes } from '../../../base/files/entry';
import { excludeText } from '../../../base/files/ignore-rules';
import { NO_FILE, PLACEHOLDER, SUBMODULE, type GitEntry, type ObjectFormat } from '../../../base/git/objects';
import { COPIED_REFS, tipsOf } from '../../../base/git/state';
import { messageOf, Problem, toProblem } from '../../../base/problem';
import { BLOBS_FILE, type RepositoryReport, type RepositoryTarget, type SandboxGit } from '../../../sandbox/repository';
import { GuestError } from '../../../sandbox/sandbox';
import type { Progress } from '../../protocol/events';
import { formatBytes, formatList } from '../../protocol/wording';
import { BlobStore, isLostBlob } from '../../store/blobs';
import { storePaths } from '../../store/home';
import type { Followed } from '../git/follow';
import type { History } from '../git/history';
import { contentKey, foundationsOf, loadWork, noWork, type AgentCommit, type Change, type GitWork } from '../git/work';
import { loadRepositories, ownRepository, type UserRepository } from '../live/repositories';
import { providerKeys } from '../secrets/secret-files';
import { announceGap, GIT_NOTE, withheldPaths } from '../state/commits';
import type { WorkspaceState } from '../state/folds';
import { loadIgnoreSpec, stateOf, type Workspace } from '../state/workspace';
import { pathFault } from '../trees/paths';

const WITHHELD_TEXT = `${PLACEHOLDER}, because it may hold a secret.]\n`;
const MISSING_TEXT = `${PLACEHOLDER}, because it is too large, or the user's repository lacks it.]\n`;
/** Most updates take a moment, and showing each would only flicker. */
const QUIET_MS = 500;
const MAX_COMMITTED_BYTES = 1024 ** 3;

/** What a scan found in the sandbox's repository: the blob of a `GitWork`, or null if the agent has changed nothing. */
export type ScannedWork = string | null;

/** Packs a project's history for the first time, which needs no guest. A guest's own turn at it reports any failure. */
export async function packAhead(workspace: Workspace, signal: AbortSignal): Promise<void> {
  const { root, home, blobs, worker } = workspace;
  const { repositories, base, gitHistory } = stateOf(workspace);
  if (gitHistory !== undefined || existsSync(storePaths.history(home, root, ''))) return;
  const repository = ownRepository(blobs, repositories);
  if (!repository) return;
  const request = { root, repository, base, withheld: withheldPaths(workspace), extraTips: [] };
  await worker.runWith({ signal }, 'packHistory', request);
}

/**
 * Keeps one guest's git repositories in step, as `GuestCopy` does its files. The user's history and refs go in before a
 * command runs, and the agent's commits come out with each checkpoint.
 */
export class GuestGit {
  private readonly steps = new Queue();
  private readonly closing = new AbortController();
  /** What `preload` has left the project's repository as, until the first update. */
  private preloaded: RepositoryTarget | undefined;
  private isWanted = false;
  private loaded: { basis: string; histories: Promise<LoadedHistories> } | undefined;

  constructor(
    private readonly git: SandboxGit,
    private readonly workspace: Workspace,
    private readonly onProgress: (progress: Progress | null) => void,
    private readonly packedAhead: Promise<void> | undefined,
  ) {}

  /** Starts to send the history and to build the index, so that the first command need not wait for all of it. It needs no lock, and logs nothing. */
  preload(): void {
    const { repositories, gitMirror, gitHistory } = stateOf(this.workspace);
    if (repositories === undefined || gitMirror || gitHistory !== undefined || this.loaded) return;
    this.steps.run(() => this.restoreAhead(repositories)).catch(() => undefined);
  }

  private async restoreAhead(repositories: string): Promise<void> {
    const history = (await this.histories()).histories.find(({ folder }) => folder === '');
    const user = ownRepository(this.workspace.blobs, repositories);
    if (!history || !user || this.isWanted || stateOf(this.workspace).gitWork !== undefined) return;
    this.preloaded = await this.restoreOne(user, history, await this.follow(repositories, undefined));
  }

  /** Gives the sandbox's repositories the user's state, with the agent's work on top. */
  update(): Promise<void> {
    if (this.isCurrent) return Promise.resolve();
    this.isWanted = true;
    const timer = setTimeout(() => this.onProgress({ label: 'Loading the git history' }), QUIET_MS);
    return this.steps
      .run(async () => {
        while (!this.isCurrent) await this.restore();
      })
      .finally(() => (clearTimeout(timer), this.onProgress(null)));
  }

  /**
   * Reads the agent's work, and calls `record` with it, or with undefined if it is as logged. Nothing moves the
   * sandbox's refs until `record` has finished.
   */
  scan(record: (work: ScannedWork | undefined) => Promise<void>): Promise<void> {
    // Before its first update a sandbox has no work to report, and a checkpoint must not wait for the history.
    if (!stateOf(this.workspace).gitMirror) return record(undefined);
    return this.steps.run(async () => {
      const { gitMirror } = stateOf(this.workspace);
      const found = gitMirror && (await this.read(gitMirror.repositories, gitMirror.work));
      if (found === 'lost') {
        const text =
          'The git repository in your copy was deleted or damaged, and is restored before your next command.';
        this.loaded = undefined;
        this.workspace.log.append({ type: 'git_lost' });
        this.workspace.log.append({ type: 'note', source: GIT_NOTE, text });
      }
      await record(found === 'lost' || found === (gitMirror?.work ?? null) ? undefined : found);
    });
  }

  /** Stops the packing of history, and resolves once its git has ended. */
  async close(): Promise<void> {
    this.closing.abort(new Problem('sandbox_failed', 'The sandbox was closed.', 'Send another message to go on.'));
    await this.loaded?.histories.catch(() => undefined);
  }

  get isCurrent(): boolean {
    const { repositories, gitWork, gitMirror } = stateOf(this.workspace);
    return repositories === undefined || (gitMirror?.basis === this.basis && gitMirror.work === gitWork);
  }

  /** Stands for all that decides which objects and refs of the user's the sandbox gets. */
  private get basis(): string {
    const { repositories, ignoreRules, purges, gitHistory } = stateOf(this.workspace);
    const keys = hashBytes(providerKeys().sort().join()).slice(0, 4);
    return hashBytes(
      JSON.stringify([repositories, ignoreRules, withheldPaths(this.workspace), purges, gitHistory, keys]),
    );
  }

  private async restore(): Promise<void> {
    const { log, blobs } = this.workspace;
    const { basis } = this;
    const { repositories = '', gitWork: logged, gitMirror } = stateOf(this.workspace);
    const user = loadRepositories(blobs, repositories).list;
    const before = gitMirror ? loadRepositories(blobs, gitMirror.repositories).list : [{ folder: '' }];
    // A terminal or a background job may have committed since the last checkpoint.
    const latest = gitMirror && gitMirror.work === logged ? await this.read(gitMirror.repositories, logged) : 'lost';
    const gitWork = latest === 'lost' ? logged : (latest ?? undefined);
    const { histories, gaps } = await this.histories();
    // A repository that the agent made in a folder that has none is the agent's own, and stays.
    for (const { folder } of before)
      if (!histories.some((each) => each.folder === folder)) await this.git.remove(folder);

    let followed: Followed | undefined;
    const faults: string[] = [];
    for (const history of histories) {
      const repository = user.find(({ folder }) => folder === history.folder);
      if (!repository) continue;
      const state = history.folder === '' ? await this.follow(repositories, gitWork) : undefined;
      try {
        await this.restoreOne(repository, history, state).catch(async (error: unknown) => {
          if (!(error instanceof GuestError)) throw error;
          // The agent may have damaged the repository, so it is made anew.
          await this.git.remove(history.folder);
          await this.send(repository, history);
          await this.restoreOne(repository, history, state);
        });
        followed ??= state;
      } catch (error) {
        if (!(error instanceof GuestError)) throw error;
        await this.git.remove(history.folder);
        faults.push(noHistory(history.folder, `its git failed: ${error.message}`));
      }
    }

    const found =
      followed && gitWork !== undefined ? await this.read(repositories, gitWork, followed.commits) : undefined;
    const work = found === undefined || found === 'lost' ? gitWork : (found ?? undefined);
    log.append({
      type: 'git_updated',
      basis,
      repositories,
      history: blobs.put(JSON.stringify(histories)),
      isFilled: followed !== undefined,
      gitMirror: work ?? null,
      // A decision may have changed the work meanwhile. That stands, and the next round restores it.
      gitWork: stateOf(this.workspace).gitWork === logged ? (work ?? null) : undefined,
    });
    for (const gap of [...gaps, ...faults, ...histories.flatMap((history) => history.gaps)]) announceGap(log, gap);
    if (followed?.superseded.length) {
      const text = `These commits are no longer in the sandbox, because the user's branch has moved past them: ${formatList(followed.superseded)}`;
      log.append({ type: 'note', source: GIT_NOTE, text });
    }
  }

  private follow(repositories: string, work: string | undefined): Promise<Followed | undefined> {
    const { root, worker } = this.workspace;
    const { ignoreRules = '' } = stateOf(this.workspace);
    return worker.run('followUser', {
      root,
      repositories,
      work,
      ignoreRules,
      withheld: withheldPaths(this.workspace),
    });
  }

  private async restoreOne(
    user: UserRepository,
    history: History,
    followed: Followed | undefined,
  ): Promise<RepositoryTarget> {
    const { blobs } = this.workspace;
    const { ignoreRules = '', gitWork } = stateOf(this.workspace);
    const { head, commit, refs, operation, index, stash = [], commits = [] } = { ...user, ...followed };
    const changes: Change[] = [...index, ...commits.flatMap((each) => each.changes)];
    const contents = new Set(changes.flatMap(({ content }) => content?.hash ?? []));

    const omitted = new Set(history.omitted);
    // A branch follows a remote-tracking ref as it would a local one, so `@{upstream}` works with no remote.
    const upstreams = Object.entries(user.upstreams).flatMap(([ref, upstream]): RepositoryTarget['config'] => [
      [`branch.${ref.replace('refs/heads/', '')}.remote`, '.'],
      [`branch.${ref.replace('refs/heads/', '')}.merge`, upstream],
    ]);
    const target: RepositoryTarget = {
      ...{ head, commit, operation, index, stash, commits },
      refs: Object.fromEntries(Object.entries(refs).filter(([, id]) => !omitted.has(id))),
      known: [...tipsOf(user), ...(followed ? foundationsOf(loadWork(blobs, gitWork)) : [])].filter(
        (id) => !omitted.has(id),
      ),
      shallow: history.shallow,
      placeholders: [
        { text: WITHHELD_TEXT, ids: history.withheld },
        { text: MISSING_TEXT, ids: history.missing },
      ],
      skipWorktree: JSON.parse((await blobs.load(user.absent)).toString()) as string[],
      filtered: history.filtered,
      config: [...history.config, ...upstreams],
      exclude: excludeText(await loadIgnoreSpec(this.workspace, ignoreRules), user.folder),
    };
    const isDone = user.folder === '' && isDeepStrictEqual(target, this.preloaded);
    if (user.folder === '') this.preloaded = undefined;
    if (isDone) return target;
    if (contents.size > 0) await this.git.upload(user.folder, BLOBS_FILE, importStream(blobs, contents));
    await this.git.restore(user.folder, target);
    return target;
  }

  /** Packs and sends the objects of every repository, once for each basis. */
  private histories(): Promise<LoadedHistories> {
    const { basis, loaded } = this;
    if (loaded?.basis === basis) return loaded.histories;
    const state = { ...stateOf(this.workspace) };
    // Sending another history may make the repository anew.
    this.preloaded = undefined;
    const earlier = loaded?.histories.catch(() => undefined) ?? this.packedAhead ?? Promise.resolve();
    const histories = earlier.then(() => this.load(state));
    this.loaded = { basis, histories };
    histories.catch(() => void (this.loaded?.histories === histories && (this.loaded = undefined)));
    return histories;
  }

  private async load({ repositories, gitWork, gitHistory, base }: WorkspaceState): Promise<LoadedHistories> {
    const { root, home, blobs, worker } = this.workspace;
    const recorded = gitHistory && (JSON.parse((await blobs.load(gitHistory)).toString()) as History[]);
    const loaded: LoadedHistories = { histories: [], gaps: [] };
    for (const repository of loadRepositories(blobs, repositories).list) {
      const { folder } = repository;
      const extraTips = folder === '' ? foundationsOf(loadWork(blobs, gitWork)) : [];
      const request = { root, repository, base, withheld: withheldPaths(this.workspace), extraTips };
      const packAndSend = async (): Promise<History | undefined> => {
        const history = recorded
          ? recorded.find((each) => each.folder === folder)
          : await worker.runWith({ signal: this.closing.signal }, 'packHistory', request);
        if (history) await this.send(repository, history);
        return history;
      };
      try {
        const history = await packAndSend().catch((error: unknown) => {
          if (!isLostBlob(error) || recorded) throw error;
          rmSync(storePaths.history(home, root, folder), { force: true });
          return packAndSend();
        });
        if (history) loaded.histories.push(history);
      } catch (error) {
        if (!(error instanceof GuestError) && toProblem(error).code !== 'git_failed') throw error;
        if (error instanceof GuestError && error.code === 'NO_GIT')
          return { histories: [], gaps: [noHistory('', error.message)] };
        loaded.gaps.push(noHistory(folder, `git failed: ${messageOf(error)}`));
      }
    }
    return loaded;
  }

  private async send({ folder, format }: UserRepository, { generation, packs }: History): Promise<void> {
    const key = `${generation} ${stateOf(this.workspace).purges}`;
    const present = await this.git.open({ folder, format, key });
    if (!present) throw new GuestError('NO_GIT', 'its image has no git.');
    for (const { pack, index } of packs) {
      // Git finds a pack by its index, so that goes last.
      for (const [extension, hash] of Object.entries({ pack, idx: index })) {
        const name = `belay-${pack.slice(0, 32)}.${extension}`;
        if (!present.includes(name)) await this.git.upload(folder, name, this.workspace.blobs.stream(hash));
      }
    }
  }

  /**
   * Reads the sandbox's repository, as work on the user's `repositories`. `lastWork` supplies the commits and contents
   * that were read before, and `restored` those that were only just made.
   */
  private async read(
    repositories: string,
    lastWork: string | undefined,
    restored?: AgentCommit[],
  ): Promise<ScannedWork | 'lost'> {
    const { blobs } = this.workspace;
    // Without the user's state, which the next sync stores again, the agent's work cannot be told from it.
    if (!blobs.isWhole(repositories)) return lastWork ?? null;
    const user = ownRepository(blobs, repositories);
    const untouched = noWork(repositories, user);
    const last = loadWork(blobs, lastWork) ?? untouched;
    const store = (work: GitWork): ScannedWork => {
      const text = JSON.stringify(work);
      return isDeepStrictEqual(JSON.parse(text), untouched) ? null : blobs.put(text);
    };
    try {
      const report = await this.git.scan(last.commits.map(({ id }) => id));
      if (!report) return lastWork ?? null;
      if (user && report.state)
        return store(
          await this.workOf(
            report,
            report.state,
            { ...untouched, commits: last.commits, index: last.index },
            user,
            restored,
          ),
        );
      if (stateOf(this.workspace).gitMirror?.isFilled) return 'lost';
      return store({ ...last, strays: report.strays });
    } catch (error) {
      if (!(error instanceof GuestError)) throw error;
      return store({ ...last, fault: error.message });
    }
  }

  private async workOf(
    report: RepositoryReport,
    state: NonNullable<RepositoryReport['state']>,
    last: GitWork,
    user: UserRepository,
    restored: AgentCommit[] = [],
  ): Promise<GitWork> {
    const amid = { base: stateOf(this.workspace).base, head: user.commit };
    const isUsable = ({ path }: GitEntry): boolean => pathFault(path) === undefined;
    const earlier = [...last.commits, ...restored];
    const fresh = report.commits.filter((commit) => typeof commit !== 'string');
    const theirs = new Set(user.index.map(contentKey));
    const withContent = await this.fetchContents(
      [
        ...fresh.flatMap(({ changes }) => changes),
        ...state.index.filter((entry) => !theirs.has(contentKey(entry))),
      ].filter(isUsable),
      [...last.index, ...earlier.flatMap(({ changes }) => changes)],
      user.format,
    );
    const commits = report.commits.flatMap((commit): AgentCommit[] => {
      if (typeof commit === 'string') return last.commits.filter(({ id }) => id === commit);
      // A commit that the agent has amended or rebased still holds what it took from the user's files at first.
      const madeAmid = earlier.findLast(({ author }) => author === commit.author)?.madeAmid ?? [];
      const isNews = restored.length === 0 && !madeAmid.some((each) => isDeepStrictEqual(each, amid));
      const changes = commit.changes.filter(isUsable).map(withContent);
      const message = this.workspace.redactor?.redact(commit.message) ?? commit.message;
      return [{ ...commit, message, changes, madeAmid: isNews ? [...madeAmid, amid] : madeAmid }];
    });

    const copied = Object.keys(user.refs).filter((name) => COPIED_REFS.some((kind) => name.startsWith(`${kind}/`)));
    const omitted = new Set(await this.omittedIds());
    const names = new Set([
      ...copied.filter((name) => !omitted.has(user.refs[name] ?? '')),
      ...Object.keys(state.refs),
    ]);
    // A symbolic ref whose target is missing is not listed, though nobody has deleted it.
    const differs = (name: string): boolean =>
      state.refs[name] !== user.refs[name] && !user.refs[name]?.startsWith('refs/');
    const refs = Object.fromEntries([...names].filter(differs).map((name) => [name, state.refs[name] ?? null]));
    const { head, commit, operation, stash } = state;
    const index = state.index
      .filter(isUsable)
      .map((entry) => (theirs.has(contentKey(entry)) ? entry : withContent(entry)));
    return {
      repositories: last.repositories,
      head,
      commit,
      refs,
      index,
      operation,
      stash,
      commits,
      strays: report.strays,
    };
  }

  private async omittedIds(): Promise<string[]> {
    const { blobs } = this.workspace;
    const logged = stateOf(this.workspace).gitMirror?.history;
    const histories =
      (await this.loaded?.histories)?.histories ??
      (logged && blobs.isWhole(logged) ? (JSON.parse(blobs.get(logged).toString()) as History[]) : []);
    return histories.find(({ folder }) => folder === '')?.omitted ?? [];
  }

  /** Fetches and stores the contents that `known` lacks. Returns the function that adds its content to an entry. */
  private async fetchContents(
    entries: GitEntry[],
    known: Change[],
    format: ObjectFormat,
  ): Promise<(entry: GitEntry) => Change> {
    const contents = new Map(known.flatMap((change) => (change.content ? [[contentKey(change), change.content]] : [])));
    const wanted = new Map<string, GitEntry[]>();
    for (const entry of entries)
      if (entry.mode !== NO_FILE && entry.mode !== SUBMODULE && !contents.has(contentKey(entry)))
        wanted.set(entry.id, [...(wanted.get(entry.id) ?? []), entry]);
    const { ignoreRules = '' } = stateOf(this.workspace);
    const rules = { format, ignoreRules, hidden: withheldPaths(this.workspace) };
    let received = 0;
    for await (const batch of this.git.readBlobs([...wanted.keys()])) {
      received += batch.reduce((sum, { bytes }) => sum + bytes.length, 0);
      if (received > MAX_COMMITTED_BYTES)
        throw new GuestError('TOO_LARGE', `they hold more than ${formatBytes(MAX_COMMITTED_BYTES)}`);
      const blobs = batch.map((blob) => ({ ...blob, entries: wanted.get(blob.id) ?? [] }));
      for (const [key, content] of await this.workspace.worker.run('storeGitBlobs', rules, blobs))
        contents.set(key, content);
    }
    return (entry) => ({ ...entry, content: contents.get(contentKey(entry)) });
  }
}

interface LoadedHistories {
  histories: History[];
  /** Why a repository has none. */
  gaps: string[];
}

function noHistory(folder: string, cause: string): string {
  return `The sandbox has no git history${folder && ` for ${folder}`}, because ${cause}`;
}

async function* importStream(blobs: BlobStore, hashes: Iterable<string>): AsyncGenerator<Buffer> {
  for (const hash of hashes) {
    const bytes = await blobs.load(hash);
    yield Buffer.concat([Buffer.from(`blob\ndata ${bytes.length}\n`), bytes]);
  }
}
