import { posix } from 'node:path';
import { Problem } from '../../../base/problem';
import { isTestPath } from '../../features/checks/touched';
import { formatList } from '../../protocol/wording';
import { redactCredentials } from '../../workspace/secrets/detector';
import { secretsInMessage } from '../../workspace/secrets/find-secrets';
import { Redactor } from '../../workspace/secrets/redactor';
import { evidenceIn, isFixture, withholdingOf } from '../../workspace/secrets/secret-files';
import { bytesOf, openStores, storeVersion, type Stores, type Tree } from '../../workspace/trees/trees';
import { chosenCheck, draftCase, SAVED_CASES, type SavedSession } from './draft-case';
import { writeCase, type StoredFiles } from './write-case';

export interface SaveRequest {
  /** The case's own folder, which must not exist. The user has named or confirmed it. */
  folder: string;
  /** By default, the session's own. */
  check?: string;
  /** Files or folders of the session that belong to the check, besides its tests. */
  checkFiles?: string[];
  heldOut?: boolean;
}

export interface SavedCase {
  folder: string;
  check: string;
  checkFiles: string[];
  warnings: string[];
}

/** Exports a session as a case. All of it comes from the store, so what never entered the sandbox stays out. */
export async function saveCase(home: string, session: SavedSession, request: SaveRequest): Promise<SavedCase> {
  const draft = draftCase(session);
  const { task, start, end, warnings } = draft;
  const check = chosenCheck(draft, request.check);
  const stores = openStores(home);
  const { trees } = stores;
  const redacted = new Set<string>();
  const final = filesOf(stores, end, redacted);
  const named = new Set((request.checkFiles ?? []).flatMap((path) => pathsAt(final, path)));
  // Unchanged tests go there too, or an agent could pass by weakening them.
  const belongsToCheck = (path: string): boolean => named.has(path) || isTestPath(path);
  const isChanged = new Set(trees.diff(start, end).map(({ path }) => path));
  const overlays = final.filter(([path]) => belongsToCheck(path) || isChanged.has(path));
  const links = overlays.filter(([path, { kind }]) => kind === 'link' && isChanged.has(path)).map(([path]) => path);
  const plain = overlays.filter(([, { kind }]) => kind !== 'link');
  const hidden = plain.filter(([path]) => belongsToCheck(path));
  const solution = plain.filter(([path]) => !belongsToCheck(path));
  const starting = filesOf(stores, start, redacted);
  const deleted = starting.map(([path]) => path).filter((path) => !trees.get(end, path));
  if (links.length > 0) warnings.push(`Links that the session made or changed were left out: ${formatList(links)}.`);
  if (redacted.size > 0) warnings.push(`A marker stands for each credential in: ${formatList([...redacted])}.`);
  if (solution.length + deleted.length === 0)
    warnings.push('The session changed no file outside the check, so the case has no solution.');

  const description = {
    version: 1,
    task: new Redactor(secretsInMessage(task)).redact(task),
    check: redactCredentials(check),
    image: session.settings.image,
    heldOut: request.heldOut || undefined,
    solutionDeletes: deleted.length > 0 ? deleted : undefined,
  };
  const { folder } = request;
  await writeCase(stores.blobs, folder, { description, starting, hidden, solution });
  return { folder, check, checkFiles: hidden.map(([path]) => path), warnings };
}

/** Earlier cases stay out: each would hold all before it, and show their checks to the agent. */
function filesOf(stores: Stores, tree: Tree, redacted: Set<string>): StoredFiles {
  return stores.trees.filesAt(tree, '').flatMap(([path, entry]): StoredFiles => {
    if (!entry || path.startsWith(SAVED_CASES)) return [];
    const bytes = bytesOf(stores, entry);
    if (withholdingOf({ path, bytes, isTracked: true })) return [];
    if (isFixture(path) || !evidenceIn({ path, bytes, isTracked: false })) return [[path, entry]];
    // Tracked source enters the sandbox with its credentials, but a case is made to be passed on.
    const clean = Buffer.from(redactCredentials(bytes.toString('latin1')), 'latin1');
    if (!clean.equals(bytes)) redacted.add(path);
    return [[path, storeVersion(stores, entry.kind, clean)]];
  });
}

function pathsAt(files: StoredFiles, given: string): string[] {
  const wanted = posix.normalize(given).replace(/\/$/, '');
  const paths = files.map(([path]) => path).filter((path) => path === wanted || path.startsWith(`${wanted}/`));
  if (paths.length > 0) return paths;
  throw new Problem(
    'usage',
    `The session has no file ${given}.`,
    'Give a path from the project\'s root. For a file that you wrote since, run "belay sync" first.',
  );
}
