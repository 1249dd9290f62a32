/**
 * What `belay doctor` found for one part of the installation. `skipped` means that the part depends on another that
 * failed, and `unused` that the settings do not use it.
 */
export interface DoctorFinding {
  part: string;
  status: 'ok' | 'warning' | 'failed' | 'skipped' | 'unused';
  detail: string;
  nextStep?: string;
}

/** A row of a table, with the next step below its detail. */
export function findingLines({ part, status, detail, nextStep }: DoctorFinding): string[] {
  const head = `${status.padEnd(9)}${part.padEnd(16)}`;
  const lines = [detail, nextStep ?? ''].flatMap((text) => text.split('\n')).filter(Boolean);
  return lines.map((line, index) => (index === 0 ? head : ' '.repeat(head.length)) + line);
}

/**
 * A tool call, hook or setup in the recorded session. With `agentId`, `event` and `step` refer to that subagent's log.
 */
export interface ReplayPlace {
  event: number;
  step: number;
  agentId?: string;
  what: string;
}

export interface DifferingFile {
  path: string;
  /** How the replay's file differs from the recording's. */
  difference: 'changed' | 'missing' | 'extra';
}

export interface ReplayReport {
  session: string;
  same: boolean;
  /** The hash of the proposal at the end of the recording, and of the replay. */
  recordedTree: string;
  replayedTree: string;
  /** How many calls ran again. */
  calls: number;
  /** The first point at which a file differed that still differs at the end. Null if the two trees are the same. */
  firstDifference: (ReplayPlace & { files: DifferingFile[] }) | null;
  /** How the two trees differ. */
  files: DifferingFile[];
  /** What was not run again, and why. Its changes to files were taken from the log. */
  fromRecording: (ReplayPlace & { reason: string })[];
  warnings: string[];
}

/** `step 3 (bash: npm test)` */
export function replayPlaceText({ step, agentId, what }: ReplayPlace): string {
  return `step ${step}${agentId ? ` of subagent ${agentId}` : ''} (${what})`;
}
