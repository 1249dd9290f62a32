import { rmSync } from 'node:fs';
import { contains, realPath } from '../base/files/host-paths';
import { Problem, toProblem } from '../base/problem';
import { revokeGrant, storedGrants } from './environment/consent/grants';
import { Secrets } from './environment/secrets';
import { reportStack } from './features/instructions/report';
import { fileVault } from './features/mcp/vault';
import { ProjectMemory } from './features/memory/project-memory';
import { listRoles } from './features/roles/roles';
import { listSkills } from './features/skills/list-skills';
import { findTask, readTasks } from './features/task-templates/list-tasks';
import { writeTask } from './features/task-templates/write-task';
import { costToday } from './llm/budget/ledger';
import { breakers } from './llm/models/breaker';
import { Models } from './llm/models/models';
import { openProvider } from './llm/providers/open-provider';
import { settingsSchema, type Settings } from './protocol/settings';
import type { Harness, HarnessOptions, SessionSummary } from './session/api';
import { cleanUp } from './session/clean-up';
import { storeFork, storeNewSession } from './session/new-session';
import { projectRoot } from './session/project-root';
import { OpenSession } from './session/session';
import { takeSessionLease } from './session/session-lock';
import { loadSession, storedSessionIds, summaryOf } from './session/stored-session';
import { sweepSandboxes } from './session/sweep-sandboxes';
import { WarmSandbox } from './session/warm-sandbox';
import { BlobStore } from './store/blobs';
import { requireTrust } from './store/config/trust';
import { openStore, storePaths } from './store/home';
import { logTail } from './store/log-tail';
import { forgetDeadOwners } from './store/owners';
import { keepReserve, lockToDelete } from './store/reserve';
import { sandboxesOf } from './store/sandbox-ids';

/** The entry to Belay for every front end. */
export function createHarness(options: HarnessOptions): Harness {
  const { home, userHome, backend, keys } = options;
  if (options.isTrusted) requireTrust(options.isTrusted);
  const breakerOf = breakers();
  const open = (id: string, taken?: WarmSandbox): OpenSession =>
    new OpenSession(options, loadSession(home, id), new Models(keys, breakerOf), taken);
  let spare: WarmSandbox | undefined;
  const harness: Harness = {
    async create(folder, settings) {
      const checked = checkSettings(settings);
      const root = projectRoot(folder, home);
      await openProvider(checked, keys);
      openStore(home);
      const taken = spare?.root === root ? spare : undefined;
      const session = open(storeNewSession(home, root, checked, taken?.id), taken);
      if (taken) spare = undefined;
      return session;
    },

    async warm(folder, settings) {
      const root = projectRoot(folder, home);
      const discarded = spare?.root === root ? undefined : harness.discardSpare();
      const [isReady] = await Promise.all([(spare ??= new WarmSandbox(options, root)).warm(settings), discarded]);
      return isReady;
    },

    async discardSpare() {
      const discarded = spare;
      spare = undefined;
      await discarded?.discard();
      await discarded?.worker.close();
    },

    async fork(id, target, settings) {
      const checked = checkSettings(settings);
      await openProvider(checked, keys);
      const source = loadSession(home, findSession(home, id, home));
      const session = open(storeFork(home, source, target, checked));
      await session.execute({ type: 'sync' }).catch(async (error: unknown) => {
        await session.close();
        throw error;
      });
      return session;
    },

    open: (name, cwd) => Promise.resolve().then(() => open(findSession(home, name, cwd))),

    tail: async (id) => logTail(storePaths.log(home, findSession(home, id, home)), new BlobStore(home)),

    list: (folder) =>
      Promise.resolve().then(() => {
        const root = folder === undefined ? undefined : realPath(folder);
        // A damaged log may not say whose it is, and must not vanish from every list for that.
        return summaries(home).filter(
          (session) => root === undefined || contains(session.root, root) || session.status === 'damaged',
        );
      }),

    async remove(name, cwd) {
      const id = findSession(home, name, cwd);
      const lease = await lockToDelete(home, () => takeSessionLease(storePaths.lease(home, id)));
      const warnings: string[] = [];
      try {
        await Promise.all(sandboxesOf(home, id).map((sandbox) => backend.remove(sandbox))).catch((error: unknown) => {
          warnings.push(`The session's container and volume could not be removed. ${toProblem(error).message}`);
        });
        rmSync(storePaths.session(home, id), { recursive: true, force: true });
        forgetDeadOwners(home, id);
      } finally {
        lease.release();
      }
      keepReserve(home);
      return { id, warnings };
    },

    costToday: () => costToday(home),
    instructions: (folder) => reportStack({ home, userHome, root: realPath(folder) }),
    rules: async (folder) =>
      (await import('./features/rules/rules')).listRules(home, projectRoot(folder, home)),
    testRules: async (folder, request = {}) =>
      (await import('./features/corrections/test-rules')).testRules(
        harness,
        options,
        projectRoot(folder, home),
        request,
      ),
    listSkills: async (folder) => (await listSkills({ home, userHome, root: realPath(folder) })).skills,
    listTasks: async (folder) => (await harness.tasks(folder)).tasks,
    tasks: (folder) => readTasks(home, realPath(folder)),
    task: async (folder, name) => findTask(await harness.tasks(folder), name),
    writeTask: async (folder, task, inputs) => writeTask({ ...options, root: projectRoot(folder, home) }, task, inputs),
    roles: (folder) => listRoles(home, realPath(folder)),
    grants: (folder) => storedGrants(home, realPath(folder)),
    revoke: (folder, grant) => revokeGrant(home, realPath(folder), grant),
    memory(folder) {
      const root = projectRoot(folder, home);
      openStore(home);
      return new ProjectMemory({ home, root }, new Secrets({ root, home, keys, env: options.env ?? process.env }));
    },
    async mcp(folder) {
      const { FolderServers } = await import('./features/mcp/folder-servers');
      const place = { home, root: projectRoot(folder, home), env: options.env ?? process.env };
      openStore(home);
      return new FolderServers({
        ...place,
        secrets: new Secrets({ ...place, keys }),
        vault: keys.vault ?? fileVault(home),
      });
    },
    saveCase: async (session, request) => (await import('./analysis/evals/save-case')).saveCase(home, session, request),
    cleanUp: (request) => cleanUp(harness, options, request),
    sweepOrphans: () => sweepSandboxes(options, { thorough: false }),
    describeEngine: async (signal) => (await backend.upkeep?.describe(signal)) ?? 'No engine is needed.',
    replay: async (id, request) =>
      (await import('./analysis/replay/replay')).replay(options, loadSession(home, findSession(home, id, home)), request),
    doctor: async (request) => (await import('./features/doctor/examine')).examine(options, request),
  };
  return harness;
}

function checkSettings(settings: Settings): Settings {
  const parsed = settingsSchema.safeParse(settings);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new Problem(
    'config',
    `The setting ${issue?.path.join('.')} is not valid: ${issue?.message}.`,
    'Correct it and try again.',
  );
}

function summaries(home: string): SessionSummary[] {
  openStore(home);
  return storedSessionIds(home)
    .map((id) => summaryOf(home, id))
    .sort((a, b) => b.createdAt - a.createdAt);
}

function findSession(home: string, name: string, cwd: string): string {
  if (name === 'last') {
    const folder = realPath(cwd);
    const [nearest] = summaries(home)
      .filter(({ root }) => root !== '' && contains(root, folder))
      .sort((a, b) => b.root.length - a.root.length);
    if (nearest) return nearest.id;
    throw new Problem(
      'no_session',
      `There is no session for ${folder}.`,
      'Start one with "belay run", or see "belay sessions --all".',
    );
  }
  openStore(home);
  const [id, ...others] = storedSessionIds(home).filter((candidate) => name !== '' && candidate.startsWith(name));
  if (id === undefined)
    throw new Problem('no_session', `There is no session "${name}".`, 'See "belay sessions --all".');
  if (others.length > 0)
    throw new Problem('no_session', `${others.length + 1} sessions start with "${name}".`, 'Give more of the id.');
  return id;
}
