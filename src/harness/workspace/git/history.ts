import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { version } from '../../../../package.json';
import { hashBytes, MAX_FILE_BYTES } from '../../../base/files/entry';
import { removeFolder, replaceFile } from '../../../base/files/write-file';
import { describeObjects, NO_FILE, objectId, SUBMODULE } from '../../../base/git/objects';
import { asInput, GitError, orElse, splitOutput, type Git } from '../../../base/git/run';
import { tipsOf } from '../../../base/git/state';
import { Problem } from '../../../base/problem';
import { formatBytes, formatList, pluralize } from '../../protocol/wording';
import { makeScratchFolder, storePaths } from '../../store/home';
import { findRepository, readOnlyGit, type Repository } from '../live/git';
import { isAtOrUnder, whileNotCancelled, type LongJob } from '../live/list-folder';
import type { UserRepository } from '../live/repositories';
import { providerKeys } from '../secrets/secret-files';
import { bytesOf, type Stores, type Tree } from '../trees/trees';
import { findMoves, isGenerated, readHiddenFiles, type Moves } from './history-moves';
import { EMPTY_SCAN, findWithheld, pathsHolding, scanHistory, type Hidden, type HistoryScan } from './history-scan';

/** A repository's objects as the sandbox gets them, and what it must know in order to use them. */
export interface History {
  folder: string;
  /** Changes when objects that were sent earlier must no longer be in a sandbox. */
  generation: string;
  packs: Pack[];
  /** The blobs that the packs leave out, because they are secrets, or because the user's repository has none to give. */
  withheld: string[];
  missing: string[];
  shallow: string[];
  /** The objects of the refs that the sandbox does not get. */
  omitted: string[];
  /** The tracked files that the user's git passes through a filter, such as LFS, which the sandbox does not have. */
  filtered: string[];
  /** The settings without which git would take the user's files for changed. */
  config: [key: string, value: string][];
  /** What is missing, in sentences for both the user and the model. */
  gaps: string[];
}

/** The blobs that hold a pack and its index. */
interface Pack {
  pack: string;
  index: string;
}

export interface HistoryRequest {
  root: string;
  repository: UserRepository;
  base: Tree;
  /** The files that the copy withholds, relative to the project. */
  withheld: string[];
  /** More commits to include, on which the agent's own commits rest. */
  extraTips: string[];
}

/** What is kept of a repository between sessions. Losing it costs time, and the moves that edits have since blurred. */
interface Cache {
  /** Stands for all that, once changed, makes the rest useless. */
  basis: string;
  generation: string;
  scan: HistoryScan;
  withheld: string[];
  /** Each pack holds what its tips reach and the earlier packs' tips do not, apart from the blobs in `leftOut`. */
  layers: (Pack & { tips: string[]; leftOut: string[] })[];
  moves: Moves;
}

const CACHE_FORMAT = 2;
const MAX_LAYERS = 20;
const TRUNKS = ['refs/remotes/origin/main', 'refs/remotes/origin/master', 'refs/heads/main', 'refs/heads/master'];

/** Has the user's git pack a repository's history into the store, leaving out secrets. It packs only what is new. */
export async function packHistory(context: Stores & LongJob, request: HistoryRequest): Promise<History> {
  const { root, repository } = request;
  const cacheFile = storePaths.history(context.home, root, repository.folder);
  const scratch = makeScratchFolder(context.home);
  try {
    return await whileNotCancelled(context, async (signal) => {
      const folder = join(root, repository.folder);
      const found = await findRepository(folder);
      if (found?.prefix !== '') throw new GitError('the repository is gone');
      const packer = new HistoryPacker(context, request, found, readOnlyGit(folder, { signal }), scratch);
      const { history, cache } = await packer.pack(readCache(cacheFile));
      replaceFile(cacheFile, JSON.stringify(cache));
      return history;
    });
  } catch (error) {
    throw error instanceof GitError ? new Problem('git_failed', error.message, 'See what "git fsck" says.') : error;
  } finally {
    removeFolder(scratch);
  }
}

class HistoryPacker {
  /**
   * Git on an empty repository that borrows the user's objects. There it can write a pack, and can find an object missing
   * without trying to download it.
   */
  private readonly objects: Git;

  constructor(
    private readonly stores: Stores,
    private readonly request: HistoryRequest,
    private readonly found: Repository,
    private readonly git: Git,
    private readonly scratch: string,
  ) {
    const { format } = request.repository;
    for (const folder of ['refs', 'objects/info', 'objects/pack'])
      mkdirSync(join(scratch, folder), { recursive: true });
    writeFileSync(join(scratch, 'objects/info/alternates'), `${join(found.commonFolder, 'objects')}\n`);
    writeFileSync(join(scratch, 'HEAD'), 'ref: refs/heads/main\n');
    const extensions = format === 'sha1' ? '' : `repositoryformatversion = 1\n[extensions]\nobjectformat = ${format}\n`;
    writeFileSync(
      join(scratch, 'config'),
      `[pack]\npackSizeLimit = 0\ncompression = 1\n[core]\nbare = true\n${extensions}`,
    );
    this.objects = git.with({ GIT_DIR: scratch });
  }

  async pack(stored: Cache | undefined): Promise<{ history: History; cache: Cache }> {
    const { repository, extraTips } = this.request;
    const { folder, shallow, index: staged } = repository;
    const [settings, hidden, filtered] = await Promise.all([readSettings(this.git), this.hidden(), this.filtered()]);
    const named = [...new Set([...tipsOf(repository), ...extraTips])];
    const peeled = await describeObjects(
      this.objects,
      named.map((id) => `${id}^{commit}`),
    );
    const tips = named.filter((_, index) => peeled[index]);
    const mustKeep = new Set([...tipsOf({ ...repository, refs: {} }), ...extraTips]);

    const basis = hashBytes(JSON.stringify([version, CACHE_FORMAT, providerKeys().sort(), shallow, repository.format]));
    const earlier = stored?.basis === basis && !(await this.hasDownloaded(stored.scan)) ? stored : undefined;
    const source = {
      folder,
      tips,
      staged,
      needed: tips.filter((id) => mustKeep.has(id)),
      isPartial: settings.isPartial,
    };
    const { scan, isFresh } = await scanHistory(
      { ...source, gitCutAt: (at) => this.gitCutAt(at) },
      earlier?.scan ?? EMPTY_SCAN,
    );
    const moves = await findMoves(this.objects, scan, hidden, stored?.moves);
    const withheld = findWithheld(
      scan,
      hidden,
      moves.pairs.map(([from]) => from),
    );
    const kept = earlier && !isFresh && packsStillFit(earlier, withheld) ? earlier : undefined;

    const git = this.gitCutAt(scan.cut?.boundary ?? []);
    const leftOut = new Set([...withheld, ...scan.missing]);
    const layers = await this.layers(git, scan.tips, kept?.layers ?? [], leftOut);
    const stagedBlobs = staged.flatMap(({ mode, id }) =>
      mode === NO_FILE || mode === SUBMODULE || leftOut.has(id) ? [] : id,
    );
    const packs = [...layers.map(({ pack, index }) => ({ pack, index })), ...(await this.writePack(stagedBlobs))];
    const generation = kept?.generation ?? randomUUID();
    const included = new Set(scan.tips);
    // The scan also remembers what only a deleted branch had.
    const reached = new Set([...layers.flatMap((layer) => layer.leftOut), ...staged.map(({ id }) => id)]);
    const holders = (ids: string[]): string[] => pathsHolding(scan, new Set(ids.filter((id) => reached.has(id))));
    const isTooLarge = new Set(scan.tooLarge);
    const files = {
      withheld: holders(withheld),
      tooLarge: holders(scan.tooLarge),
      lacking: holders(scan.missing.filter((id) => !isTooLarge.has(id))),
      filtered,
    };
    const history = {
      folder,
      generation,
      packs,
      withheld,
      missing: scan.missing,
      shallow: [...shallow, ...(scan.cut?.boundary ?? [])],
      omitted: named.filter((id) => !included.has(id)),
      filtered,
      config: settings.config,
      gaps: gapsOf(folder, scan, files, settings.isPartial),
    };
    return { history, cache: { basis, generation, scan, withheld, layers, moves } };
  }

  /**
   * The packs that together hold the tips' history. An earlier pack is used only while a ref still reaches all of it,
   * since the user may have amended a commit to be rid of something. The trunk seldom loses a commit, so it comes first.
   */
  private async layers(
    git: Git,
    tips: string[],
    earlier: Cache['layers'],
    leftOut: Set<string>,
  ): Promise<Cache['layers']> {
    const range = (wanted: string[], had: string[]): string => asInput([...wanted, ...had.map((id) => `^${id}`)]);
    const isReached = async (own: string[]): Promise<boolean> =>
      own.every((id) => tips.includes(id)) ||
      (await git.text(['rev-list', '--max-count=1', '--stdin'], range(own, tips)).catch(orElse('gone'))) === '';
    const layers: Cache['layers'] = [];
    for (const layer of earlier.slice(0, earlier.length < MAX_LAYERS ? undefined : 1)) {
      const isStored = [layer.pack, layer.index].every((hash) => existsSync(storePaths.blob(this.stores.home, hash)));
      if (!isStored || !(await isReached(layer.tips))) break;
      layers.push(layer);
    }

    const { refs, commit } = this.request.repository;
    const trunk = [refs['refs/remotes/origin/HEAD'] ?? '', ...TRUNKS].map((name) => refs[name]).find(Boolean) ?? commit;
    for (const group of [tips.filter((id) => id === trunk), tips]) {
      const had = new Set(layers.flatMap((layer) => layer.tips));
      const wanted = group.filter((id) => !had.has(id));
      if (wanted.length === 0) continue;
      const listing = await git.text(['rev-list', '--objects', '--missing=print', '--stdin'], range(wanted, [...had]));
      const objects: string[] = [];
      const layer: Omit<Cache['layers'][number], keyof Pack> = { tips: wanted, leftOut: [] };
      for (const line of splitOutput(listing)) {
        const id = line.split(' ', 1)[0] ?? '';
        if (id.startsWith('?')) layer.leftOut.push(id.slice(1));
        else if (leftOut.has(id)) layer.leftOut.push(id);
        else objects.push(line);
      }
      for (const pack of await this.writePack(objects)) layers.push({ ...pack, ...layer });
    }
    return layers;
  }

  private async writePack(objects: string[]): Promise<Pack[]> {
    if (objects.length === 0) return [];
    const prefix = join(this.scratch, 'new');
    // Without a window git still reuses the deltas that it has, and spends no time looking for more.
    const args = ['pack-objects', '--quiet', '--window=0', '--delta-base-offset', prefix];
    const name = (await this.objects.text(args, asInput(objects))).trim();
    const { blobs } = this.stores;
    return [
      { pack: await blobs.putFile(`${prefix}-${name}.pack`), index: await blobs.putFile(`${prefix}-${name}.idx`) },
    ];
  }

  /** The cut holds until the next call. */
  private gitCutAt(boundary: string[]): Git {
    writeFileSync(join(this.scratch, 'shallow'), asInput([...this.request.repository.shallow, ...boundary]));
    return this.objects;
  }

  /** Whether a partial clone now has a version that it lacked, which no earlier pack holds and no scan has judged. */
  private async hasDownloaded({ missing }: HistoryScan): Promise<boolean> {
    return (await describeObjects(this.objects, missing)).some(
      (info) => info !== undefined && info.size <= MAX_FILE_BYTES,
    );
  }

  /** An ignored file counts as hidden too, since ignoring is how users keep out a secret that Belay does not recognize. */
  private async hidden(): Promise<Hidden> {
    const { root, base, withheld, repository } = this.request;
    const { folder, format } = repository;
    const own = withheld.flatMap((path) => (path.startsWith(folder) ? path.slice(folder.length) : []));
    const ignored = (await this.found.ignoredPaths()).filter((path) => !isGenerated(path));
    const paths = new Set([...own, ...ignored]);
    const blobId = (bytes: Buffer): string => objectId(format, 'blob', bytes);
    const emptyId = blobId(Buffer.alloc(0));
    return {
      folder,
      emptyId,
      isHidden: (path) => paths.size > 0 && isAtOrUnder(path, paths),
      files: readHiddenFiles(join(root, folder), format, own, ignored),
      isInCopy: (path) => Boolean(this.stores.trees.get(base, folder + path)),
      idInCopy: (path) => {
        const entry = this.stores.trees.get(base, folder + path);
        return entry ? blobId(bytesOf(this.stores, entry)) : undefined;
      },
    };
  }

  private async filtered(): Promise<string[]> {
    const unfiltered = [':(exclude,attr:!filter)', ':(exclude,attr:-filter)'];
    return splitOutput(await this.git.text(['ls-files', '-z', '--', '.', ...unfiltered]), '\0');
  }
}

/** Whether the earlier packs leave out just the right blobs. One that was not in the history then makes no difference. */
function packsStillFit({ scan, withheld }: Cache, wanted: string[]): boolean {
  const [before, now] = [new Set(withheld), new Set(wanted)];
  return scan.versions.every(([, ids]) => ids.every((id) => before.has(id) === now.has(id)));
}

async function readSettings(git: Git): Promise<{ config: History['config']; isPartial: boolean }> {
  const pattern = String.raw`^(core\.autocrlf|remote\..*\.promisor|extensions\.partialclone)$`;
  const rows = splitOutput(await git.text(['config', '-z', '--get-regexp', pattern]).catch(orElse('')), '\0');
  const pairs = rows.map((row): [string, string] => {
    const [key = '', value = 'true'] = row.split('\n');
    return [key, value];
  });
  return {
    // The sandbox is a Linux checkout. With `input`, its git stores what the user's would, and checks out LF.
    config: pairs
      .filter(([key]) => key.startsWith('core.'))
      .map(([key, value]) => [key, /^(false|no|off|0|)$/i.test(value) ? 'false' : 'input']),
    isPartial: pairs.some(([key]) => !key.startsWith('core.')),
  };
}

function gapsOf(
  folder: string,
  scan: HistoryScan,
  { withheld, tooLarge, lacking, filtered }: Record<'withheld' | 'tooLarge' | 'lacking' | 'filtered', string[]>,
  isPartial: boolean,
): string[] {
  const history = `The sandbox's git history${folder && ` of ${folder}`}`;
  const names = (paths: string[]): string =>
    formatList(
      paths.map((path) => folder + path),
      paths.length,
      10,
    );
  const effect = 'so blame and diffs may be wrong for';
  return [
    scan.cut &&
      `${history} is shallow, because the whole is too large: it has the newest ${pluralize(scan.commits, 'commit')}.`,
    withheld.length > 0 &&
      `${history} has placeholders for versions of these files, which may hold secrets: ${names(withheld)}.`,
    isPartial && `${history} lacks the versions of files that this partial clone has not downloaded, ${effect} those.`,
    !isPartial &&
      lacking.length > 0 &&
      `${history} lacks versions of these files that the project's repository lacks too (see "git fsck" there), ${effect} them: ${names(lacking)}.`,
    tooLarge.length > 0 &&
      `${history} lacks the versions over ${formatBytes(MAX_FILE_BYTES)} of these files, ${effect} them: ${names(tooLarge)}.`,
    filtered.length > 0 &&
      `${history} has these files as a filter such as LFS stores them, and git there does not see changes to them: ${names(filtered)}.`,
  ].filter((gap) => typeof gap === 'string');
}

function readCache(file: string): Cache | undefined {
  try {
    return JSON.parse(readFileSync(file, 'utf8')) as Cache;
  } catch {
    return undefined;
  }
}
