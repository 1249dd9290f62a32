import { existsSync, realpathSync, type Stats } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { MAX_FILES, MAX_TOTAL_BYTES, stampOf, type FileEntry, type Stamp } from '../../../base/files/entry';
import { IgnoreRules, parentFolder } from '../../../base/files/ignore-rules';
import { kindOf, namesIn, walkFolder, type SkippedPath } from '../../../base/files/walk';
import { Problem } from '../../../base/problem';
import type { Progress } from '../../protocol/events';
import { WITHHELD } from '../../protocol/review';
import { hasSecretName } from '../secrets/secret-files';
import { pathFault } from '../trees/paths';
import { findRepository, isRepositoryTop, type Repository } from './git';
import { outerSources, patternsIn } from './ignore-files';
import { isBehindSecret, secretsIn } from './secret-links';

const FILES_PER_REPORT = 100;

interface FolderListing {
  files: { path: string; kind: FileEntry['kind']; stamp: Stamp; isTracked: boolean }[];
  skipped: SkippedPath[];
  rules: IgnoreRules;
  totalBytes: number;
}

/** Finds the files that belong in the copy without reading any, so that a folder past the limits is refused quickly. */
export async function listProjectFiles(
  root: string,
  repository: Repository | undefined,
  storeHome: string,
  job: LongJob,
  /** Untracked files that are judged like tracked ones. */
  countAsTracked: ReadonlySet<string> = new Set(),
): Promise<FolderListing> {
  const rules = new IgnoreRules();
  const listing: FolderListing = { files: [], skipped: [], rules, totalBytes: 0 };
  const store = existsSync(storeHome) ? realpathSync.native(storeHome) : storeHome;
  const storeFolder = `${relative(root, store).split(sep).join('/')}/`;
  const secrets: Stamp[] = [];
  const add = (path: string, stats: Stats, isTracked: boolean): void => {
    if (listing.files.length % FILES_PER_REPORT === 0) {
      job.checkCancelled();
      job.progress({ label: 'Listing the project', done: listing.files.length });
    }
    const reason = pathFault(path) ?? (hasSecretName(path, isTracked) ? WITHHELD : undefined);
    if (reason) return void listing.skipped.push({ path, reason });
    listing.totalBytes += stats.size;
    if (listing.files.push({ path, kind: kindOf(stats), stamp: stampOf(stats), isTracked }) > MAX_FILES)
      throw tooLarge(root, `${MAX_FILES.toLocaleString('en')} files`);
    if (listing.totalBytes > MAX_TOTAL_BYTES) throw tooLarge(root, `${MAX_TOTAL_BYTES / 1024 ** 3} GiB of files`);
  };
  const skip = (skipped: SkippedPath): void => void listing.skipped.push(skipped);

  const starts = [''];
  for (const start of starts) {
    const own = start === '' ? repository : await findRepository(join(root, start));
    if (start !== '') rules.addRepository(start);
    const tracked = ((await own?.trackedFiles()) ?? []).map((path) => start + path);
    const fold = (path: string): string => (own?.ignoreCase ? path.toLowerCase() : path);
    const index = new Set(tracked.map(fold));
    const isTracked = (path: string): boolean => own?.tracksAll || index.has(fold(path)) || countAsTracked.has(path);
    const casing = own?.ignoreCase ? { ignoreCase: true as const } : {};
    const outer = own && outerSources(join(root, start), own);
    for (const source of outer?.sources ?? []) rules.addSource({ ...source, ...casing, folder: start });
    const askingGit = outer?.ignoresWholeFolder ? undefined : own?.ignoredPaths();
    const first = { file: listing.files.length, skip: listing.skipped.length };
    walkFolder(root, start, rules, {
      file: (path, stats) => add(path, stats, isTracked(path)),
      skip,
      enter: (folder, names) => {
        job.checkCancelled();
        if (folder === storeFolder) {
          skip({ path: folder, reason: "Belay's own store" });
          // Nothing of the agent's may be delivered there either.
          rules.addSource({ folder, patterns: '*' });
          return false;
        }
        const isNested = folder !== start && names.includes('.git') && isRepositoryTop(join(root, folder));
        // Where the outer repository tracks files of a nested one, git goes on with the outer rules.
        if (isNested && !tracked.some((path) => path.startsWith(folder))) {
          starts.push(folder);
          return false;
        }
        secrets.push(...secretsIn(root, folder, names, isTracked));
        const patterns = names.includes('.gitignore') ? patternsIn(join(root, folder)) : '';
        if (patterns) rules.addSource({ folder, patterns, ...casing });
        return true;
      },
    });

    // Git decides what is ignored. Where `rules` disagree they are corrected, since the sandbox has only them to go by.
    const ignoredByGit = new Set((await askingGit)?.map((path) => start + path).filter((path) => !rules.ignores(path)));
    if (ignoredByGit.size > 0) {
      listing.files = listing.files.filter(({ path }, position) => {
        let at = path;
        while (at !== '' && !ignoredByGit.has(at)) at = parentFolder(at);
        if (at === '' || position < first.file) return true;
        rules.addIgnored(path);
        return false;
      });
    }

    // Tracked files and submodules count even where a pattern matches them. The first walk skipped those.
    const seen = new Set(
      [...listing.files.slice(first.file), ...listing.skipped.slice(first.skip)].map(({ path }) => path),
    );
    const missed = tracked
      .filter((path) => !seen.has(path) && !path.startsWith(storeFolder))
      .map((path) => (own?.ignoreCase ? spellingOnDisk(root, path) : path))
      .map((path) => (existsSync(join(root, path, '.git')) ? `${path}/` : path));
    const ignored = new Set(missed.filter((path) => rules.ignores(path)));
    if (ignored.size === 0) continue;
    ignored.forEach((path) => rules.addTracked(path));
    walkFolder(root, start, rules, {
      file: (path, stats) => void (ignored.has(path) && add(path, stats, true)),
      skip: (skipped) => void (ignored.has(skipped.path) && skip(skipped)),
      enter: (folder) => {
        if (ignored.has(folder)) starts.push(folder);
        return folder === start || (rules.holdsTracked(folder) && !ignored.has(folder));
      },
    });
  }
  listing.files = listing.files.filter(({ path, stamp }) => {
    if (!isBehindSecret(path, stamp, secrets)) return true;
    skip({ path, reason: WITHHELD });
    return false;
  });
  return listing;
}

/** Where git ignores case, the index may spell a file otherwise than its folder does. */
function spellingOnDisk(root: string, path: string): string {
  let spelled = '';
  for (const name of path.split('/')) {
    const names = namesIn(root, spelled, { skip: () => undefined }) ?? [];
    const twin = names.includes(name) ? name : names.find((other) => other.toLowerCase() === name.toLowerCase());
    spelled += `${twin ?? name}/`;
  }
  return spelled.slice(0, -1);
}

function tooLarge(root: string, limit: string): Problem {
  return new Problem(
    'folder_too_large',
    `${root} has more than ${limit} that no ignore rule covers, which is Belay's limit for a project.`,
    'Open a smaller folder, or add generated files and data to .gitignore.',
  );
}

export interface LongJob {
  /** Throws once the job has been cancelled. */
  checkCancelled(): void;
  progress(progress: Progress): void;
}
