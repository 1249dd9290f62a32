import type { ProblemCode } from '../../../base/problem';
import type { Progress } from '../../protocol/events';

export interface JobRequest {
  id: number;
  name: string;
  args: unknown[];
  /** No job may store or copy a file that holds one. */
  providerKeys?: string[];
  /** No job may run a program from one. */
  projectFolders?: string[];
  /** Shared memory, because a busy worker reads no messages. Its one cell turns 1 on cancellation. */
  cancelled?: Int32Array;
}

export type JobReply =
  | { id: number; progress: Progress }
  | { id: number; result: unknown }
  | { id: number; problem: { code: ProblemCode; message: string; nextStep: string } };
