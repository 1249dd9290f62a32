import type { Instruction } from '../protocol/instructions';
import type { EventLog } from '../store/event-log';
import type { Tool, ToolOutput, TurnContext, ValidCall } from './turn';

/** What one feature adds to a turn. The loop knows features only in this shape, and asks them in order. */
export interface TurnHooks {
  /** A change of their names starts a new epoch, so they should hold steady through a session. */
  tools?: Tool[];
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
  /** Judges a part of a subagent's report. A string stands in for it. May throw a Problem to end the turn. */
  beforeReport?(text: string, part: 'message' | 'merge'): string | undefined;
  /** The model has finished. To make it go on, append a note that says why and give true, a bounded number of times. */
  beforeStop?(turn: TurnContext): boolean | Promise<boolean>;
}
