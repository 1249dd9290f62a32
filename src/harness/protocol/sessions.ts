import type { CostTotal } from './cost';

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
