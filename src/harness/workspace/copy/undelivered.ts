import { posix } from 'node:path';
import type { IgnoredFile, Sandbox, ScanResult } from '../../../sandbox/sandbox';
import type { EventOf, SessionEvent } from '../../protocol/events';
import type { Moved, Skipped } from '../../protocol/review';
import { argumentsOf } from '../../protocol/tools';
import { IGNORED, REPORTED_ONCE } from '../scan/intake';
import { wordsOf } from '../scan/moves';
import { includedFilesFold } from '../state/folds';
import { stateOf, type Workspace } from '../state/workspace';
import type { Tree } from '../trees/trees';
import type { Pulled } from './transfer';

const MAX_UNDELIVERED = 200;
const MAX_HASHED_SIZES = 10_000;
const MAX_EARLIER_CALLS = 200;
/** If more new files than this share an ignored folder or an extension, they are listed as one row. */
const MAX_NAMED_TOGETHER = 10;

const GENERATED_FOLDER =
  /(^|\/)(dist|_?build|out|output|target|bin|obj|coverage|htmlcov|te?mp|logs?|caches?|vendor|deps|_site|test-results|[^/]*(\.egg-info|-report)|\.[^/]+)\//i;
const GENERATED_FILE =
  /(\.(log|pid|tmp|swp|o|a|d|so|dll|dylib|exe|out|class|py[cod]|map|tsbuildinfo|prof|test)|cache|\.coverage|\.DS_Store)$/i;

/** Tracks the agent's work that stays in one sandbox: files that are ignored, withheld or skipped. */
export class UndeliveredFiles {
  /** The ignored files that the last scan found. Unset before the first scan. */
  private seen: Set<string> | undefined;
  /**
   * Ignored files that the agent created in typical build folders. A later change may show that one is really source.
   */
  private output: IgnoredFile[] = [];
  private readonly refusedHashes = new Map<string, string>();

  /**
   * Call after each scan. Returns all undelivered files, and the deletions that were really moves to an undelivered
   * place.
   */
  async update(
    sandbox: Sandbox,
    workspace: Workspace,
    before: Tree,
    { mirror, refused, scan }: Pulled & { scan: ScanResult },
  ): Promise<{ undelivered: Skipped[]; moved: Moved[] }> {
    const { log, worker } = workspace;
    const { base, undelivered: known, unscannedCall, afterSetup } = stateOf(workspace);
    const mayDelete = scan.complete || scan.changes.some(({ entry }) => !entry);
    const changes = mayDelete && mirror !== before ? await worker.run('diffTrees', before, mirror) : [];
    const sizes = new Set(changes.flatMap(({ before, after }) => (before && !after ? before.size : [])));
    const included = log.fold(includedFilesFold);
    const listing = await sandbox.ignoredFiles([...sizes].slice(0, MAX_HASHED_SIZES));
    const ignored = listing.filter(({ path }) => !included.has(path));

    // Files that setup created, or that an earlier guest left, are not reported as the agent's work.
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
    const named = new Set(wordsOf(command).map((word) => posix.basename(word)));
    const isNamed = ({ path }: IgnoredFile): boolean => named.has(posix.basename(path));
    const unnamed = created.filter((file) => !isNamed(file) && !GENERATED_FILE.test(file.path));
    const newOutput = unnamed.filter(({ root }) => GENERATED_FOLDER.test(root));
    const listed = [
      ...created.filter(isNamed),
      ...unnamed.filter(({ root }) => !GENERATED_FOLDER.test(root)),
      ...(await this.takeSource(workspace, newOutput, newOutput.length > 0 ? base : before, mirror)),
    ];
    const rows = new Map<string, Skipped>();
    for (const row of [...refused, ...scan.skipped, ...ignoredRows(listed, named), ...remembered])
      if (!rows.has(row.path) && rows.size < MAX_UNDELIVERED) rows.set(row.path, row);
    const undelivered = [...rows.values()];

    for (const { path } of refused) this.refusedHashes.set(path, reported.get(path)?.hash ?? '');
    if (sizes.size === 0) return { undelivered, moved: [] };
    const strays = [
      ...undelivered.map(({ path }) => ({ path, hash: this.refusedHashes.get(path) })),
      ...ignored.filter(({ path }) => undelivered.some((row) => covers(row, path))),
      ...created.filter(({ hash }) => hash !== undefined),
    ];
    const evidence = { changes, tree: mirror, command, strays, ignored, created };
    const moved = await worker.run('findMoved', { ...evidence, earlier: earlierCommands(log.branch, unscannedCall) });
    return { undelivered, moved };
  }

  /**
   * Adds `added` to `this.output`. Then removes and returns the files there that look like source, judging by the
   * changes between the trees `from` and `to`.
   */
  private async takeSource({ worker }: Workspace, added: IgnoredFile[], from: Tree, to: Tree): Promise<IgnoredFile[]> {
    const output = [...this.output.filter(({ path }) => this.seen?.has(path)), ...added];
    const hasNews = added.length > 0 || (output.length > 0 && from !== to);
    const source = new Set(hasNews ? await worker.run('findLikelySource', output, from, to) : []);
    this.output = output.filter(({ path }) => !source.has(path));
    return output.filter(({ path }) => source.has(path));
  }
}

/** The command or the patch of a tool call. */
function callText(branch: readonly SessionEvent[], { step, callId }: { step: number; callId: string }): string {
  const reply = branch.findLast((event): event is EventOf<'reply'> => event.type === 'reply' && event.step === step);
  const call = reply?.content.find((block) => block.type === 'tool_call' && block.id === callId);
  const { command, input } = call?.type === 'tool_call' ? argumentsOf(call) : {};
  return [command, input].find((text) => typeof text === 'string') ?? '';
}

/** The shell commands of the calls before `current`, newest first. */
function earlierCommands(branch: readonly SessionEvent[], current?: { step: number; callId: string }): string[] {
  const calls = branch.flatMap((event) =>
    event.type === 'reply'
      ? event.content.flatMap((call) => (call.type === 'tool_call' ? [{ step: event.step, call }] : []))
      : [],
  );
  const end = calls.findLastIndex(({ step, call }) => step === current?.step && call.id === current.callId);
  return calls
    .slice(0, end === -1 ? undefined : end)
    .slice(-MAX_EARLIER_CALLS)
    .map(({ call }) => argumentsOf(call).command)
    .filter((command) => typeof command === 'string')
    .reverse();
}

/** Lists ignored files, with one row for each large group. A file whose name is in `named` always has its own row. */
function ignoredRows(files: IgnoredFile[], named: Set<string>): Skipped[] {
  const groups = new Map<string, string[]>();
  for (const { path, root } of files) {
    const group = named.has(posix.basename(path)) ? path : root === path ? `*${posix.extname(path)}` : root;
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
