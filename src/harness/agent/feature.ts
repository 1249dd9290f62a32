import { Environment } from '../environment/environment';
import { Budget } from '../llm/budget/budget';
import type { Model } from '../llm/models/fallback';
import { Models } from '../llm/models/models';
import type { Command, CommandOf, CommandResults } from '../protocol/commands';
import type { Instruction } from '../protocol/content';
import type { SessionUpdate } from '../protocol/events';
import type { Settings } from '../protocol/settings';
import type { ConfigKeys } from '../store/config/config-files';
import type { EventLog } from '../store/event-log';
import type { Flagger, Workspace } from '../workspace/state/workspace';
import type { Host } from './host';
import type { Tool, ToolOutput, ValidCall } from './tool';
import type { SideRequestContext, TurnContext } from './turn-context';

/** One thing that Belay can do. `harness.ts` lists all of them, and nothing below `features/` knows any by name. */
export interface Feature {
  /** Its keys in the config files. Read them with `workspace.config`. */
  config?: ConfigKeys;
  /** Whether it takes part in a turn that has no tools and no sandbox, such as one that writes a commit message. */
  withoutTools?: true;
  /** Runs for every session that is opened, so it must do no work yet. */
  open(session: SessionServices): SessionHooks;
}

/** What a session lends to a feature. Pass on only the members that a function uses. */
export interface SessionServices {
  id: string;
  host: Host;
  workspace: Workspace;
  environment: Environment;
  models: Models;
  control: SessionControl;
}

/** How a feature's work fits in with the session's own. */
export interface SessionControl {
  readonly settings: Settings;
  readonly isInTurn: boolean;
  /** For checks, which run beside any turn. Stop aborts this signal, and a new one then takes its place. */
  readonly checkSignal: AbortSignal;
  /** Keeps other processes from writing to the log. Outside a turn, append only under it. Calls may nest. */
  withLock<Result>(action: () => Result | Promise<Result>): Promise<Result>;
  /** Takes the lock for work that must not meet a turn. It is refused during one, and Stop aborts the signal. */
  betweenTurns<Result>(work: (signal: AbortSignal) => Result | Promise<Result>): Promise<Result>;
  /** The models, the log and a fresh budget of one turn's size. Pass it to `sideRequest` to ask a model. */
  modelContext(settings: Settings, signal: AbortSignal): Promise<SideRequestContext & { budget: Budget }>;
  /** Keeps the sandbox from stopping as idle until the returned function is called. */
  keepAwake(): () => void;
  /** Sends an update to the front ends, and not to the log. */
  show(update: SessionUpdate): void;
}

export type CommandHandlers = {
  [Type in Command['type']]?: (command: CommandOf<Type>) => ResultOf<Type> | Promise<ResultOf<Type>>;
};

type ResultOf<Type extends Command['type']> = CommandResults[Type] extends undefined ? void : CommandResults[Type];

/** What a feature adds to a session. */
export interface SessionHooks {
  /** Their schemas are in `protocol/commands.ts`. */
  commands?: CommandHandlers;
  /** Marks pending files that Accept All and automatic accepts must leave for a closer look. */
  flags?: Flagger;
  /** Runs as each turn starts, once the project's files are synced and its environment is agreed. */
  turn?(start: TurnStart): TurnHooks | Promise<TurnHooks>;
  /** Runs after a turn of this process has logged its end. */
  turnEnded?(): void;
  /** Closes what a process that died in mid-turn left open in the log. */
  recover?(): void;
  /** Runs when the session closes, after its turn has stopped and before its sandbox does. */
  close?(): Promise<void>;
}

export interface TurnStart {
  /** `answer` has no tools. `compact` only summarises, so it should ask the user nothing and start nothing. */
  kind: 'work' | 'answer' | 'compact';
  settings: Settings;
  trustProject?: boolean;
  signal: AbortSignal;
}

/** What one feature adds to a turn. The loop knows features only in this shape, and asks them in order. */
export interface TurnHooks {
  /** A change in the list of names starts a new epoch, so offer the same tools throughout a session. */
  tools?: Tool[];
  /** Changes the list of all features' tools. It is asked before each step. */
  selectTools?(tools: Tool[]): Tool[];
  /** The models that answer in place of the session's own, if any. */
  models?(): Promise<Model[]> | undefined;
  /** Its part of the system text, which is read when an epoch starts. Later news must go in a note. */
  instructions?(): Promise<Instruction[]>;
  /** Text that must survive a compaction word for word. It is read at each one, and follows the summary. */
  kept?(log: EventLog): string | undefined;
  /** May append notes, or throw a Problem to end the turn. */
  beforeStep?(turn: TurnContext): void | Promise<void>;
  /** A string refuses the call, and is its result. May throw a Problem to end the turn. */
  beforeCall?(call: ValidCall, turn: TurnContext): Promise<string | undefined> | string | undefined;
  /** May give a changed output, or throw a Problem to end the turn with the output unrecorded. */
  afterCall?(
    call: ValidCall,
    output: ToolOutput,
    turn: TurnContext,
  ): Promise<ToolOutput | undefined> | ToolOutput | undefined;
  /** Checks a part of a subagent's report. A string replaces that part. May throw a Problem to end the turn. */
  beforeReport?(text: string, part: 'message' | 'merge'): string | undefined;
  /**
   * The model has finished. To make it go on, return true after `turn.log.append({ type: 'note', source, text })`, where
   * `source` names the feature to the user. Do so a bounded number of times. Later features are not asked in that round.
   */
  beforeStop?(turn: TurnContext): boolean | Promise<boolean>;
  /** No feature made the model go on. May throw a Problem to end the turn as failed. */
  afterStop?(): void;
  /** Runs once the loop has ended, in whatever way. */
  close?(): Promise<void>;
}
