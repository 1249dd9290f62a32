import type { Span } from '../../../../harness/protocol/timeline';

/** Where the timeline gets what its rows do not hold: the extension host, or an exported page's own data. */
export interface TimelineReader {
  search: (query: string) => Promise<string[]>;
  text: (key: string) => Promise<string>;
  /** In the tab: opens the context inspector. */
  inspect?: (step: number) => void;
  /** In an export: the body of the row's request. */
  request?: (span: Span) => string;
}
