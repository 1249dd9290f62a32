/** One task with its hidden check, whatever format it was read from. Paths on the host are absolute. */
export interface EvalCase {
  name: string;
  /** Holds all that the case is made of. A change in it makes the case another one, for resuming and for baselines. */
  folder: string;
  task: string;
  tags: string[];
  heldOut: boolean;
  /** The project that the agent gets. Without it, the project is empty. */
  start?: { folder: string } | { archive: string };
  /** When neither this nor `build` is given, the run's setting decides, and then the starting files. */
  image?: string;
  build?: { dockerfile: string; context: string };
  /**
   * The image's folder that holds the starting files. It is given to the sandbox's user, the agent is told of it, and
   * the check and the solution run in it. It needs `image` or `build`, and a check in the agent's `own` container.
   */
  workdir?: string;
  /** The agent's time, unless the configuration sets one. */
  agentSeconds?: number;
  check: Check;
  /** Globs of the files that the check sees as they were at the start. When absent: the tests and what runs them. */
  protect?: string[];
  /** The reference fix: the deletions, then the files, then the command. */
  solution?: { files: Overlay[]; deletes?: string[]; command?: string };
}

export interface Check {
  command: string;
  seconds: number;
  /** They enter a sandbox only after the agent has ended. */
  files: Overlay[];
  /**
   * `fresh`: a new sandbox that gets only the agent's changes to the project.
   * `own`: the agent's container, restarted so that none of its processes is left.
   */
  container: 'fresh' | 'own';
  /** An absolute path in the sandbox. When given, a pass is a number of at least 1 in it, whatever the exit status. */
  rewardFile?: string;
}

export interface Overlay {
  /** A folder, whose content is copied, or one file, which keeps its name. */
  source: string;
  /** An absolute folder of the sandbox, which is made writable in the image. By default, the project's root. */
  to?: string;
}
