import { lstatSync, readFileSync, type Stats } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { sniffEncoding } from '../../../files/encoding';
import { MAX_FILES, MAX_TOTAL_BYTES } from '../../../files/entry';
import { IgnoreRules, type IgnoreSpec } from '../../../files/ignore-rules';
import { walkFolder, type SkippedPath } from '../../../files/walk';
import { Problem } from '../../../problem';
import { pathFault } from '../paths';
import { hasSecretName, WITHHELD } from '../secrets';
import { findRepository, type Repository } from './git';

export interface FolderListing {
  files: { path: string; stats: Stats }[];
  skipped: SkippedPath[];
  rules: IgnoreSpec;
  totalBytes: number;
}

/** Finds the files that belong in the copy without reading any, so that a folder past the limits is refused quickly. */
export async function listFolder(
  root: string,
  repository: Repository | undefined,
  { storeHome, checkCancelled }: { storeHome: string; checkCancelled(): void },
): Promise<FolderListing> {
  const rules = new IgnoreRules();
  const listing: FolderListing = { files: [], skipped: [], rules: rules.spec, totalBytes: 0 };
  const storeFolder = `${relative(root, storeHome).split(sep).join('/')}/`;
  const addIgnoreFile = (folder: string, file: string, above?: string): void => {
    const patterns = readIgnoreFile(file);
    if (patterns) rules.addSource({ folder, above, patterns });
  };
  const add = (path: string, stats: Stats): void => {
    const reason = pathFault(path) ?? (hasSecretName(path) ? WITHHELD : undefined);
    if (reason) return void listing.skipped.push({ path, reason });
    listing.totalBytes += stats.size;
    if (listing.files.push({ path, stats }) > MAX_FILES)
      throw tooLarge(root, `${MAX_FILES.toLocaleString('en')} files`);
    if (listing.totalBytes > MAX_TOTAL_BYTES) throw tooLarge(root, `${MAX_TOTAL_BYTES / 1024 ** 3} GiB of files`);
  };
  const walk = (start: string, onRepository?: (folder: string) => void): void => {
    walkFolder(root, start, rules, {
      file: add,
      skip: (skipped) => listing.skipped.push(skipped),
      enter: (folder, names) => {
        checkCancelled();
        if (folder === storeFolder) listing.skipped.push({ path: folder, reason: "Belay's own store" });
        else if (folder !== start && names.includes('.git')) onRepository?.(folder);
        else if (names.includes('.gitignore')) addIgnoreFile(folder, join(root, folder, '.gitignore'));
        return folder !== storeFolder && (folder === start || !names.includes('.git'));
      },
    });
  };

  const starts = [''];
  for (const start of starts) {
    const own = start === '' ? repository : await findRepository(join(root, start));
    if (start !== '') rules.addRepository(start);
    for (const { file, above } of own ? outerIgnoreFiles(join(root, start), own) : [])
      addIgnoreFile(start, file, above);
    const first = { file: listing.files.length, skip: listing.skipped.length };
    walk(start, (folder) => starts.push(folder));

    // Tracked files count even where a pattern matches them. The walk has passed them by, so they are added here.
    const seen = new Set(
      [...listing.files.slice(first.file), ...listing.skipped.slice(first.skip)].map(({ path }) => path),
    );
    const missed = ((await own?.trackedFiles()) ?? []).map((path) => start + path).filter((path) => !seen.has(path));
    const ignored = new Set(missed.filter((path) => rules.ignores(path)));
    if (ignored.size === 0) continue;
    ignored.forEach((path) => rules.addTracked(path));
    walkFolder(root, start, rules, {
      file: (path, stats) => void (ignored.has(path) && add(path, stats)),
      skip: (skipped) => void (ignored.has(skipped.path) && listing.skipped.push(skipped)),
      enter: (folder) => folder === start || rules.holdsTracked(folder),
    });
  }
  return listing;
}

/** The ignore files that govern a folder from outside it, the weakest first. */
function outerIgnoreFiles(folder: string, { prefix, excludeFiles }: Repository): { file: string; above: string }[] {
  const names = prefix.split('/').slice(0, -1);
  const parents = names.map((_, depth) => ({
    file: join(folder, '../'.repeat(names.length - depth), '.gitignore'),
    above: `${names.slice(depth).join('/')}/`,
  }));
  return [...excludeFiles.map((file) => ({ file, above: prefix })), ...parents];
}

/** Git reads only UTF-8 here, but whoever saved the file as UTF-16 meant its patterns all the same. */
function readIgnoreFile(file: string): string | undefined {
  try {
    if (lstatSync(file).isFIFO()) return undefined;
    const bytes = readFileSync(file);
    const encoding = sniffEncoding(bytes);
    return new TextDecoder(encoding.startsWith('utf-16') ? encoding : 'utf-8').decode(bytes);
  } catch {
    return undefined;
  }
}

function tooLarge(root: string, limit: string): Problem {
  return new Problem(
    'folder_too_large',
    `${root} has more than ${limit} that no ignore rule covers, which is Belay's limit for a project.`,
    'Open a smaller folder, or add generated files and data to .gitignore.',
  );
}
