import { hashBytes } from '../../../base/files/entry';
import { commandAt } from '../../../base/files/project';
import { Problem, toProblem } from '../../../base/problem';
import { GuestError, type InventoryItem } from '../../../sandbox/sandbox';
import type { Environment } from '../../environment/environment';
import { changesThatServicesLack } from '../../environment/service-files';
import {
  ACCEPT_CONFIG_STEP,
  isFailure,
  PROJECT_CONFIG,
  SET_UP_OFFER,
  verdictOf,
  type CheckResult,
  type CheckRun,
  type Obstacle,
} from '../../protocol/checks';
import type { BodyOf, EventOf, SessionEvent } from '../../protocol/events';
import { formatList, pluralize } from '../../protocol/wording';
import { stateOf } from '../../workspace/state/workspace';
import type { Tree } from '../../workspace/trees/trees';
import { withCheckSandbox, type CheckServices, type SetupFailure } from './check-sandbox';
import { differInConfig, ruleResult, type CheckPlan } from './plan';
import {
  compareWithBase,
  failIfMasked,
  hasFewerFailures,
  lacksPackage,
  missingProgram,
  namesFailures,
  runCheckCommand,
  stillFails,
} from './results';
import type { CheckJobs } from './touched';

const MAX_DIFFERENCES = 50;
const MAX_REWRITTEN = 500;
const ALLOW_SETUP_STEP = 'Check again, and allow it when asked (in a terminal: --trust-project allows it unasked).';

interface TreeResults {
  results: CheckResult[];
  setupFailure?: SetupFailure;
  inventory?: InventoryItem[];
}

/** Runs the checks and logs the result. The environment must be prepared. The session's lock is taken only to log. */
export async function runChecks(
  session: CheckServices,
  plan: CheckPlan,
  signal: AbortSignal,
): Promise<EventOf<'checked'>> {
  const { subject, commands, rules } = plan;
  const { tree, from } = subject;
  const startedAt = Date.now();
  const named = [
    ...commands.map((command) => ({ name: command, command })),
    ...rules.flatMap((rule) => ('command' in rule ? [rule] : [])),
  ];
  let classified: Pick<CheckRun, 'results' | 'obstacle' | 'differences'>;
  try {
    await requireProjectsInPlace(session, plan);
    const found = await runOnTree(session, plan, tree, named, signal);
    const onBase = tree === from.base ? found : await resultsOnBase(session, plan, found, signal);
    classified = classify(session.environment, found, onBase);
    if (classified.results.some(isFailure) || classified.obstacle)
      classified.differences = await sandboxDifferences(session, found, classified.results);
    if (named.length > 0) classified = await withOutdatedServices(session, subject, classified);
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof Problem || error instanceof GuestError)) throw error;
    const nextStep = error instanceof Problem ? error.nextStep : 'Check again.';
    classified = {
      results: named.map(({ name, command }) => ({ name, command, outcome: 'not_run', output: '' })),
      obstacle: { cause: 'sandbox_failed', message: error.message, nextStep },
    };
  } finally {
    session.control.show({ type: 'progress', progress: null });
  }
  const patterns = rules.flatMap((rule) => ('result' in rule ? [ruleResult(rule, rule.result)] : []));
  const passingRules = patterns.filter((result) => !isFailure(result)).length;
  const results = [
    ...classified.results.map((result) => {
      const rule = rules.find(({ name }) => name === result.name);
      return rule ? ruleResult(rule, result) : result;
    }),
    ...patterns.filter(isFailure),
    ...(passingRules > 0 ? [{ name: pluralize(passingRules, 'rule'), outcome: 'passed' as const, output: '' }] : []),
  ];
  const ran = named.map(({ command }) => command);
  const { setup = '' } = session.environment.plan ?? {};
  const changes = await session.workspace.worker
    .of<CheckJobs>()
    .run('touchedChecks', from.base, tree, ran.length > 0 ? [...ran, setup] : [], session.workspace.folder);
  if (
    classified.obstacle?.nextStep.endsWith(SET_UP_OFFER) &&
    changes.touched.some((path) => path.endsWith(PROJECT_CONFIG))
  )
    classified.obstacle.nextStep = ACCEPT_CONFIG_STEP;
  const durationMs = Date.now() - startedAt;
  const earlier = await knownRun(session, plan);
  return logRun(session, {
    type: 'checked',
    ...subject,
    basis: basisOf(session.environment, plan),
    included: plan.included,
    ...classified,
    results,
    ...changes,
    ...(plan.untested.length > 0 && { untested: plan.untested }),
    ...(earlier?.hidingTests && earlier.from.base === from.base && { hidingTests: earlier.hidingTests }),
    durationMs,
  });
}

/**
 * Setup and checks follow the user's folder. In a project that the changes take away they would fail, and the agent would
 * be sent back to undo what it was asked for.
 */
async function requireProjectsInPlace(
  { environment, workspace }: CheckServices,
  { subject, commands }: CheckPlan,
): Promise<void> {
  const { setup = '', projects = [] } = environment.plan ?? {};
  const entered = projects.filter(
    ({ folder }) =>
      folder !== workspace.folder &&
      [setup, ...commands].some((command) => command.includes(commandAt(workspace.folder, folder, ''))),
  );
  if (entered.length === 0) return;
  const changes = await workspace.worker.run('diffTrees', subject.from.base, subject.tree);
  const removed = new Set(changes.flatMap(({ path, after }) => (after ? [] : path)));
  const gone = entered.map(({ folder, manifest }) => folder + manifest).filter((path) => removed.has(path));
  if (gone.length === 0) return;
  throw new Problem(
    'not_checked',
    `The changes move or remove ${formatList(gone)}, and the setup and checks are still those of your own folder.`,
    'Review and accept that change. They follow it from then on.',
  );
}

/**
 * The newest logged run of this plan, if it can be reused. A run that met an obstacle, a time limit or a refused host expires when
 * the next turn starts, since the user may have fixed its cause by then.
 */
export async function knownRun(session: CheckServices, plan: CheckPlan): Promise<EventOf<'checked'> | undefined> {
  const { all } = session.workspace.log;
  const basis = basisOf(session.environment, plan);
  const run = all.findLast(
    (event): event is EventOf<'checked'> =>
      event.type === 'checked' && event.scope !== 'base' && event.tree === plan.subject.tree && event.basis === basis,
  );
  if (!run || (await differInConfig(session.workspace, run.from.base, plan.subject.from.base))) return undefined;
  const turnStart = all.findLast(({ type }) => type === 'turn_started')?.id ?? 0;
  if (verdictOf(run) === 'passed' || run.id > turnStart) return run;
  const wasRefused = (event: SessionEvent): boolean =>
    event.type === 'connection' && event.verdict === 'denied' && event.at >= run.at - (run.durationMs ?? 0);
  const ranInFull = run.results.every(({ outcome }) => outcome === 'passed' || outcome === 'failed');
  return ranInFull && !run.obstacle && !all.some(wasRefused) ? run : undefined;
}

/**
 * Call this after `plan` has passed. Returns the paths of the changed tests if they may be hiding a failure, and
 * otherwise `[]`. They may be if a check fails on the user's files, and either the test changes alone remove a failure,
 * or the other changes alone do not remove it. The extra runs are not logged, because they are not a verdict.
 */
export async function testsThatHideFailure(
  session: CheckServices,
  plan: CheckPlan,
  signal: AbortSignal,
): Promise<string[]> {
  const { tree, from } = plan.subject;
  const tests = await session.workspace.worker.of<CheckJobs>().run('splitTestChanges', from.base, tree);
  if (tests.paths.length === 0) return [];
  const runOn = async (files: Tree, commands: string[]): Promise<CheckResult[]> => {
    if (commands.length === 0) return [];
    const checks = commands.map((command) => ({ name: command, command }));
    const label = 'Checking whether the changed tests hide a failure';
    const { results } = await runOnTree(session, plan, files, checks, signal, label).finally(() =>
      session.control.show({ type: 'progress', progress: null }),
    );
    return results;
  };

  const logged = loggedOnBase(session, plan).known.filter(({ command = '' }) => plan.commands.includes(command));
  const unknown = plan.commands.filter((command) => !logged.some((each) => each.command === command));
  // A check may fail only because it has no tests yet, and then writing them is the task.
  const failed = [...logged, ...(await runOn(from.base, unknown))].filter(
    (result) => isFailure(result) && (tests.editsTests || result.failures?.length),
  );
  if (tests.onlyTests === tree) return failed.length > 0 ? tests.paths : [];
  const commands = failed.flatMap(({ command }) => command ?? []);
  const anyOn = async (files: Tree, compare: typeof stillFails): Promise<boolean> => {
    const results = await runOn(files, commands);
    return failed.some((before, index) => results[index] && compare(results[index], before));
  };
  const hides =
    (await anyOn(tests.onlyTests, hasFewerFailures)) ||
    (tests.editsTests && (await anyOn(tests.withoutTests, stillFails)));
  return hides ? tests.paths : [];
}

/** A hash of all that decides a run's results, apart from its tree. */
function basisOf(environment: Environment, { commands, rules, seconds, included }: CheckPlan): string {
  return hashBytes(JSON.stringify([commands, rules, seconds, included, environment.fingerprint]));
}

/** Runs these commands on a tree, and logs nothing: the results are no verdict. */
export async function runOnTree(
  session: CheckServices,
  { seconds }: CheckPlan,
  tree: Tree,
  checks: { name: string; command: string }[],
  signal: AbortSignal,
  label?: string,
): Promise<TreeResults> {
  if (checks.length === 0 && !label) return { results: [] };
  return withCheckSandbox(session, tree, signal, async (loaded) => {
    const { sandbox, setupFailure, inventory } = loaded;
    const results: CheckResult[] = [];
    for (const { name, command } of checks) {
      session.control.show({ type: 'progress', progress: { label: label ?? `Checking: ${name}` } });
      const result = await runCheckCommand(sandbox.inFolder(session.workspace.folder), command, seconds, signal);
      // A check that formats or generates code must not mend the files for the next one.
      const rewrote = (await loaded.restoreTree()).slice(0, MAX_REWRITTEN);
      results.push({ ...result, name, ...(rewrote.length > 0 && { rewrote }) });
    }
    return { results, setupFailure, inventory };
  });
}

/**
 * Reruns on the user's files (base) each check that failed, named failing tests or rewrote files, unless the log has
 * that result already. The new results are logged only if setup succeeded.
 */
async function resultsOnBase(
  session: CheckServices,
  plan: CheckPlan,
  found: TreeResults,
  signal: AbortSignal,
): Promise<TreeResults> {
  const { from } = plan.subject;
  const { basis, known } = loggedOnBase(session, plan);
  const wanted = found.results
    .filter((result) => isFailure(result) || result.rewrote || namesFailures(result))
    .flatMap(({ name, command }) =>
      command && !known.some((each) => each.command === command) ? [{ name, command }] : [],
    );
  if (wanted.length === 0 && (!found.setupFailure || known.length > 0)) return { results: known };
  const startedAt = Date.now();
  const { results, setupFailure } = await runOnTree(
    session,
    plan,
    from.base,
    wanted,
    signal,
    'Checking whether that failed before',
  );
  if (!setupFailure && results.length > 0) {
    const durationMs = Date.now() - startedAt;
    await logRun(session, {
      type: 'checked',
      scope: 'base',
      tree: from.base,
      basis,
      from,
      results,
      touched: [],
      durationMs,
    });
  }
  return { results: [...known, ...results], setupFailure };
}

function loggedOnBase(session: CheckServices, plan: CheckPlan): { basis: string; known: CheckResult[] } {
  const { base } = plan.subject.from;
  const basis = hashBytes(JSON.stringify([plan.seconds, plan.included, session.environment.fingerprint]));
  const known = session.workspace.log.all.flatMap((event) =>
    event.type === 'checked' && event.scope === 'base' && event.tree === base && event.basis === basis
      ? event.results
      : [],
  );
  return { basis, known };
}

/** Separates the failures that the changes caused from old ones, and from checks that the sandbox could not run. */
function classify(
  environment: Environment,
  found: TreeResults,
  onBase: TreeResults,
): Pick<CheckRun, 'results' | 'obstacle'> {
  const { setupFailure } = found;
  const isSetupNew = setupFailure !== undefined && !onBase.setupFailure;
  const setupObstacle = obstacleOfSetup(environment.refused.setupCommand, setupFailure, isSetupNew);
  const programs = new Set<string>();
  const results = found.results.map((result): CheckResult => {
    const before = onBase.results.findLast(({ command }) => command === result.command);
    if (!before) return result;
    if (!isFailure(result)) {
      const unmasked = failIfMasked(result, before);
      return isFailure(unmasked) ? unmasked : failIfRewriting(result, before);
    }
    // If a program or package is missing only with the pending changes, they broke the check, unless setup was denied a
    // host.
    const lacks = (each: CheckResult): boolean =>
      missingProgram(each) !== undefined || (setupObstacle !== undefined && lacksPackage(each));
    if (!lacks(result) || !(lacks(before) || setupObstacle?.cause === 'host_refused'))
      return compareWithBase(result, before);
    programs.add(missingProgram(result) ?? '');
    return { ...result, outcome: 'not_run', failures: undefined };
  });
  if (isSetupNew) {
    const outcome = setupObstacle ? 'not_run' : 'failed';
    const name = `setup (${setupFailure.command})`;
    results.unshift({ name, outcome, output: setupFailure.output, ...(outcome === 'failed' && { age: 'new' }) });
  }
  if (!results.some(({ outcome }) => outcome === 'not_run')) {
    const refused = environment.refused.items;
    if (!results.some((result) => isFailure(result) && result.age !== 'new')) return { results };
    if (refused.length === 0) return { results, ...(setupObstacle && { obstacle: setupObstacle }) };
    const message = `The sandbox lacks what the project asks for and was not allowed: ${formatList(refused)}.`;
    return { results, obstacle: { cause: 'setup_refused', message, nextStep: ALLOW_SETUP_STEP } };
  }
  const obstacle: Obstacle = setupObstacle ?? {
    cause: 'program_missing',
    message: `The sandbox has no ${formatList([...programs])}.`,
    nextStep: `In .belay/config.json, choose an \`image\` that has it, install it with \`setup\` or \`packages\`, or list other \`checks\`. ${SET_UP_OFFER}`,
  };
  return { results, obstacle };
}

/** Checks against a service that lacks some of the changes say nothing of those changes, so they cannot all pass. */
async function withOutdatedServices<Run extends Pick<CheckRun, 'results' | 'obstacle'>>(
  { environment, workspace }: CheckServices,
  { from, tree }: CheckPlan['subject'],
  run: Run,
): Promise<Run> {
  const services = Object.values(environment.plan?.services ?? {});
  const changes = services.length > 0 ? await workspace.worker.run('diffTrees', from.base, tree) : [];
  const paths = changesThatServicesLack(
    services,
    changes.map(({ path }) => path),
  );
  if (paths.length === 0) return run;
  const obstacle: Obstacle = run.obstacle ?? {
    cause: 'service_outdated',
    message: `The services ran without the changes to ${formatList(paths)}, since they may run such files as root.`,
    nextStep: 'Read those changes and accept them by themselves, then check again.',
  };
  const result: CheckResult = { name: "the services' changed files", outcome: 'not_run', output: '' };
  return { ...run, results: [...run.results, result], obstacle };
}

/** A check that rewrote files did not pass on what would be delivered. Files that it rewrites on base too do not count. */
function failIfRewriting(result: CheckResult, before: CheckResult): CheckResult {
  const paths = (result.rewrote ?? []).filter((path) => !before.rewrote?.includes(path));
  if (paths.length === 0) return result;
  const failures = paths.map((path) => `it rewrites ${path}`);
  const output = `${result.output}\n[It passed only after rewriting ${formatList(paths)}. Run it in the copy, so that the changes include that.]`;
  return { ...result, outcome: 'failed', output: output.trimStart(), failures, age: 'new', newFailures: failures };
}

/**
 * Explains a refused or failed setup. Undefined if setup worked, or if the pending changes broke it (`isNew`) and no
 * host was refused.
 */
function obstacleOfSetup(
  refused: string | undefined,
  failure: SetupFailure | undefined,
  isNew: boolean,
): Obstacle | undefined {
  if (refused !== undefined)
    return {
      cause: 'setup_refused',
      message: `The project's dependencies are not installed, since setup (${refused}) was not allowed.`,
      nextStep: ALLOW_SETUP_STEP,
    };
  const [host] = failure?.refusedHosts ?? [];
  if (failure && host !== undefined)
    return {
      cause: 'host_refused',
      message: `Setup (${failure.command}) failed, and was not allowed to reach ${formatList(failure.refusedHosts)}.`,
      nextStep: `Check again and allow that, or add "${host}" to \`allowHosts\` in your config.`,
    };
  if (!failure || isNew) return undefined;
  const lastLine = failure.output.trim().split('\n').at(-1)?.slice(0, 200).toWellFormed();
  return {
    cause: 'setup_failed',
    message: `Setup (${failure.command}) failed, also without the changes${lastLine ? `: ${lastLine}` : '.'}`,
    nextStep: `Fix \`setup\` in .belay/config.json, then check again. ${SET_UP_OFFER}`,
  };
}

/** What only the agent's sandbox has, which could let a check pass there. Paths that a failure's output names come first. */
async function sandboxDifferences(
  { workspace, environment: { copy } }: CheckServices,
  { inventory }: TreeResults,
  results: CheckResult[],
): Promise<string[] | undefined> {
  const undelivered = stateOf(workspace).undelivered.map(({ path }) => path);
  const clean = new Map(inventory?.map(({ path, content }) => [path, content]));
  const sandbox = inventory && copy.initializedSandbox;
  // The agent's sandbox may stop at any moment. This list only explains the verdict, so a failure here is ignored.
  const [items = [], jobs = []] = await Promise.all([sandbox?.inventory(), sandbox?.listJobs()]).catch(() => []);
  const included = new Set(
    workspace.log.all.flatMap((event) => (event.type === 'included' ? event.files.map(({ path }) => path) : [])),
  );
  const isListed = (path: string): boolean =>
    [...undelivered, ...included].some((each) => `${each}/`.startsWith(`${path}/`));
  const own = items.flatMap(({ path, content }) =>
    clean.get(path) === content || isListed(path) ? [] : [clean.has(path) ? `its changes in ${path}` : path],
  );
  const output = results.map((result) => (result.outcome === 'passed' ? '' : result.output)).join('\n');
  const isNamed = (path: string): boolean =>
    output.includes(path.slice(path.lastIndexOf('/') + 1).replace(/\.\w+$/, ''));
  const paths = [...undelivered, ...own].sort((a, b) => Number(isNamed(b)) - Number(isNamed(a)));
  const running = jobs.filter(({ state }) => state === 'running').map(({ id }) => `the background job ${id}`);
  const all = [...paths, ...running].slice(0, MAX_DIFFERENCES);
  return all.length > 0 ? all : undefined;
}

/**
 * Logs a check run and returns its event. If another process holds the session, returns an unlogged event with id 0.
 */
export async function logRun(
  { control, workspace }: CheckServices,
  body: BodyOf<'checked'>,
): Promise<EventOf<'checked'>> {
  return control
    .withLock(() => workspace.log.append(body))
    .catch((error: unknown) => {
      if (toProblem(error).code !== 'session_busy') throw error;
      return { id: 0, parent: null, at: Date.now(), ...workspace.log.redact(body) };
    });
}
