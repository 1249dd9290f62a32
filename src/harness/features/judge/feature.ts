import * as z from 'zod';
import { Problem } from '../../../base/problem';
import type { TurnHooks } from '../../agent/feature';
import { Budget } from '../../llm/budget/budget';
import type { Judgement } from '../../protocol/judgement';
import { isReadOnly } from '../../protocol/modes';
import type { Settings } from '../../protocol/settings';
import type { SessionParts } from '../../session/parts';
import type { UserConfig } from '../../store/config/config-files';
import { configKey } from '../../store/config/key';
import { loadUserConfig } from '../../store/config/load';
import { lastVerdict } from '../../workspace/findings';
import { stateOf } from '../../workspace/workspace';
import { judge } from './judge';

const PROGRESS = { label: 'The judge reviews the changes' };

/** Judges a finished turn's proposal, unless that has a verdict. It must follow all that can make the model go on. */
export function judging(parts: SessionParts, settings: Settings, config: UserConfig): TurnHooks {
  if (!(settings.judge ?? config.judge) || isReadOnly(settings)) return {};
  return {
    async beforeStop(turn) {
      await parts.copy.whenSettled();
      if (lastVerdict(turn.log.branch)?.hash === stateOf(parts.workspace).proposed) return false;
      turn.show({ type: 'progress', progress: PROGRESS });
      await judge(turn, parts.workspace);
      return false;
    },
  };
}

/** Between turns, and with no sandbox. The caller holds the lease. */
export async function judgeOnDemand(parts: SessionParts, settings: Settings, signal: AbortSignal): Promise<Judgement> {
  const { workspace, sessionId, blobs } = parts;
  const { home, log } = workspace;
  const [config] = await Promise.all([loadUserConfig(home), parts.secrets.learn()]);
  const budget = await Budget.open({ home, log, config, sessionId, readCaps: () => parts.readCaps(settings) });
  const fallbackChain = parts.models.fallbackChain(settings, config);
  const judgement = await judge({ sessionId, fallbackChain, budget, log, blobs, signal }, workspace);
  if (!judgement) throw new Problem('usage', 'There are no pending changes to judge.', 'Give the agent a task first.');
  return judgement;
}

export const judgeKeys = {
  judge: configKey(
    'user',
    z.boolean().default(false).describe('Have a model review the changes against the task when the agent finishes.'),
  ),
};
