import { withFallback, type Model } from '../../llm/models/fallback';
import { PromptCut } from '../../llm/providers/facts';
import type { Reply } from '../../llm/providers/provider';
import type { EventOf } from '../../protocol/events';
import { recordRequest } from '../../store/request-bodies';
import { conversationFold, messagesOf } from '../context/conversation';
import { currentEpoch } from '../context/epoch';
import { textBefore, unfinishedText } from '../context/last-reply';
import type { TurnContext } from '../turn-context';

/** Sends the conversation to the model, and logs each request and the reply. */
export async function callModel(turn: TurnContext): Promise<EventOf<'reply'>> {
  const { log, signal } = turn;
  signal.throwIfAborted();
  const models = await turn.fallbackChain('main');
  const startedAt = Date.now();
  let streamed = '';
  let model = turn.settings.model;
  const record = (reply: Omit<Reply, 'usage'> & Partial<Reply>): EventOf<'reply'> => {
    const step = (log.branch.findLast((event) => event.type === 'reply')?.step ?? 0) + 1;
    const continues = textBefore(reply.content, unfinishedText(log.branch));
    return log.append({
      type: 'reply',
      step,
      model,
      ...reply,
      ...(continues && { continues }),
      durationMs: Date.now() - startedAt,
    });
  };

  const attempt = async (chosen: Model): Promise<Reply> => {
    model = chosen.name;
    const provider = turn.budget.meter(chosen.provider, {
      model,
      purpose: turn.settings.mode === 'plan' ? 'plan' : 'main',
    });
    for (;;) {
      const { system, tools } = await currentEpoch(turn, model);
      const conversation = log.fold(conversationFold);
      const unsentCount = conversation.unsent.length;
      const messages = messagesOf(conversation);
      let recorded = false;
      try {
        return await provider.reply(
          { system, tools, messages, cacheKey: turn.sessionId, loadImage: (blob) => turn.blobs.get(blob) },
          {
            signal,
            onRequest(body) {
              // Logging a `request` event marks all earlier notes and messages as sent. If one arrived, or the context
              // was changed, after this body was built, the body is out of date: throw, and the loop builds it again.
              const { unsent, changed } = log.fold(conversationFold);
              if (changed || unsent.length !== (recorded ? 0 : unsentCount)) throw new OutdatedRequest();
              recordRequest(log, body);
              recorded = true;
            },
            onDelta(delta) {
              if (delta.kind === 'text') streamed += delta.text;
              turn.show({ type: 'delta', delta });
            },
          },
        );
      } catch (error) {
        if (!(error instanceof OutdatedRequest)) throw error;
      }
    }
  };

  try {
    const reply = await withFallback(models, attempt, {
      signal,
      onRetry(retry) {
        streamed = '';
        log.append({ type: 'retry', ...retry });
      },
    });
    return record(reply);
  } catch (error) {
    if (error instanceof PromptCut) log.append({ type: 'retry', attempt: 1, delayMs: 0, reason: error.message });
    if (signal.aborted && streamed.trim() !== '')
      record({ content: [{ type: 'text', text: streamed }], stop: 'interrupted' });
    throw error;
  }
}

/** Thrown before a request is sent, when the conversation has changed since its body was built. */
class OutdatedRequest extends Error {}
