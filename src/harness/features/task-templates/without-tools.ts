import { Problem } from '../../../base/problem';
import { runLoop } from '../../agent/loop/loop';
import type { Budget } from '../../llm/budget/budget';
import type { SessionParts } from '../../session/parts';
import type { TurnRequest } from '../../session/turn';
import type { UserConfig } from '../../store/config/config-files';
import { instructionsAbility } from '../instructions/feature';
import { structuredAnswer } from '../structured-answer/feature';

/** A turn in which the model answers from the message and the project's instructions alone. It needs no engine. */
export async function answerWithoutTools(
  parts: SessionParts,
  { settings, stop }: TurnRequest,
  config: UserConfig,
  budget: Budget,
): Promise<void> {
  await runLoop({
    sessionId: parts.sessionId,
    settings,
    fallbackChain: parts.models.fallbackChain(settings, config),
    blobs: parts.blobs,
    signal: stop,
    log: parts.workspace.log,
    budget,
    features: [
      { beforeStep: ({ log }) => budget.beforeStep(log) },
      instructionsAbility(parts.workspace, parts.secrets.redactor),
      await structuredAnswer(settings),
    ],
    tools: [],
    show: (update) => parts.show(update),
    sandbox: () => Promise.reject(new Problem('usage', 'This task runs without tools.', 'Send a message instead.')),
    workingSandbox: () => undefined,
    checkpoint: () => undefined,
  });
}
