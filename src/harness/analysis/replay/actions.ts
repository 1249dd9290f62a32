import type { Hook } from '../../features/hooks/feature';
import type { ToolCall } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import type { ReplayPlace } from '../../protocol/reports';
import type { Settings } from '../../protocol/settings';
import type { Tree } from '../../workspace/trees/trees';

/** What a turn's sandbox was made from, as far as the log tells. */
export interface TurnFacts {
  settings: Settings;
  /** The image that the project's files led to. */
  image?: string;
  /** The log shows that system packages were installed, which the user must have agreed to. */
  hadPackages?: boolean;
}

/** One thing that a replay does. `at` is when the recording did it. */
export type Action = { at: number } & (
  | { kind: 'turn'; facts: TurnFacts }
  | { kind: 'userFiles'; base: Tree; ignoreRules: string }
  /** The sandbox came to hold this tree, by something that is not run again. */
  | { kind: 'move'; tree: Tree }
  | { kind: 'compare'; tree: Tree; place: ReplayPlace }
  | { kind: 'newCopy'; tree: Tree }
  | { kind: 'restart' }
  | { kind: 'setup'; command: string }
  | { kind: 'call'; call: ToolCall; result: EventOf<'tool_result'>; place: ReplayPlace }
  | { kind: 'endJobs'; jobs: string[] }
  | { kind: 'hook'; hook: Hook; facts: object }
  | { kind: 'writer'; agentId: string; script: Script }
  | { kind: 'merge'; agentId: string }
);

export type ActionOf<Kind extends Action['kind']> = Extract<Action, { kind: Kind }>;

export interface Script {
  actions: Action[];
  /** The proposal at the end of the recording. */
  tree: Tree;
}
