import { copyFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { realPath } from '../base/files/host-paths';
import { folderAlone, workingFolder, type Project } from '../base/files/project';
import { Problem } from '../base/problem';
import { SANDBOX_ROOT, type BackendDefinition, type BackendOptions } from '../sandbox/backend';
import { combineBackends, type Backends } from '../sandbox/backends';
import type { ClusterConfig } from '../sandbox/cluster-config';
import { dockerBackend } from '../sandbox/docker/backend';
import { kubernetesBackend } from '../sandbox/kubernetes/backend';
import { localBackend } from '../sandbox/local/backend';
import type { Feature } from './agent/feature';
import type { HarnessOptions, Host } from './agent/host';
import { limitsFeature } from './agent/loop/limits';
import { coreToolsFeature } from './agent/tools/core-tools';
import { draftCase, type CaseDraft } from './analysis/evals/cases/draft-case';
import type { SavedCase, SaveRequest } from './analysis/evals/cases/save-case';
import type { Evals } from './analysis/evals/evals';
import type { EvalHost } from './analysis/evals/run/case-session';
import { inspect, pricesFor } from './analysis/inspect/inspect';
import type { ReplayRequest } from './analysis/replay/replay';
import { telemetryFeature } from './analysis/telemetry/feature';
import { exportTrace } from './analysis/timeline/export';
import { timelineOf } from './analysis/timeline/timeline';
import { revokeGrant, storedGrants, type StoredGrant } from './environment/consents';
import { environmentKeys } from './environment/plan/config-keys';
import { Secrets } from './environment/secrets';
import { analyzeFeature } from './features/analyze/feature';
import type { Attempts } from './features/attempts/attempts';
import { attemptsFeature } from './features/attempts/feature';
import { browserFeature } from './features/browser/feature';
import { checksFeature } from './features/checks/feature';
import { checkStatus } from './features/checks/verdict';
import { correctionsFeature } from './features/corrections/feature';
import type { RuleTestRequest } from './features/corrections/test-rules';
import type { DoctorRequest } from './features/doctor/doctor';
import { chooseFolders } from './features/extra-folders/choose';
import { extraFoldersFeature } from './features/extra-folders/feature';
import { gitFeature } from './features/git/feature';
import { guardrailsFeature } from './features/guardrails/feature';
import { hooksFeature } from './features/hooks/feature';
import { instructionsFeature } from './features/instructions/feature';
import { reportInstructions, type InstructionsReport } from './features/instructions/instruction-files';
import { judgeFeature } from './features/judge/feature';
import { mcpFeature } from './features/mcp/feature';
import type { FolderServers } from './features/mcp/folder-servers';
import { fileVault } from './features/mcp/login';
import { memoryFeature } from './features/memory/feature';
import { ProjectMemory } from './features/memory/project-memory';
import { modesFeature } from './features/modes/feature';
import { permissionsFeature } from './features/permissions/feature';
import { planFeature } from './features/plan/feature';
import { proposedConfigFeature } from './features/proposed-config/feature';
import { questionsFeature } from './features/questions/feature';
import { rolesFeature } from './features/roles/feature';
import { listRoles, type Roles } from './features/roles/roles';
import { rulesFeature } from './features/rules/feature';
import { listRules } from './features/rules/rules';
import { allowedToolsFeature, skillsFeature } from './features/skills/feature';
import { listSkills, type Skill, type SkillRoots } from './features/skills/skills';
import { readOutputSchema, structuredAnswerFeature } from './features/structured-answer/feature';
import { ChildLogs, ownEvents } from './features/subagents/child-log';
import { subagentsFeature } from './features/subagents/feature';
import { surroundingsFeature } from './features/surroundings/feature';
import { systemPackagesFeature } from './features/system-packages/feature';
import { changesText } from './features/task-templates/git-changes';
import { templateMessage, type TemplateInputs } from './features/task-templates/message';
import { sandboxText } from './features/task-templates/sandbox-plan';
import {
  findTaskTemplate,
  readTaskTemplates,
  type TaskTemplate,
  type TaskTemplates,
} from './features/task-templates/templates';
import { teamsFeature } from './features/teams/feature';
import type { Teams } from './features/teams/teams';
import { todoFeature } from './features/todo/feature';
import { webFeature } from './features/web/feature';
import { costToday } from './llm/budget/ledger';
import { budgetKeys } from './llm/budget/limits';
import { breakers } from './llm/models/fallback';
import { modelKeys } from './llm/models/models';
import { connectionKeys, withConnections } from './llm/providers/connection';
import { modelCatalog, type ModelCatalog } from './llm/providers/model-catalog';
import { openProvider } from './llm/providers/open-provider';
import { keysFromEnvironment } from './llm/providers/provider';
import type { Attempt } from './protocol/attempts';
import type { CheckStatus } from './protocol/checks';
import type { HistoryTarget } from './protocol/commands';
import type { Cost } from './protocol/cost';
import type { SessionEvent } from './protocol/events';
import type { Inspection } from './protocol/inspection';
import { hasTeam } from './protocol/modes';
import type { DoctorFinding, ReplayReport } from './protocol/reports';
import type { RulesReport, RuleSummary } from './protocol/rules';
import type { SessionSummary } from './protocol/sessions';
import { SANDBOXES, settingsSchema, type Settings } from './protocol/settings';
import type { Timeline } from './protocol/timeline';
import { attachments } from './session/attachments';
import {
  cleanUp,
  cleanUpKeys,
  removeSession,
  sweepSandboxes,
  type CleanUpOptions,
  type CleanUpReport,
  type SandboxReport,
} from './session/clean-up';
import { CoreSession } from './session/session';
import {
  findSession,
  listSessions,
  leaderFirst,
  loadSession,
  projectRoot,
  readSession,
  renewLongSummaries,
  storeAttempts,
  storeFork,
  storeNewSession,
  summaryOf,
  withAttemptsAsOne,
  type StoredSession,
} from './session/stored-session';
import { WarmSandbox } from './session/warm-sandbox';
import { chooseProject, repositoryKeys, type RepositoryConsent } from './session/whole-repository';
import { BlobStore } from './store/blobs';
import { ConfigFiles, configKey, requireTrust, type ConfigKeys } from './store/config/config-files';
import { readSettingsText } from './store/config/jsonc';
import { saveConfigValue } from './store/config/save';
import { EventLog, logTail } from './store/event-log';
import { defaultHome, openStore, storePaths } from './store/home';
import { proposedEncodings } from './workspace/review/encodings';
import { WorkerClient } from './workspace/worker/client';

// Front ends may import only this file and `protocol/`, so it re-exports the types that its methods use.
export { SANDBOX_ROOT } from '../sandbox/backend';
export type { Sandbox, Terminal } from '../sandbox/sandbox';
export type { HarnessOptions } from './agent/host';
export type { Evals, StoredReport } from './analysis/evals/evals';
export type { ReportTables } from './analysis/evals/report/render';
export type { EvalPlan, RunListener } from './analysis/evals/run/run-suite';
export type { Attempts, AttemptsResult } from './features/attempts/attempts';
export type { FolderServers, ListedServer, McpPrompt, McpConnection } from './features/mcp/folder-servers';
export type { MemoryEntry } from './features/memory/files';
export type { ProjectMemory } from './features/memory/project-memory';
export type { TaskTemplate } from './features/task-templates/templates';
export type { TemplateFile } from './features/task-templates/message';
export type { EditorModels } from './llm/providers/editor-models';
export type { FoundModel, KeyVerdict, ModelCatalog } from './llm/providers/model-catalog';
export type { KeySource, ListedModel } from './llm/providers/provider';
export type { Part, PromptMessage } from './llm/providers/wire-format';
export type { RepositoryConsent, RepositoryQuestion } from './session/whole-repository';

/**
 * Every feature. The order matters: the loop calls their hooks in this order, and builds the system text and the list
 * of tools in it too. A new feature usually goes just before `checksFeature`.
 */
const FEATURES: Feature[] = [
  // Subagents come first, so that the changes of writer subagents are merged before other features judge the work.
  subagentsFeature,
  // The floor passes on before any other feature can send a member back to work, such as the checks a planner.
  teamsFeature,
  attemptsFeature,
  // The added folders are logged before any feature uses the sandbox.
  extraFoldersFeature,
  limitsFeature,
  modesFeature,
  // Guardrails come before permissions, so that the user is not asked about a call that a guardrail would block.
  guardrailsFeature,
  // A change that waits for its instructions is made again, so it must be refused before the user or a hook is asked.
  instructionsFeature,
  permissionsFeature,
  allowedToolsFeature,
  hooksFeature,
  // This restarts the sandbox before the core tools look for jobs that have ended.
  systemPackagesFeature,
  coreToolsFeature,
  gitFeature,
  skillsFeature,
  todoFeature,
  memoryFeature,
  webFeature,
  browserFeature,
  analyzeFeature,
  questionsFeature,
  mcpFeature,
  proposedConfigFeature,
  // These act on the reply that ends the turn, so they come after the other features that send the model back to work.
  checksFeature,
  structuredAnswerFeature,
  planFeature,
  judgeFeature,
  // A role narrows the tools of all the features above.
  rolesFeature,
  // These facts differ from session to session, so they end the system text. What comes before can then be cached.
  surroundingsFeature,
  rulesFeature,
  correctionsFeature,
  telemetryFeature,
];

/** A backend for each value of the setting `sandbox`. The first is the default. */
export function allBackends(options: BackendOptions): Backends {
  const docker = dockerBackend(options);
  const files = new ConfigFiles(options.home, CONFIG_KEYS);
  const config = async (): Promise<ClusterConfig> => (await files.user(environmentKeys)).kubernetes ?? {};
  return combineBackends({
    docker,
    local: localBackend(options),
    kubernetes: kubernetesBackend({ ...options, config, builder: docker }),
  } satisfies Record<(typeof SANDBOXES)[number], BackendDefinition>);
}

/** Every key of both config files. `npm run docs` writes their reference from this. */
export const CONFIG_KEYS: ConfigKeys = {
  $schema: configKey('both', z.string().optional().describe('A JSON schema, for your editor. Belay ignores it.')),
  ...environmentKeys,
  ...repositoryKeys,
  ...modelKeys,
  ...connectionKeys,
  ...Object.fromEntries(FEATURES.flatMap(({ config = {} }) => Object.entries(config))),
  ...cleanUpKeys,
};

/** Builds the options from environment variables, which name the store, the container engine and the API keys. */
export function defaultOptions(env: NodeJS.ProcessEnv, assets = __dirname): HarnessOptions {
  const home = defaultHome(env);
  const backend = allBackends({ assets, home, env });
  return { home, userHome: homedir(), assets, backend, keys: keysFromEnvironment(env), env };
}

/** The entry to Belay for every front end. */
export function createHarness(options: HarnessOptions): Harness {
  return new Harness(options);
}

/** A project, or a folder, which stands for the project that the user's stored answer gives. See `Harness.project`. */
export type ProjectOrFolder = Project | string;

/** All sessions of one store, and all that a front end can ask about a folder. */
export class Harness {
  readonly home: string;
  readonly config: ConfigFiles;
  readonly models: ModelCatalog;
  readonly attachments = attachments;
  private readonly host: Host;
  private readonly breakers = breakers();
  private warmSandbox: WarmSandbox<Session> | undefined;

  constructor(options: HarnessOptions) {
    if (options.isTrusted) requireTrust(options.isTrusted);
    this.home = options.home;
    this.host = hostOf(options);
    this.config = this.host.config;
    this.models = modelCatalog(this.host);
  }

  /** What a session in this folder copies: the folder alone or, with consent, the whole repository around it. */
  async project(place: ProjectOrFolder, consent?: RepositoryConsent): Promise<Project> {
    if (typeof place === 'string') return chooseProject(this.host, projectRoot(place, this.home), consent);
    return { root: projectRoot(place.root, this.home), folder: place.folder };
  }

  /** Creates a session. It checks the folder, the model and the model's API key before it stores the session. */
  async create(place: ProjectOrFolder, settings: Settings, consent?: RepositoryConsent): Promise<Session> {
    const checked = checkSettings(settings);
    const project = await this.project(place, consent);
    await this.requireUsable(project, checked);
    // A sandbox that was started before the user agreed to the whole repository has only the folder.
    if (project.folder && this.warmSandbox?.project.root === workingFolder(project)) await this.discardWarmSandbox();
    const warm = isDeepStrictEqual(this.warmSandbox?.project, project) ? this.warmSandbox : undefined;
    if (warm) this.warmSandbox = undefined;
    return (await warm?.takeOver(checked)) ?? this.load(storeNewSession(this.home, project, checked));
  }

  /** Creates a session for each of these settings, to try one task several times. The caller closes them. */
  async createAttempts(place: ProjectOrFolder, settings: Settings[]): Promise<Attempts<Session>> {
    const checked = settings.map(checkSettings);
    (await import('./features/attempts/attempts')).requireRankable(checked);
    const project = await this.project(place);
    for (const each of checked) await this.requireUsable(project, each);
    return this.attempts(storeAttempts(this.home, project, checked).map((id) => this.load(id)));
  }

  /** Takes open sessions, in the order of their numbers, as attempts that can be ranked. */
  async attempts(sessions: Session[]): Promise<Attempts<Session>> {
    return new (await import('./features/attempts/attempts')).Attempts(sessions);
  }

  /** The sessions that are left of a set of attempts, in the order of their numbers. */
  attemptSummaries({ sessions }: Attempt): SessionSummary[] {
    return sessions.map((id) => summaryOf(this.home, id)).filter((each) => each.attempt);
  }

  /**
   * Creates a session that no list shows, for one reply without tools. The caller removes it afterwards. If its process
   * dies first, `sweepOrphans` does.
   */
  async createUnlisted(place: ProjectOrFolder, settings: Settings): Promise<Session> {
    const checked = checkSettings(settings);
    const project = await this.project(place);
    await openProvider(checked, this.host.keys);
    openStore(this.home);
    return this.load(storeNewSession(this.home, project, checked, { isListed: false }));
  }

  /** `name` is an id, the start of one, or `last` for the newest session of the folder that holds `cwd`. */
  async open(name: string, cwd: string): Promise<Session> {
    return this.sessionOf(await readSession(this.home, findSession(this.home, name, cwd)));
  }

  /**
   * Creates a session that continues from a point in another session. That other session is not changed, and may be
   * running. A fork from just before a message gets that message's mode, unless `settings` names a mode.
   */
  async fork(id: string, target: HistoryTarget, settings: Settings): Promise<Session> {
    const checked = checkSettings(settings);
    await openProvider(checked, this.host.keys);
    const session = this.load(storeFork(this.home, this.stored(id), target, checked));
    await session.execute({ type: 'sync' }).catch(async (error: unknown) => {
      await session.close();
      throw error;
    });
    return session;
  }

  /** Lists sessions, newest first, and each set of attempts as one. With `folder`, lists only the sessions whose project contains that folder. */
  async list(folder?: string): Promise<SessionSummary[]> {
    await renewLongSummaries(this.home);
    return withAttemptsAsOne(listSessions(this.home, folder));
  }

  /** The last events of a long session, to show while the whole log loads. Empty for a short session. */
  async tail(id: string): Promise<SessionEvent[]> {
    return logTail(storePaths.log(this.home, findSession(this.home, id, this.home)), new BlobStore(this.home));
  }

  /** Deletes a session, with its pending changes and its sandbox. With the attempt that stands for the others in lists, those go too. */
  async remove(name: string, cwd: string): Promise<{ id: string; others: string[]; warnings: string[] }> {
    const id = findSession(this.home, name, cwd);
    const { sessions = [] } = summaryOf(this.home, id).attempt ?? {};
    const [first, ...rest] = leaderFirst(sessions.map((each) => summaryOf(this.home, each))).map((each) => each.id);
    const others = first === id ? rest : [];
    const warnings: string[] = [];
    for (const each of [id, ...others]) warnings.push(...(await removeSession(this.host, each)));
    return { id, others, warnings };
  }

  /**
   * Starts a sandbox with a copy of the folder, for the next session that is created in that folder to take over. It
   * adds no session to the user's list, asks no question, pulls and builds no image, and runs none of the project's
   * code. Returns whether the sandbox is ready.
   */
  async warm(folder: string, settings: Settings): Promise<boolean> {
    const project = await this.project(folder);
    const discarded = isDeepStrictEqual(this.warmSandbox?.project, project) ? undefined : this.discardWarmSandbox();
    this.warmSandbox ??= new WarmSandbox(this.host, project, (id) => this.load(id));
    const [isReady] = await Promise.all([this.warmSandbox.warm(settings), discarded]);
    return isReady;
  }

  /** Removes the sandbox that `warm` started, unless a session has taken it over. */
  async discardWarmSandbox(): Promise<void> {
    const discarded = this.warmSandbox;
    this.warmSandbox = undefined;
    await discarded?.discard();
  }

  /** What all sessions have spent since local midnight. */
  costToday(): Cost {
    return costToday(this.home);
  }

  cleanUp(options: CleanUpOptions): Promise<CleanUpReport> {
    return cleanUp(this.host, options);
  }

  /** The cheap part of a clean-up: stops sandboxes that no live process owns, and deletes those of deleted sessions. */
  sweepOrphans(): Promise<SandboxReport> {
    return sweepSandboxes(this.host, { thorough: false });
  }

  /**
   * Describes what runs this kind of sandbox, such as the container engine. Rejects with a Problem if it is not
   * available.
   */
  describeSandbox(sandbox: Settings['sandbox'], signal: AbortSignal): Promise<string> {
    return this.host.backend.describe(sandbox, signal);
  }

  /** What the user should know before choosing this kind of sandbox. */
  sandboxWarning(sandbox: Settings['sandbox']): string | undefined {
    return this.host.backend.info(sandbox).warning;
  }

  async doctor(request: DoctorRequest): Promise<DoctorFinding[]> {
    return (await import('./features/doctor/doctor')).runDoctor(this.host, request);
  }

  /**
   * Sets a key in a project's config or, without `root`, in the user's config. A `value` of `undefined` removes the
   * key. Returns whether the file changed.
   */
  saveConfig(root: string | undefined, path: string[], value: unknown): Promise<boolean> {
    return saveConfigValue(this.config, root, path, value);
  }

  /** Adds withheld or ignored files, named from the project's root, to its sandboxes. Returns a confirmation to show to the user. */
  async include(place: ProjectOrFolder, paths: string[]): Promise<string> {
    return (await import('./environment/include')).addIncluded(this.config, await this.project(place), paths);
  }

  /** The user's stored consents: those for this folder, and those for all folders. */
  grants(folder: string): Promise<StoredGrant[]> {
    return storedGrants(this.home, realPath(folder));
  }

  revoke(folder: string, grant: StoredGrant): Promise<void> {
    return revokeGrant(this.home, realPath(folder), grant);
  }

  /** The instructions that the model would get in a new session in this folder. */
  async instructions(folder: string): Promise<InstructionsReport> {
    return reportInstructions(await this.rootsOf(folder), this.config);
  }

  /** The rules of this folder and of the user, and what is wrong with the files that were left out. */
  async rules(folder: string): Promise<{ rules: RuleSummary[]; problems: string[] }> {
    return listRules(this.home, await this.project(folder));
  }

  /** Tests the rules against their examples and each other. Only a rule with a command needs a sandbox. */
  async testRules(folder: string, request: RuleTestRequest = {}): Promise<RulesReport> {
    const { testRules } = await import('./features/corrections/test-rules');
    return testRules(this.host, await this.project(folder, { trustProject: request.trustProject }), request);
  }

  /** The skills of this folder and of the user. */
  async listSkills(place: ProjectOrFolder): Promise<Skill[]> {
    return (await listSkills(await this.rootsOf(place))).skills;
  }

  /** The task templates of this folder, of the user and of Belay, and what is wrong with those that were left out. */
  async tasks(place: ProjectOrFolder): Promise<TaskTemplates> {
    const { root, folder } = await this.rootsOf(place);
    return readTaskTemplates(this.home, root, folder);
  }

  async task(place: ProjectOrFolder, name: string): Promise<TaskTemplate> {
    return findTaskTemplate(await this.tasks(place), name);
  }

  /** Fills in a task template, and returns the message. Send it with the template's `mode` and `tools`. */
  async writeTask(place: ProjectOrFolder, task: TaskTemplate, inputs: TemplateInputs): Promise<string> {
    const project = await this.project(place);
    const describeSandbox = (): Promise<string> => sandboxText(this.host, project, inputs.settings ?? {});
    return templateMessage({ ...this.host, ...project, describeSandbox }, task, inputs);
  }

  /** The files that a sandbox would be given, sorted: none that is ignored or has a secret's name. */
  async projectFiles(root: string): Promise<string[]> {
    const worker = new WorkerClient(this.host.assets, this.home);
    return (await worker.run('listPaths', root).finally(() => worker.close())).sort();
  }

  /** How the folder differs from its last commit, as text for the model. Empty if it does not. */
  uncommittedChanges(root: string): Promise<string> {
    return changesText(root, 'folder', () => this.projectFiles(root));
  }

  /** The roles of this folder, of the user and of Belay. */
  async roles(place: ProjectOrFolder): Promise<Roles> {
    return listRoles(this.home, await this.rootsOf(place));
  }

  /** The teams of this folder, of the user and of Belay. */
  async teams(place: ProjectOrFolder): Promise<Teams> {
    return (await import('./features/teams/teams')).listTeams(this.home, await this.rootsOf(place));
  }

  /** What the agent remembers of this folder, for the user to read and change. */
  memory(folder: string): ProjectMemory {
    const root = projectRoot(folder, this.home);
    openStore(this.home);
    return new ProjectMemory({ home: this.home, root }, new Secrets(this.host, folderAlone(root)));
  }

  /** This folder's MCP servers, with their prompts, resources and logins. */
  async mcp(place: ProjectOrFolder): Promise<FolderServers> {
    const { FolderServers } = await import('./features/mcp/folder-servers');
    const { home, env, keys } = this.host;
    const project = await this.project(place);
    openStore(home);
    const vault = keys.vault ?? fileVault(home);
    return new FolderServers({ home, ...project, env, secrets: new Secrets(this.host, project), vault }, this.config);
  }

  /** Exports a session as an eval case, into a new folder. */
  async saveCase(session: Session, request: SaveRequest): Promise<SavedCase> {
    return (await import('./analysis/evals/cases/save-case')).saveCase(this.home, session, request);
  }

  /** Runs suites of eval cases. Their sessions are kept in separate stores, so the user's lists do not show them. */
  async evals(options: Pick<EvalHost, 'trustProject' | 'image' | 'signal' | 'warn'>): Promise<Evals> {
    const { Evals } = await import('./analysis/evals/evals');
    // The keys stay the user's, with the gateways that the user's config names.
    const optionsFor = (home: string): Host => ({ ...hostOf(this.optionsFor(home)), keys: this.host.keys });
    return new Evals({ ...options, home: this.home, optionsFor, features: FEATURES });
  }

  /** Opens the session of an eval's attempt, by its id or the start of it. */
  async openAttempt(id: string): Promise<Session | undefined> {
    const { storeOfAttempt } = await import('./analysis/evals/run/run-folder');
    const store = /^[0-9a-f]+$/.test(id) ? storeOfAttempt(this.home, id) : undefined;
    return store === undefined ? undefined : new Harness(this.optionsFor(store)).open(id, store);
  }

  /** Runs a session's recorded calls again in a sandbox that it then deletes. It needs no model and no folder. */
  async replay(id: string, request: ReplayRequest): Promise<ReplayReport> {
    return (await import('./analysis/replay/replay')).replay(this.host, this.stored(id), request);
  }

  /** Reads a JSON Schema for the setting `outputSchema`. Rejects with a Problem if it cannot be used. */
  readOutputSchema(file: string): Promise<Settings['outputSchema']> {
    return readOutputSchema(file);
  }

  /** Reads a text file of up to 1 MiB that the user wrote, such as a plan. Undefined if there is none. */
  async readText(file: string): Promise<string | undefined> {
    return (await readSettingsText(file))?.text;
  }

  private async requireUsable(project: Project, settings: Settings): Promise<void> {
    chooseFolders(settings.addDirs ?? [], project, this.home);
    if (hasTeam(settings)) await (await import('./features/teams/teams')).findTeam(this.home, project, settings.team);
    await openProvider(settings, this.host.keys);
    openStore(this.home);
  }

  /** Where the Markdown files of the project and of the user are. Unlike `project`, it takes any folder. */
  private async rootsOf(place: ProjectOrFolder): Promise<SkillRoots & Project> {
    const { root, folder } = typeof place === 'string' ? await chooseProject(this.host, realPath(place)) : place;
    return { home: this.home, userHome: this.host.userHome, root, folder };
  }

  private optionsFor(home: string): HarnessOptions {
    const { env, assets, proxy, limits, warn } = this.host;
    return { ...defaultOptions({ ...env, BELAY_HOME: home }, assets), proxy, limits, warn };
  }

  private stored(id: string): StoredSession {
    return loadSession(this.home, findSession(this.home, id, this.home));
  }

  private load(id: string): Session {
    return this.sessionOf(loadSession(this.home, id));
  }

  private sessionOf(stored: StoredSession): Session {
    return new Session(this.host, stored, { features: FEATURES, breakers: this.breakers });
  }
}

/** A session, with what the features and the analysis can tell about it. */
export class Session extends CoreSession {
  /** The path by which the model knows the project. */
  readonly sandboxRoot = SANDBOX_ROOT;
  private readonly children = new ChildLogs(this.services.workspace.log, this.services.workspace.blobs);

  /**
   * The checks' verdict on the pending changes. With `readsFolder`, the verdict also counts as stale if the user has
   * edited files since the last sync.
   */
  async checks(options: { readsFolder?: boolean } = {}): Promise<CheckStatus> {
    await this.catchUpWithLog();
    return this.healing(() => checkStatus(this.services.workspace, this.settings.checks, options));
  }

  /**
   * The encodings to try for a file: first those that the project declares, counting pending changes to its config
   * files, and then the editor's `encoding`.
   */
  async declaredEncodings(path: string, { encoding }: Pick<Settings, 'encoding'> = this.settings): Promise<string[]> {
    const project = { root: this.root, settings: { encoding }, content: this.content.bind(this) };
    return proposedEncodings(project, (await this.review()).files, path);
  }

  /** Copies an image of the log to a file whose extension a viewer knows, and returns its path. */
  saveImage({ blob, mediaType }: { blob: string; mediaType: string }): string {
    const { home } = this.services.host;
    const extension = /^image\/(png|jpeg|gif|webp)$/.exec(mediaType)?.[1] ?? 'bin';
    const file = join(storePaths.session(home, this.id), `${blob.slice(0, 12)}.${extension}`);
    copyFileSync(storePaths.blob(home, blob), file);
    return file;
  }

  /** What `Harness.saveCase` would make of this session, for the user to confirm. */
  draftCase(): CaseDraft {
    return draftCase(this);
  }

  /** All that a subagent of this session did, from its own log. */
  subagentEvents(agentId: string): SessionEvent[] {
    return ownEvents(this.children.of(agentId));
  }

  /** The branch as rows in time, subagents included. */
  timeline(): Timeline {
    return timelineOf({
      events: this.events,
      history: this.services.workspace.log.all,
      subagentEvents: (agentId) => this.subagentEvents(agentId),
      cost: this.cost.total,
      now: this.status === 'running' ? Date.now() : undefined,
    });
  }

  /** Writes the timeline as one HTML file, with secrets redacted. */
  async exportTrace(file: string): Promise<void> {
    const { host, workspace, environment } = this.services;
    await environment.secrets.learn();
    const { secrets } = environment.secrets.redactor;
    const childLog = (agentId: string): EventLog => this.children.of(agentId);
    await exportTrace({ sessionId: this.id, log: workspace.log, childLog, secrets, assets: host.assets }, file);
  }

  /** What the model was sent for a step, part by part. By default, what it would be sent next. */
  async inspect(step?: number): Promise<Inspection> {
    const { prices } = await this.services.host.config.user(budgetKeys);
    return inspect(this.events, await pricesFor(this.events, prices), step);
  }
}

function hostOf(options: HarnessOptions): Host {
  const { env = process.env } = options;
  const config = new ConfigFiles(options.home, CONFIG_KEYS);
  return { ...options, env, config, keys: withConnections(options.keys, config, env) };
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
