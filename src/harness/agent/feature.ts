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

/** A plug-in, such as checks or memory. `harness.ts` lists all of them, and the lower layers know none by name. */
export interface Feature {
  /** The feature's keys in the config files. Read them with `workspace.config`. */
  config?: ConfigKeys;
  /** Whether it takes part in a turn that has no tools and no sandbox, such as one that writes a commit message. */
  withoutTools?: true;
  /** Runs for every session that is opened, so it must do no work yet. */
  open(session: SessionServices): SessionHooks;
}

/** The parts of a session that a feature can use. Pass a function only the members that it needs. */
export interface SessionServices {
  id: string;
  host: Host;
  workspace: Workspace;
  environment: Environment;
  models: Models;
  control: SessionControl;
}

/** Lets a feature coordinate its work with the session's turns and lock. */
export interface SessionControl {
  readonly settings: Settings;
  readonly isInTurn: boolean;
  /**
   * The signal for checks, which can run during or between turns. Stop aborts it, and replaces it with a new signal.
   */
  readonly checkSignal: AbortSignal;
  /**
   * Runs `action` under the session's lock, which keeps other processes from writing to the log. Outside a turn, append
   * to the log only inside this call. Calls may nest.
   */
  withLock<Result>(action: () => Result | Promise<Result>): Promise<Result>;
  /** Runs `work` under the session's lock, or rejects if a turn is running. Stop aborts the signal. */
  betweenTurns<Result>(work: (signal: AbortSignal) => Result | Promise<Result>): Promise<Result>;
  /** What `sideRequest` needs to ask a model: the models, the log, and a new budget with the limits of one turn. */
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
  /** Handlers for the feature's commands. The commands' schemas are in `protocol/commands.ts`. */
  commands?: CommandHandlers;
  /** Marks pending files that Accept All and automatic accepts must leave for a closer look. */
  flags?: Flagger;
  /** Runs as each turn starts, after the project's files are synced and the environment is prepared. */
  turn?(start: TurnStart): TurnHooks | Promise<TurnHooks>;
  /** Runs after a turn of this process has logged its end. */
  turnEnded?(): void;
  /** Runs after an accept or a commit has succeeded. */
  accepted?(): Promise<void>;
  /** Runs after a process died in mid-turn. It closes what the feature left open in the log, such as a question. */
  recover?(): void;
  /** Runs when the session closes, after its turn has stopped and before its sandbox does. */
  close?(): Promise<void>;
}

export interface TurnStart {
  /**
   * `work` is a normal turn, and `answer` is a turn without tools. A `compact` turn only summarises, so a feature
   * should ask the user nothing and start nothing in it.
   */
  kind: 'work' | 'answer' | 'compact';
  settings: Settings;
  trustProject?: boolean;
  signal: AbortSignal;
}

/** What one feature adds to a turn. The loop knows features only in this shape, and asks them in order. */
export interface TurnHooks {
  /** A change in the list of names starts a new epoch, so offer the same tools throughout a session. */
  tools?: Tool[];
  /** Filters or extends the tools that all features offer. It is called before each step. */
  selectTools?(tools: Tool[]): Tool[];
  /** The models that answer in place of the session's own, if any. */
  models?(): Promise<Model[]> | undefined;
  /** The feature's part of the system text. It is read only when an epoch starts, so send later changes in a note. */
  instructions?(): Promise<Instruction[]>;
  /**
   * Text that must survive a compaction word for word. Each compaction calls this, and puts the text after its summary.
   */
  kept?(log: EventLog): string | undefined;
  /** May append notes, or throw a Problem to end the turn. */
  beforeStep?(turn: TurnContext): void | Promise<void>;
  /**
   * Return a string to refuse the call: the model gets it as the call's result. May throw a Problem to end the turn.
   */
  beforeCall?(call: ValidCall, turn: TurnContext): Promise<string | undefined> | string | undefined;
  /** May return a changed output. May also throw a Problem to end the turn, in which case the output is not logged. */
  afterCall?(
    call: ValidCall,
    output: ToolOutput,
    turn: TurnContext,
  ): Promise<ToolOutput | undefined> | ToolOutput | undefined;
  /**
   * Checks a part of a subagent's report. Return a string to replace that part. May throw a Problem to end the turn.
   */
  beforeReport?(text: string, part: 'message' | 'merge'): string | undefined;
  /**
   * The model has finished. To make it go on, return true after `turn.log.append({ type: 'note', source, text })`, where
   * `source` names the feature to the user. Do so a bounded number of times. Later features are not asked in that round.
   */
  beforeStop?(turn: TurnContext): boolean | Promise<boolean>;
  /** Runs when the model has finished and no `beforeStop` made it go on. May throw a Problem to fail the turn. */
  afterStop?(): void;
  /** Runs once the loop has ended, in whatever way. */
  close?(): Promise<void>;
}
