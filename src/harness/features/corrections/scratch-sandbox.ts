import type { Host } from '../../agent/host';
import { breakers } from '../../llm/models/breaker';
import type { CheckResult } from '../../protocol/checks';
import type { Settings } from '../../protocol/settings';
import { removeSession } from '../../session/clean-up';
import { storeNewSession } from '../../session/new-session';
import { CoreSession } from '../../session/session';
import { loadSession } from '../../session/stored-session';
import { sync } from '../../workspace/commands/sync';
import type { Example } from '../rules/rule-schema';
import { tryCommand } from './try-command';

export interface RuleTestRequest extends Pick<Settings, 'image' | 'sandbox'> {
  trustProject?: boolean;
  signal?: AbortSignal;
}

export interface ScratchSandbox {
  tryCommand(command: string, files: Example[]): Promise<CheckResult>;
  remove(): Promise<void>;
}

/** The project's sandbox, in a session that asks no model and no person, and so needs no key. */
export function scratchSandbox(
  host: Host,
  root: string,
  { image, sandbox, trustProject, signal = new AbortController().signal }: RuleTestRequest,
): ScratchSandbox {
  const { home } = host;
  const settings = { model: 'compat/none', image, sandbox };
  const stored = loadSession(home, storeNewSession(home, root, settings));
  const session = new CoreSession({ ...host, canAsk: false }, stored, { features: [], breakers: breakers() });
  const { services } = session;
  return {
    tryCommand: (command, files) =>
      services.control.withLock(async () => {
        await services.environment.secrets.learnOnce();
        await sync(services.workspace, { signal });
        return tryCommand(services, { settings, trustProject, signal }, command, files);
      }),
    async remove() {
      await session.close();
      await removeSession(host, session.id);
    },
  };
}
