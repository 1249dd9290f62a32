import type { SandboxBackend, StartOptions } from '../../sandbox/backend';
import type { Sandbox } from '../../sandbox/sandbox';
import type { Terminal } from '../../sandbox/shell';
import type { Pruned } from '../../sandbox/upkeep';
import type { SavedCase, SaveRequest } from '../analysis/evals/save-case';
import type { StoredGrant } from '../environment/consent/grants';
import type { ProxySetting } from '../environment/network/upstream-proxy';
import type { CleanSandbox } from '../features/checks/check-sandbox';
import type { StackReport } from '../features/instructions/report';
import type { FolderServers } from '../features/mcp/folder-servers';
import type { ProjectMemory } from '../features/memory/project-memory';
import type { Roles } from '../features/roles/roles';
import type { Skill } from '../features/skills/list-skills';
import type { Task, Tasks } from '../features/task-templates/list-tasks';
import type { TaskInputs } from '../features/task-templates/write-task';
import type { KeySource } from '../llm/providers/provider';
import type { CheckStatus } from '../protocol/checks';
import type { Command, CommandResults, HistoryTarget } from '../protocol/commands';
import type { Cost, CostTotal } from '../protocol/cost';
import type { SessionEvent } from '../protocol/events';
import type { Finding } from '../protocol/findings';
import type { Gauges } from '../protocol/gauges';
import type { Inspection } from '../protocol/inspection';
import type { LanguageServers } from '../protocol/language-servers';
import type { McpServerEntry } from '../protocol/mcp';
import type { ReplayReport } from '../protocol/replay';
import type { Review, Version } from '../protocol/review';
import type { RulesReport, RuleSummary } from '../protocol/rules';
import type { LimitSettings, Settings } from '../protocol/settings';
import type { StepDiff } from '../protocol/step-diff';
import type { Timeline } from '../protocol/timeline';
import type { SessionUpdate } from '../protocol/updates';
import type { TerminalRequest } from './terminals';

/** What a front end gives the harness. */
export interface HarnessOptions {
  /** The store's folder; see `defaultHome`. */
  home: string;
  /** The folder that holds the built `worker.js`. */
  assets: string;
  backend: SandboxBackend;
  keys: KeySource;
  /** Whether a person is there to answer questions. Otherwise each is answered with a no. */
  canAsk?: boolean;
  /** Whether a project's files may configure Belay; by default they may. See `projectConfigApplies`. */
  isTrusted?: (root: string) => boolean;
  /** The user's environment variables; by default this process's. */
  env?: NodeJS.ProcessEnv;
  /** The user's home folder, where other agents keep skills. Without it, those are not looked for. */
  userHome?: string;
  /** The front end's own proxy setting, read for each connection that the sandbox makes. */
  proxy?: () => ProxySetting;
  /** The front end's own limits, read before each request. They hold in every session, and none stores them. */
  limits?: () => LimitSettings;
  /** Shows a fault that belongs to no command, such as spans that were lost. By default, `process.emitWarning`. */
  warn?: (text: string) => void;
  /** The front end's own MCP servers. They count as the user's, whose config wins where a name is in both. */
  mcpServers?: Record<string, McpServerEntry>;
  /** Only an editor has them. */
  languageServers?: LanguageServers;
}

/** All sessions of one store. */
export interface Harness {
  /** Checks the folder, the model and its key before it stores anything. */
  create(root: string, settings: Settings): Promise<Session>;
  /**
   * Starts a sandbox with a copy of the folder, which the next session that is created there takes over. It stores no
   * session, asks nothing, pulls and builds nothing, and runs nothing of the project's. Says whether it is ready.
   */
  warm(root: string, settings: Settings): Promise<boolean>;
  /** Removes that sandbox, unless a session has it. */
  discardSpare(): Promise<void>;
  /**
   * A new session that goes on from a point of another, which is left as it is and may be running. Before a
   * message, it takes that message's mode unless the settings name one.
   */
  fork(id: string, target: HistoryTarget, settings: Settings): Promise<Session>;
  /** `name` is an id, the start of one, or `last` for the newest session of the folder that holds `cwd`. */
  open(name: string, cwd: string): Promise<Session>;
  /** The last events of a long session, to show while it is opened. None for a short one. */
  tail(id: string): Promise<SessionEvent[]>;
  /** Newest first; with `folder`, only those of the projects that hold it. */
  list(folder?: string): Promise<SessionSummary[]>;
  /** What all sessions have spent since local midnight. */
  costToday(): Cost;
  /** Deletes a session, with its pending changes and its sandbox. */
  remove(name: string, cwd: string): Promise<{ id: string; warnings: string[] }>;
  /** What a new session in this folder would be told. */
  instructions(folder: string): Promise<StackReport>;
  /** The rules of this folder and of the user, and what is wrong with the files that were left out. */
  rules(folder: string): Promise<{ rules: RuleSummary[]; problems: string[] }>;
  /** Tests the rules against their examples and each other. Only a rule with a command needs a sandbox. */
  testRules(folder: string, request?: RuleTestRequest): Promise<RulesReport>;
  /** The skills of this folder and of the user. */
  listSkills(folder: string): Promise<Skill[]>;
  /** The task templates of this folder, of the user and of Belay. Those that are wrong are left out. */
  listTasks(folder: string): Promise<Task[]>;
  /** The same, with what is wrong. */
  tasks(folder: string): Promise<Tasks>;
  task(folder: string, name: string): Promise<Task>;
  /** The message that a task stands for. Send it with the task's `mode` and `tools`. */
  writeTask(folder: string, task: Task, inputs: TaskInputs): Promise<string>;
  /** The roles of this folder, of the user and of Belay. */
  roles(folder: string): Promise<Roles>;
  /** What the user has allowed for this folder, and for all. */
  grants(folder: string): Promise<StoredGrant[]>;
  revoke(folder: string, grant: StoredGrant): Promise<void>;
  /** What the agent remembers of this folder, for the user to read and change. */
  memory(folder: string): ProjectMemory;
  /** This folder's MCP servers, with their prompts, resources and logins. */
  mcp(folder: string): Promise<FolderServers>;
  /** Exports a session as an eval case, into a new folder. */
  saveCase(session: Session, request: SaveRequest): Promise<SavedCase>;
  cleanUp(options: CleanUpOptions): Promise<CleanUpReport>;
  /** The cheap part of a clean-up: stops sandboxes that have no owner, and deletes those of deleted sessions. */
  sweepOrphans(): Promise<SandboxReport>;
  /** Which container engine answers. Rejects with a Problem when none does. */
  describeEngine(signal: AbortSignal): Promise<string>;
  doctor(request: DoctorRequest): Promise<Finding[]>;
  /** Runs a session's recorded calls again in a sandbox that it then deletes. It needs no model and no folder. */
  replay(id: string, request: ReplayRequest): Promise<ReplayReport>;
}

export interface ReplayRequest extends StartOptions {
  /** Commands that reached these hosts run again, with the same effects there. */
  allowHosts?: string[];
  /** Agrees to the recorded project's packages, services, variables and included files. */
  trustProject?: boolean;
}

export interface DoctorRequest extends StartOptions {
  root: string | undefined;
  /** Throws a Problem when they are wrong, which is then a finding. */
  settings(): Settings;
  onFinding(finding: Finding): void;
}

export interface RuleTestRequest extends Pick<Settings, 'image' | 'sandbox'> {
  trustProject?: boolean;
  signal?: AbortSignal;
}

export interface SandboxReport {
  /** The sessions whose sandboxes ran without an owner. */
  stopped: string[];
  removed: Pruned[];
  warnings: string[];
}

export interface CleanUpOptions {
  quotaGb?: number;
  /** Only find what would be deleted. */
  dryRun?: boolean;
}

export interface CleanUpReport {
  removed: SessionSummary[];
  sandboxes: Omit<SandboxReport, 'warnings'>;
  /** From the store alone. */
  freedBytes: number;
  storeBytes: number;
  warnings: string[];
}

/** `interrupted`: its process died during a turn. `damaged`: its log cannot be opened. */
export type SessionStatus = 'new' | 'running' | 'done' | 'stopped' | 'limit' | 'failed' | 'interrupted' | 'damaged';

export interface SessionSummary {
  id: string;
  root: string;
  title: string;
  model: string;
  status: SessionStatus;
  steps: number;
  /** Absent when the log is damaged, or records no request. */
  cost?: CostTotal;
  pendingFiles: number;
  createdAt: number;
  updatedAt: number;
}

/**
 * One conversation and its proposal. Any number of processes may have it open. The one that is carrying out a command
 * holds the writer's lease, and meanwhile the others' commands are refused with `session_busy`.
 */
export interface Session {
  readonly id: string;
  readonly root: string;
  readonly title: string;
  readonly settings: Settings;
  readonly status: SessionStatus;
  /** Of every branch. */
  readonly cost: Cost;
  /** The current branch, oldest first. */
  readonly events: readonly SessionEvent[];
  /** What was wrong with the log when it was read, and the changes that the store has lost since, in words for the user. */
  readonly damage: readonly string[];
  /** The ports that listen in a sandbox that this process runs. */
  readonly ports: readonly number[];

  execute<C extends Command>(command: C): Promise<CommandResults[C['type']]>;
  /** Also delivers what other processes append. Returns the function that unsubscribes. */
  subscribe(listener: (update: SessionUpdate) => void): () => void;

  review(): Promise<Review>;
  /** The verdict on the pending changes. With `readsFolder`, edits of the user's that no sync has seen make it stale. */
  checks(options?: { readsFolder?: boolean }): Promise<CheckStatus>;
  /** The pending changes as a patch that `git apply` takes. */
  patch(): Promise<Buffer>;
  /** What the checkpoint with this event id changed. */
  stepDiff(checkpoint: number): Promise<StepDiff>;
  /** How full the context and the nearest limit are. */
  gauges(): Promise<Gauges>;
  /** The bytes of a version that a review names; none for `null`. */
  content(version: Version): Promise<Buffer>;
  /** The body of a request exactly as it was sent, counted from 1. */
  requestBody(number: number): string;
  /** All that a subagent of this session did, from its own log. */
  subagentEvents(agentId: string): SessionEvent[];
  /** The branch as rows in time, subagents included. */
  timeline(): Timeline;
  /** Writes the timeline as one HTML file, with secrets redacted. */
  exportTrace(file: string): Promise<void>;
  /** What the model was sent for a step, part by part. By default, what it would be sent next. */
  inspect(step?: number): Promise<Inspection>;

  /** A shell for the user in the sandbox, which is started if need be. */
  openTerminal(request: TerminalRequest): Promise<Terminal>;
  /** The same sandbox, for an MCP server that the user asks for. */
  sandbox(signal: AbortSignal): Promise<Sandbox>;

  /** Lends out the checks' sandbox, with the user's files and none of the pending changes. `stop` ends the loan. */
  withCheckSandbox<Result>(trustProject: boolean, use: (clean: CleanSandbox) => Promise<Result>): Promise<Result>;

  /** Starts a sandbox that has stopped, within the bounds of `Harness.warm`. A failure is left for the next turn. */
  warm(settings: Settings): Promise<void>;

  /** Stops a running turn and the sandbox. Nothing is deleted. */
  close(): Promise<void>;
}
