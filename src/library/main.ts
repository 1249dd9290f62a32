import { Problem } from '../base/problem';
import type { Command } from '../harness/protocol/commands';
import type { SessionEvent, SessionUpdate } from '../harness/protocol/events';
import type { Review } from '../harness/protocol/review';
import type { Settings } from '../harness/protocol/settings';
import { createHarness, type Harness, type HarnessOptions, type Session } from './harness';
import { query, type Query, type QueryEvent, type QueryOptions } from './query';
import type { QueryResult } from './result';

// The package's entry. A name that is exported here can never be taken back.
export { createHarness } from './harness';
export { query } from './query';
export { Problem } from '../base/problem';

export type { Harness, HarnessOptions, Session } from './harness';
export type { Query, QueryEvent, QueryOptions } from './query';
export type { QueryResult } from './result';
export type { Command } from '../harness/protocol/commands';
export type { SessionEvent } from '../harness/protocol/events';
export type { Review } from '../harness/protocol/review';
export type { Settings } from '../harness/protocol/settings';
export type { SessionUpdate } from '../harness/protocol/events';
