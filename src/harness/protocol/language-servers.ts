/** A place in a file on the host. Lines and columns count from 0. */
export interface Place {
  file: string;
  line: number;
  column: number;
}

export interface Found extends Place {
  /** A diagnostic or a symbol, in words. */
  text?: string;
}

/** What an editor knows of the user's files. It filters nothing: the harness decides what the model may see. */
export interface LanguageServers {
  /** As the editor has them, unsaved changes included. */
  lines(file: string): Promise<string[]>;
  /** Errors first. Without a file, those that the editor has at present. */
  diagnostics(file: string | undefined): Promise<Found[]>;
  definitions(at: Place): Promise<Found[]>;
  references(at: Place): Promise<Found[]>;
  outline(file: string): Promise<Found[]>;
  symbols(query: string): Promise<Found[]>;
}
