// The package's entry point. Every name exported here is public API, and can never be removed.
export { createHarness } from './harness';
export { query } from './query';
export { Problem } from '../base/problem';

export type { Harness, HarnessOptions, Session } from './harness';
export type { Query, QueryEvent, QueryOptions, QueryResult } from './query';
export type { Command } from '../harness/protocol/commands';
export type { SessionEvent, SessionUpdate } from '../harness/protocol/events';
export type { Review } from '../harness/protocol/review';
export type { Settings } from '../harness/protocol/settings';
