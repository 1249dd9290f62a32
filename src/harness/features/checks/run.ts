import { hashBytes } from '../../../base/files/entry';
import { Problem, toProblem } from '../../../base/problem';
import { GuestError, type InventoryItem } from '../../../sandbox/sandbox';
import type { SessionServices } from '../../agent/feature';
import { environmentKeys } from '../../environment/config-keys';
import { isFailure, verdictOf, type CheckResult, type CheckRun, type Obstacle } from '../../protocol/checks';
import type { BodyOf, EventOf } from '../../protocol/events';
import { formatList, pluralize } from '../../protocol/wording';
import { stateOf, type Workspace } from '../../workspace/state/workspace';
import type { Tree } from '../../workspace/trees/trees';
import type { SetupFailure } from './check-sandbox';
import { checkCommands, runCommand } from './commands';
import { compared, hasFewerFailures, lacksPackage, missingProgram } from './failures';
import { ruleChecks, ruleResult, type RuleCheck } from './rule-checks';
import type { CheckJobs } from './touched';

const MAX_DIFFERENCES = 50;
const MAX_REWRITTEN = 500;
const ALLOW_IT = 'Check again and allow it. In a script, pass --trust-project.';
const SETUP = 'setup';

export type CheckServices = Pick<SessionServices, 'id' | 'workspace' | 'environment' | 'control'>;

/** The files to check, and where they come from. */
export type Subject = Pick<CheckRun, 'scope' | 'tree' | 'from' | 'hunks'>;

/** All that has a say about one subject. */
export interface CheckPlan {
  subject: Subject;
  commands: string[];
  rules: RuleCheck[];
  seconds: number;
  included: string | undefined;
}

interface Outcome {
  results: CheckResult[];
  setupFailure?: SetupFailure;
  inventory?: InventoryItem[];
}

/** Nothing if there are no checks. An empty `given` is the user's word for none, rules included. */
export async function planChecks(
  { workspace }: CheckServices,
  subject: Subject,
  given: string[] | undefined,
): Promise<CheckPlan | undefined> {
  if (given?.length === 0) return undefined;
  const { commands, seconds } = await checkCommands(workspace, given);
  const rules = await ruleChecks(workspace, subject.from.base, subject.tree);
  if (commands.length + rules.length === 0) return undefined;
  return { subject, commands, rules, seconds, included: await includedStamp(workspace) };
}

/** Stands for the user's included files, which are in no tree. It is too short to confirm a guess at their content. */
export async function includedStamp(workspace: Workspace): Promise<string | undefined> {
  const { include } = await workspace.config.project(workspace.root, environmentKeys);
  if (include.length === 0) return undefined;
  const { readIncluded } = await import('../../environment/include');
  // The turn reports what is wrong with the list.
  const files = await readIncluded(workspace, include, () => undefined).catch(() => []);
  return hashBytes(files.map(({ path, bytes }) => path + hashBytes(bytes)).join()).slice(0, 6);
}

/**
 * The newest run of this plan, if it still holds. A pass holds for good. Anything else holds until the next turn, before
 * which the user may have mended its cause.
 */
export function knownRun(session: CheckServices, plan: CheckPlan): EventOf<'checked'> | undefined {
  const { all } = session.workspace.log;
  const basis = basisOf(session, plan);
  const run = all.findLast(
    (event): event is EventOf<'checked'> =>
      event.type === 'checked' && event.scope !== 'base' && event.tree === plan.subject.tree && event.basis === basis,
  );
  const turnStart = all.findLast(({ type }) => type === 'turn_started')?.id ?? 0;
  return run && (verdictOf(run) === 'passed' || run.id > turnStart) ? run : undefined;
}

/** Runs the checks and logs the result. The environment must be prepared. The lease is taken only to write. */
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
  let judged: Pick<CheckRun, 'results' | 'obstacle' | 'differences'>;
  try {
    const found = await runIn(session, plan, tree, named, signal);
    const onBase = tree === from.base ? found : await resultsOnBase(session, plan, found, signal);
    judged = judge(session, found, onBase);
    if (judged.results.some(isFailure) || judged.obstacle)
      judged.differences = await differences(session, found, judged.results);
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof Problem || error instanceof GuestError)) throw error;
    const nextStep = error instanceof Problem ? error.nextStep : 'Check again.';
    judged = {
      results: named.map(({ name, command }) => ({ name, command, outcome: 'not_run', output: '' })),
      obstacle: { cause: 'sandbox_failed', message: error.message, nextStep },
    };
  } finally {
    session.control.show({ type: 'progress', progress: null });
  }
  const patterns = rules.flatMap((rule) => ('result' in rule ? [ruleResult(rule, rule.result)] : []));
  const quiet = patterns.filter((result) => !isFailure(result)).length;
  const results = [
    ...judged.results.map((result) => {
      const rule = rules.find(({ name }) => name === result.name);
      return rule ? ruleResult(rule, result) : result;
    }),
    ...patterns.filter(isFailure),
    ...(quiet > 0 ? [{ name: pluralize(quiet, 'rule'), outcome: 'passed' as const, output: '' }] : []),
  ];
  const ran = named.map(({ command }) => command);
  const { setup = '' } = session.environment.plan ?? {};
  const changes = await session.workspace.worker
    .of<CheckJobs>()
    .run('touchedChecks', from.base, tree, ran.length > 0 ? [...ran, setup] : []);
  const durationMs = Date.now() - startedAt;
  return record(session, {
    type: 'checked',
    ...subject,
    basis: basisOf(session, plan),
    included: plan.included,
    ...judged,
    results,
    ...changes,
    durationMs,
  });
}

function basisOf({ environment }: CheckServices, { commands, rules, seconds, included }: CheckPlan): string {
  return hashBytes(JSON.stringify([commands, rules, seconds, included, environment.fingerprint]));
}

async function runIn(
  session: CheckServices,
  { seconds }: CheckPlan,
  tree: Tree,
  checks: { name: string; command: string }[],
  signal: AbortSignal,
  label?: string,
): Promise<Outcome> {
  if (checks.length === 0 && !label) return { results: [] };
  const { withCheckSandbox } = await import('./check-sandbox');
  return withCheckSandbox(session, tree, signal, async (clean) => {
    const { sandbox, setupFailure, inventory } = clean;
    const results: CheckResult[] = [];
    for (const { name, command } of checks) {
      session.control.show({ type: 'progress', progress: { label: label ?? `Checking: ${name}` } });
      const result = await runCommand(sandbox, command, seconds, signal);
      // A check that formats or generates code must not mend the files for the next one.
      const rewrote = (await clean.restoreTree()).slice(0, MAX_REWRITTEN);
      results.push({ ...result, name, ...(rewrote.length > 0 && { rewrote }) });
    }
    return { results, setupFailure, inventory };
  });
}

/** The log is the cache: a command runs on base only if it has no result there yet, with a setup that worked. */
async function resultsOnBase(
  session: CheckServices,
  plan: CheckPlan,
  found: Outcome,
  signal: AbortSignal,
): Promise<Outcome> {
  const { from } = plan.subject;
  const { basis, known } = loggedOnBase(session, plan);
  const wanted = found.results
    .filter((result) => isFailure(result) || result.rewrote)
    .flatMap(({ name, command }) =>
      command && !known.some((each) => each.command === command) ? [{ name, command }] : [],
    );
  if (wanted.length === 0 && (!found.setupFailure || known.length > 0)) return { results: known };
  const startedAt = Date.now();
  const { results, setupFailure } = await runIn(
    session,
    plan,
    from.base,
    wanted,
    signal,
    'Checking whether that failed before',
  );
  if (!setupFailure && results.length > 0) {
    const durationMs = Date.now() - startedAt;
    await record(session, {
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

/**
 * For a plan that has passed: the changed tests, if they alone make a failure of the user's files go away. Then the pass
 * does not show that anything was mended. These runs are not logged, as they are no verdict on the changes.
 */
export async function testsThatHideFailure(
  session: CheckServices,
  plan: CheckPlan,
  signal: AbortSignal,
): Promise<string[]> {
  const { tree, from } = plan.subject;
  const tests = await session.workspace.worker.of<CheckJobs>().run('testChanges', from.base, tree);
  if (tests.paths.length === 0) return [];
  const runOn = async (files: Tree, commands: string[]): Promise<CheckResult[]> => {
    if (commands.length === 0) return [];
    const checks = commands.map((command) => ({ name: command, command }));
    const label = 'Checking whether the changed tests hide a failure';
    const { results } = await runIn(session, plan, files, checks, signal, label).finally(() =>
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
  if (tests.tree === tree) return failed.length > 0 ? tests.paths : [];
  const withTests = await runOn(
    tests.tree,
    failed.flatMap(({ command }) => command ?? []),
  );
  return failed.some((before, index) => withTests[index] && hasFewerFailures(withTests[index], before))
    ? tests.paths
    : [];
}

/** Tells the failures that the changes answer for from those of a sandbox that lacks what the checks need. */
function judge(session: CheckServices, found: Outcome, onBase: Outcome): Pick<CheckRun, 'results' | 'obstacle'> {
  const { setupFailure } = found;
  const isSetupNew = setupFailure !== undefined && !onBase.setupFailure;
  const setupObstacle = obstacleOfSetup(session.environment.refusedSetup, setupFailure, isSetupNew);
  const programs = new Set<string>();
  const results = found.results.map((result): CheckResult => {
    const before = onBase.results.findLast(({ command }) => command === result.command);
    if (!before) return result;
    if (!isFailure(result)) return unlessRewriting(result, before);
    // What only the changes made go missing is their failure, unless setup was not let fetch it.
    const lacks = (each: CheckResult): boolean =>
      missingProgram(each) !== undefined || (setupObstacle !== undefined && lacksPackage(each));
    if (!lacks(result) || !(lacks(before) || setupObstacle?.cause === 'host_refused')) return compared(result, before);
    programs.add(missingProgram(result) ?? '');
    return { ...result, outcome: 'not_run', failures: undefined };
  });
  if (isSetupNew) {
    const outcome = setupObstacle ? 'not_run' : 'failed';
    const name = `${SETUP} (${setupFailure.command})`;
    results.unshift({ name, outcome, output: setupFailure.output, ...(outcome === 'failed' && { age: 'new' }) });
  }
  if (!results.some(({ outcome }) => outcome === 'not_run')) {
    const { refused } = session.environment;
    if (refused.length === 0 || !results.some((result) => isFailure(result) && result.age !== 'new'))
      return { results };
    const message = `The sandbox lacks what the project asks for and was not allowed: ${formatList(refused)}.`;
    return { results, obstacle: { cause: 'setup_refused', message, nextStep: ALLOW_IT } };
  }
  const obstacle: Obstacle = setupObstacle ?? {
    cause: 'program_missing',
    message: `The sandbox has no ${formatList([...programs])}.`,
    nextStep:
      'In .belay/config.json, choose an `image` that has it, install it with `setup` or `packages`, or list other `checks`.',
  };
  return { results, obstacle };
}

/** A check that rewrote files passed on others than would be delivered. One that always rewrites a file is no sign of that. */
function unlessRewriting(result: CheckResult, before: CheckResult): CheckResult {
  const paths = (result.rewrote ?? []).filter((path) => !before.rewrote?.includes(path));
  if (paths.length === 0) return result;
  const failures = paths.map((path) => `it rewrites ${path}`);
  const output = `${result.output}\n[It passed only after rewriting ${formatList(paths)}. Run it in the copy, so that the changes include that.]`;
  return { ...result, outcome: 'failed', output: output.trimStart(), failures, age: 'new', newFailures: failures };
}

/** Nothing if setup worked, or if the changes broke it. */
function obstacleOfSetup(
  refused: string | undefined,
  failure: SetupFailure | undefined,
  isNew: boolean,
): Obstacle | undefined {
  if (refused !== undefined)
    return {
      cause: 'setup_refused',
      message: `The project's dependencies are not installed, since setup (${refused}) was not allowed.`,
      nextStep: ALLOW_IT,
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
    nextStep: 'Mend `setup` in .belay/config.json, then check again.',
  };
}

/** What could let a check pass for the agent and fail here. Those that a failure's output names come first. */
async function differences(
  { workspace, environment: { copy } }: CheckServices,
  { inventory }: Outcome,
  results: CheckResult[],
): Promise<string[] | undefined> {
  const undelivered = stateOf(workspace).undelivered.map(({ path }) => path);
  const clean = new Map(inventory?.map(({ path, content }) => [path, content]));
  const sandbox = inventory && copy.working;
  // The agent's sandbox may stop at any moment, and the verdict stands without it.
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

/** While another process runs a turn of the session, the result is given without being logged. */
async function record({ control, workspace }: CheckServices, body: BodyOf<'checked'>): Promise<EventOf<'checked'>> {
  return control
    .withLock(() => workspace.log.append(body))
    .catch((error: unknown) => {
      if (toProblem(error).code !== 'session_busy') throw error;
      return { id: 0, parent: null, at: Date.now(), ...workspace.log.redact(body) };
    });
}
