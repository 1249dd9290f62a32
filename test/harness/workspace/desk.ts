import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { flagChecks } from '../../../src/harness/features/checks/feature';
import { ruleFlags } from '../../../src/harness/features/rules/feature';
import type { CommandOf, Selection } from '../../../src/harness/protocol/commands';
import { EventLog, LOG_VERSION } from '../../../src/harness/store/event-log';
import { openStore, storePaths } from '../../../src/harness/store/home';
import { jobs } from '../../../src/harness/worker';
import { accept } from '../../../src/harness/workspace/commands/accept';
import { editProposal, reject, resolveConflict, undo } from '../../../src/harness/workspace/commands/revise';
import { sync } from '../../../src/harness/workspace/commands/sync';
import { proposalOf, reviewOf, stateOf, type Workspace } from '../../../src/harness/workspace/state/workspace';
import { bytesOf, EMPTY_TREE, openStores, storeVersion } from '../../../src/harness/workspace/trees/trees';
import { configFiles } from '../../support/config';
import { snapshotFolder, tempFolder } from '../../support/folders';

/** Files by path, as Latin-1 strings of their bytes. One that starts with LINK or EXECUTABLE is of that kind. */
export type Contents = Record<string, string>;
export const LINK = '<link>';
export const EXECUTABLE = '<executable>';

function parse(content: string) {
  const kind = content.startsWith(LINK) ? 'link' : content.startsWith(EXECUTABLE) ? 'executable' : 'file';
  return { kind, bytes: Buffer.from(content.replace(/^<(link|executable)>/, ''), 'latin1') } as const;
}

export function save(root: string, files: Contents): void {
  for (const [path, content] of Object.entries(files)) {
    const { kind, bytes } = parse(content);
    const file = join(root, path);
    fs.mkdirSync(dirname(file), { recursive: true });
    if (kind === 'link') fs.symlinkSync(bytes, file);
    else fs.writeFileSync(file, bytes, { mode: kind === 'executable' ? 0o755 : 0o644 });
  }
}

export function contentsOf(root: string): Contents {
  return Object.fromEntries(
    Object.entries(snapshotFolder(root)).flatMap(([path, entry]) => {
      if ('target' in entry) return [[path, LINK + entry.target]];
      return 'bytes' in entry ? [[path, (entry.mode & 0o100 ? EXECUTABLE : '') + entry.bytes.toString('latin1')]] : [];
    }),
  );
}

let sharedHome: string | undefined;
let sessions = 0;
const openLogs: EventLog[] = [];

export function closeDesks(): void {
  for (const log of openLogs.splice(0)) log.endWriting();
}

/** A stored session on a real folder, with the worker's jobs run in this thread and checkpoints made by hand. */
export async function desk(files: Contents, proposal?: Contents) {
  const [root, home] = [tempFolder(), (sharedHome ??= tempFolder())];
  const id = (++sessions).toString(16).padStart(10, '0');
  save(root, files);
  openStore(home);
  fs.mkdirSync(storePaths.session(home, id));
  const stores = { ...openStores(home), checkCancelled() {}, progress() {} };
  const log = new EventLog(storePaths.log(home, id), stores.blobs);
  openLogs.push(log);
  log.beginWriting();
  log.append({ type: 'session', version: LOG_VERSION, sessionId: id, root });
  log.append({ type: 'settings', settings: { model: 'compat/none', image: 'none', maxSteps: 1 } });

  /** Runs once, just before the job of that name. */
  const before: Record<string, (() => void) | undefined> = {};
  const run = async (name, ...args) => {
    const hook = before[name];
    before[name] = undefined;
    hook?.();
    return await jobs[name](stores, ...args);
  };
  const worker = { run, runWith: (_, name, ...args) => run(name, ...args), of: () => worker };
  const flaggers = [(proposal) => flagChecks(workspace, proposal), (proposal) => ruleFlags(workspace, proposal)];
  const { blobs } = stores;
  const workspace = {
    home,
    root,
    folder: '',
    config: configFiles(home),
    log,
    blobs,
    worker,
    flaggers,
  } as unknown as Workspace;
  const text = (version) =>
    ({ file: '', link: LINK, executable: EXECUTABLE })[version.kind] + bytesOf(stores, version).toString('latin1');
  const read = (tree: string): Contents =>
    Object.fromEntries(stores.trees.filesAt(tree, '').map(([path, version]) => [path, text(version)]));
  let step = 0;

  const self = {
    id,
    home,
    root,
    workspace,
    before,
    text,
    /** The agent's next step leaves exactly these files. Gives the step's number. */
    propose(contents: Contents): number {
      const versions = Object.entries(contents).map(([path, content]) => {
        const { kind, bytes } = parse(content);
        return [path, storeVersion(stores, kind, bytes)] as const;
      });
      const tree = stores.trees.update(EMPTY_TREE, versions);
      log.append({ type: 'checkpoint', step: ++step, proposed: tree, mirror: tree, changed: { count: 0, paths: [] } });
      return step;
    },
    live: () => contentsOf(root),
    base: () => read(stateOf(workspace).base),
    proposed: () => read(stateOf(workspace).proposed),
    review: () => reviewOf(workspace),
    hunks: async () => (await reviewOf(workspace)).files.flatMap(({ hunks }) => hunks),
    parts: (hunk: string) => jobs.splitHunk(stores, proposalOf(workspace), hunk),
    patch: () => jobs.patch(stores, root, proposalOf(workspace)),
    sync: () => sync(workspace, {}),
    accept: (selection: Selection = {}) => accept(workspace, selection),
    reject: (selection: Selection = {}) => reject(workspace, { type: 'reject', ...selection }),
    undo: (which: Omit<CommandOf<'undo'>, 'type'> = {}) => undo(workspace, { type: 'undo', ...which }),
    resolve: (conflict: string, choice: 'take' | 'drop' | 'redo') =>
      resolveConflict(workspace, { id: conflict, choice }),
    edit(path: string, content: string) {
      const from = stores.trees.get(stateOf(workspace).proposed, path)!.hash;
      return editProposal(workspace, { type: 'edit_proposal', path, from, bytes: Buffer.from(content) });
    },
  };
  await self.sync();
  if (proposal) self.propose(proposal);
  return self;
}
