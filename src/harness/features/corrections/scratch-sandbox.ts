import { breakers } from '../../llm/models/breaker';
import { Models } from '../../llm/models/models';
import type { CheckResult } from '../../protocol/checks';
import type { Harness, HarnessOptions, RuleTestRequest } from '../../session/api';
import { storeNewSession } from '../../session/new-session';
import { assembleParts } from '../../session/parts';
import { loadSession } from '../../session/stored-session';
import { sync } from '../../workspace/sync';
import type { Example } from '../rules/rule-schema';
import { tryCommand } from './try-command';

export interface ScratchSandbox {
  tryCommand(command: string, files: Example[]): Promise<CheckResult>;
  remove(): Promise<void>;
}

/** The project's sandbox, in a session that asks no model and no person, and so needs no key. */
export function scratchSandbox(
  harness: Harness,
  options: HarnessOptions,
  root: string,
  { image, sandbox, trustProject, signal = new AbortController().signal }: RuleTestRequest,
): ScratchSandbox {
  const { home, keys } = options;
  const settings = { model: 'compat/none', image, sandbox };
  const stored = loadSession(home, storeNewSession(home, root, settings));
  const surroundings = { models: new Models(keys, breakers()), screen: () => undefined };
  const parts = assembleParts({ ...options, canAsk: false }, stored, surroundings);
  return {
    tryCommand: (command, files) =>
      parts.writer.hold(async () => {
        await parts.secrets.learnOnce();
        await sync(parts.workspace, { signal });
        return tryCommand(parts, { settings, trustProject, signal }, command, files);
      }),
    async remove() {
      await parts.idle.close();
      await Promise.all([parts.copy.disconnect(), parts.workspace.worker.close()]);
      await parts.environment.network.close();
      await harness.remove(stored.id, root);
    },
  };
}
