/** What housekeeping and the doctor ask of a backend. A `store` is the value that its specs were given. */
export interface Upkeep {
  /** Which engine answers, where it was found, and its version. Throws a Problem. */
  describe(signal: AbortSignal): Promise<string>;
  /** The store's sessions for which anything is held. Sizes are slow to find, so they are 0 unless `measure` is set. */
  holdings(store: string, options: { measure: boolean; signal: AbortSignal }): Promise<Holding[]>;
  /** Ends all that runs for a session. Its files stay. */
  stop(sessionId: string, signal: AbortSignal): Promise<void>;
  /** Deletes the store's caches and derived images that were made before a time, and that no sandbox uses. */
  prune(store: string, options: { before: number; dryRun: boolean; signal: AbortSignal }): Promise<Pruned[]>;
}

export interface Holding {
  sessionId: string;
  running: boolean;
  bytes: number;
}

export interface Pruned {
  name: string;
  bytes: number;
}
