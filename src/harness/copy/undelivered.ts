import { posix } from 'node:path';
import type { IgnoredFile, Sandbox, ScanResult } from '../../sandbox/sandbox';
import { argumentsOf } from '../protocol/call-subject';
import type { EventOf, SessionEvent } from '../protocol/events';
import type { Moved, Skipped } from '../protocol/review';
import { IGNORED, REPORTED_ONCE } from '../review/intake';
import type { PathChange, Tree } from '../review/trees';
import { placedFold, stateOf, type Workspace } from '../review/workspace';
import type { Pulled } from './transfer';

const MAX_UNDELIVERED = 200;
const MAX_HASHED_SIZES = 10_000;
/** Past this, the new files of one ignored folder, or with one extension, share a row. */
const MAX_NAMED_TOGETHER = 10;

const GENERATED_FOLDER =
  /(^|\/)(dist|_?build|out|output|target|bin|obj|coverage|htmlcov|te?mp|logs?|caches?|vendor|deps|_site|test-results|[^/]*(\.egg-info|-report)|\.[^/]+)\//i;
const GENERATED_FILE =
  /(\.(log|pid|tmp|swp|o|a|d|so|dll|dylib|exe|out|class|py[cod]|map|tsbuildinfo|prof|test)|cache|\.coverage|\.DS_Store)$/i;

const MOVE = /\bmv\s([^;&|\n]+)|^\*\*\* Update File:(.+\n)\*\*\* Move to:(.+)/gm;
const WORD = /"([^"]*)"|'([^']*)'|([^\s"'`;&|<>()=]+)/g;

/** Tracks the agent's work that stays in one sandbox: files that are ignored, withheld or skipped. */
export class UndeliveredFiles {
  /** The ignored files at the last scan. Absent until the first. */
  private seen: Set<string> | undefined;
  private readonly refusedHashes = new Map<string, string>();

  /** After a scan that started from `before`: the whole list, and the deletions that were moves to such a place. */
  async update(
    sandbox: Sandbox,
    workspace: Workspace,
    before: Tree,
    { mirror, refused, scan }: Pulled & { scan: ScanResult },
  ): Promise<{ undelivered: Skipped[]; moved: Moved[] }> {
    const { log, worker } = workspace;
    const { undelivered: known, unscannedCall, afterSetup } = stateOf(workspace);
    const mayDelete = scan.complete || scan.changes.some(({ entry }) => !entry);
    const changes = mayDelete && mirror !== before ? await worker.run('diffTrees', before, mirror) : [];
    const sizes = new Set(changes.flatMap(({ before, after }) => (before && !after ? before.size : [])));
    const included = log.fold(placedFold);
    const listing = await sandbox.ignoredFiles([...sizes].slice(0, MAX_HASHED_SIZES));
    const ignored = listing.filter(({ path }) => !included.has(path));

    // What setup made, or an earlier guest left, is not the work of a step.
    const isStepsWork = unscannedCall !== undefined || (this.seen !== undefined && !afterSetup);
    const created = isStepsWork ? ignored.filter(({ path }) => !this.seen?.has(path)) : [];
    const earlier = [...(this.seen ?? [])];
    const present = ignored.map(({ path }) => path);
    this.seen = new Set(present);

    const reported = new Map(scan.changes.map(({ path, entry }) => [path, entry]));
    const isGone = (row: Skipped): boolean =>
      !present.some((path) => covers(row, path)) && earlier.some((path) => covers(row, path));
    const remembered = known.filter((row) =>
      row.reason.startsWith(IGNORED)
        ? !reported.has(row.path) && !isGone(row)
        : !reported.has(row.path) && REPORTED_ONCE.has(row.reason),
    );
    const command = unscannedCall ? callText(log.branch, unscannedCall) : '';
    const rows = new Map<string, Skipped>();
    for (const row of [...refused, ...scan.skipped, ...ignoredRows(created, command), ...remembered])
      if (!rows.has(row.path) && rows.size < MAX_UNDELIVERED) rows.set(row.path, row);
    const undelivered = [...rows.values()];

    for (const { path } of refused) this.refusedHashes.set(path, reported.get(path)?.hash ?? '');
    if (sizes.size === 0) return { undelivered, moved: [] };
    const strays = [
      ...undelivered.map(({ path }) => ({ path, hash: this.refusedHashes.get(path) })),
      ...ignored.filter(({ path }) => undelivered.some((row) => covers(row, path))),
      ...created.filter(({ hash }) => hash !== undefined),
    ];
    return { undelivered, moved: findMoved(changes, strays, command) };
  }
}

/** The command or the patch of a tool call. */
function callText(branch: readonly SessionEvent[], { step, callId }: { step: number; callId: string }): string {
  const reply = branch.findLast((event): event is EventOf<'reply'> => event.type === 'reply' && event.step === step);
  const call = reply?.content.find((block) => block.type === 'tool_call' && block.id === callId);
  const { command, input } = call?.type === 'tool_call' ? argumentsOf(call) : {};
  return [command, input].find((text) => typeof text === 'string') ?? '';
}

/**
 * The rows for ignored files that a step created. Those in the usual places of build output, or with its usual
 * extensions, count only if the command names them.
 */
function ignoredRows(created: IgnoredFile[], command: string): Skipped[] {
  const named = new Set(wordsOf(command).map((word) => posix.basename(word)));
  const groups = new Map<string, string[]>();
  for (const { path, root } of created) {
    const isNamed = named.has(posix.basename(path));
    if (!isNamed && (GENERATED_FOLDER.test(root) || GENERATED_FILE.test(path))) continue;
    const group = isNamed ? path : root === path ? `*${posix.extname(path)}` : root;
    if (!groups.has(group)) groups.set(group, []);
    groups.get(group)?.push(path);
  }
  return [...groups].flatMap(([group, paths]) =>
    paths.length <= MAX_NAMED_TOGETHER
      ? paths.map((path) => ({ path, reason: IGNORED }))
      : [{ path: group, reason: `${IGNORED} (${paths.length} new files, such as ${paths[0]})` }],
  );
}

/** Whether a row of `ignoredRows` stands for this file. */
function covers({ path: row }: Skipped, path: string): boolean {
  if (row.startsWith('*')) return posix.extname(path) === row.slice(1);
  return row.endsWith('/') ? path.startsWith(row) : path === row;
}

/**
 * Finds the deleted files whose content now lies where it is not delivered. `strays` are such places. The same content
 * or name shows a move; for a place that is not listed, such as /tmp or node_modules, the command does.
 */
function findMoved(changes: PathChange[], strays: { path: string; hash?: string }[], command: string): Moved[] {
  const byHash = new Map(strays.map(({ path, hash }) => [hash, path]));
  const byName = new Map(
    strays.flatMap(({ path }): [string, string][] => [
      [posix.parse(path).name, path],
      [posix.basename(path), path],
    ]),
  );
  const delivered = new Set(changes.flatMap(({ path, after }) => (after ? path.split('/') : [])));
  const moves = [...command.matchAll(MOVE)].flatMap((match) => {
    const sources = wordsOf(
      match
        .slice(1)
        .join(' ')
        .replace(/\d?>.*/, ''),
    ).filter((word) => !word.startsWith('-'));
    const to = sources.pop();
    return to === undefined || delivered.has(posix.basename(to)) ? [] : [{ sources, to }];
  });
  return changes.flatMap(({ path, before, after }) => {
    if (after || !before) return [];
    const name = posix.basename(path);
    const isSource = (word: string): boolean => `/${path}/`.includes(posix.join('/', word.replace(/\*$/, ''), '/'));
    const to =
      (before.size > 0 ? byHash.get(before.hash) : undefined) ??
      byName.get(name) ??
      (delivered.has(name) ? undefined : moves.find(({ sources }) => sources.some(isSource))?.to);
    return to === undefined ? [] : [{ from: path, to }];
  });
}

function wordsOf(command: string): string[] {
  return Array.from(command.matchAll(WORD), ([, double, single, bare]) => double ?? single ?? bare ?? '');
}
