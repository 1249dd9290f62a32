import type { Sandbox } from '../../sandbox/sandbox';
import type { Budget } from '../limits/budget';
import type { BlobStore } from '../log/blobs';
import type { EventLog } from '../log/event-log';
import type { Lineup } from '../models/models';
import type { Settings } from '../protocol/settings';
import type { SessionUpdate } from '../protocol/updates';
import type { Tool } from '../tools/tool';
import type { Ability } from './ability';

/** All that a turn is given. */
export interface TurnContext {
  sessionId: string;
  /** Set in a subagent's turn. */
  agentId?: string;
  settings: Settings;
  lineup: Lineup;
  budget: Pick<Budget, 'meter' | 'beforeStep'>;
  abilities: Ability[];
  /** Those of the abilities. */
  tools: Tool[];
  log: EventLog;
  blobs: BlobStore;
  signal: AbortSignal;
  /** For the screen alone. */
  show(update: SessionUpdate): void;
  /** Waits for the last checkpoint, and for the user's decisions to reach the sandbox. */
  sandbox(): Promise<Sandbox>;
  /** Starts a checkpoint without waiting for it, so that it is taken while the model thinks. */
  checkpoint(wrote: string[]): void;
  /** The sandbox if one is running. Starts none, and waits for nothing. */
  workingSandbox(): Sandbox | undefined;
}
