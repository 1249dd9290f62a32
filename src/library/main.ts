// The package's entry. A name that is exported here can never be taken back.
export { createHarness } from './harness';
export { query } from './query';
export { Problem } from '../base/problem';

export type { Harness, HarnessOptions, Session } from './harness';
export type { Query, QueryEvent, QueryOptions, QueryResult } from './query';
export type { Command } from '../harness/protocol/commands';
export type { SessionEvent, SessionUpdate } from '../harness/protocol/events';
export type { Review } from '../harness/protocol/review';
export type { Settings } from '../harness/protocol/settings';
