import * as z from 'zod';
import { Problem } from '../../../base/problem';
import type { Feature } from '../../agent/feature';
import { isReadOnly } from '../../protocol/modes';
import { configKey } from '../../store/config/config-files';
import { lastVerdict } from '../../workspace/review/findings';
import { stateOf } from '../../workspace/state/workspace';
import { judge } from './judge';

const PROGRESS = { label: 'The judge reviews the changes' };

const judgeKeys = {
  judge: configKey(
    'user',
    z.boolean().default(false).describe('Have a model review the changes against the task when the agent finishes.'),
  ),
};

/** Has a model review the proposal: when the user asks, and if it is turned on, after each turn that changed it. */
export const judgeFeature: Feature = {
  config: judgeKeys,
  open: ({ workspace, environment, control }) => ({
    commands: {
      judge: ({ settings }) =>
        control.betweenTurns(async (signal) => {
          await environment.secrets.learn();
          const judgement = await judge(await control.modelContext(settings ?? control.settings, signal), workspace);
          if (judgement) return judgement;
          throw new Problem('usage', 'There are no pending changes to judge.', 'Give the agent a task first.');
        }),
    },
    async turn({ settings }) {
      if (!(settings.judge ?? (await workspace.config.user(judgeKeys)).judge) || isReadOnly(settings)) return {};
      return {
        async beforeStop(turn) {
          await environment.copy.whenSettled();
          if (lastVerdict(turn.log.branch)?.hash === stateOf(workspace).proposed) return false;
          turn.show({ type: 'progress', progress: PROGRESS });
          await judge(turn, workspace);
          return false;
        },
      };
    },
  }),
};
