import type { SandboxSpec } from '../../sandbox/backend';
import type { Backends } from '../../sandbox/backends';
import type { Envelope, EventBody, SessionUpdate } from '../protocol/events';
import type { Workspace } from '../workspace/state/workspace';
import type { Consents } from './consent/consents';
import type { ProxySetting } from './network/upstream-proxy';
import type { Plan } from './plan';
import type { Secrets } from './secrets';

/** What each part of a session's environment works with. */
export interface EnvironmentContext {
  sessionId: string;
  workspace: Workspace;
  consents: Consents;
  /** The user's environment variables. */
  env: NodeJS.ProcessEnv;
  proxy?: () => ProxySetting;
  secrets: Secrets;
  /** Appends under the lease, which it takes if no turn holds it. */
  record(body: EventBody): Promise<Envelope>;
  show(update: SessionUpdate): void;
  /** Keeps the sandbox from stopping as idle until the returned function is called. */
  keepAwake(): () => void;
}

/** The outcome of preparing for a turn. */
export interface Prepared {
  /** Only what the user has agreed to. */
  plan: Plan;
  /** Setup was agreed to for an earlier run only. It may run again, and each host that it wants is asked about. */
  isSetupConfined?: boolean;
  spec: SandboxSpec;
  backend: Backends;
}
