/** A place in a file on the host. Lines and columns count from 0. */
export interface SourcePosition {
  file: string;
  line: number;
  column: number;
}

export interface SourceLocation extends SourcePosition {
  /** A diagnostic or a symbol, in words. */
  text?: string;
}

/** What an editor knows of the user's files. It filters nothing: the harness decides what the model may see. */
export interface LanguageServers {
  /** As the editor has them, unsaved changes included. */
  lines(file: string): Promise<string[]>;
  /** Errors first. Without a file, those that the editor has at present. */
  diagnostics(file: string | undefined): Promise<SourceLocation[]>;
  definitions(at: SourcePosition): Promise<SourceLocation[]>;
  references(at: SourcePosition): Promise<SourceLocation[]>;
  outline(file: string): Promise<SourceLocation[]>;
  symbols(query: string): Promise<SourceLocation[]>;
}
