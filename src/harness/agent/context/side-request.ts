import { withFallback, type Model } from '../../llm/models/fallback';
import type { Message, ModelRequest, Reply } from '../../llm/providers/provider';
import { replyText } from '../../protocol/content';
import type { Purpose } from '../../protocol/cost';
import { recordRequest } from '../../store/request-bodies';
import type { SideRequestContext } from '../turn-context';
import { CONTINUE, MAX_CUT_REPLIES, textBefore } from './last-reply';

export type Question = Pick<ModelRequest, 'system' | 'messages'> &
  Partial<Pick<ModelRequest, 'tools' | 'maxOutputTokens' | 'webSearches'>>;

/**
 * Asks the model of a role, such as `summary`, a question outside the conversation. The request and its cost are
 * logged, but the reply is not: the caller logs what it needs. Pass a function as `question` if it depends on the
 * model, which may be a fallback. A reply that is cut off at the output limit is continued, and the pieces are joined.
 */
export async function sideRequest(
  turn: SideRequestContext,
  role: Exclude<Purpose, 'main'>,
  question: Question | ((model: Model) => Promise<Question>),
): Promise<Reply & { model: string }> {
  const { log, signal } = turn;
  let soFar = '';
  let searches = false;
  const attempt = async (model: Model): Promise<Reply & { model: string }> => {
    const { tools = [], ...asked } = typeof question === 'function' ? await question(model) : question;
    searches = asked.webSearches !== undefined;
    const messages = [...asked.messages, ...continuation(soFar)];
    const reply = await turn.budget
      .meter(model.provider, { model: model.name, purpose: role })
      .reply(
        { ...asked, messages, tools, cacheKey: `${turn.sessionId}-${role}`, loadImage: (blob) => turn.blobs.get(blob) },
        { signal, onRequest: (body) => recordRequest(log, body, role), onDelta: () => undefined },
      );
    return { ...reply, model: model.name };
  };

  const models = await turn.fallbackChain(role);
  for (let piece = 1; ; piece++) {
    const reply = await withFallback(models, attempt, {
      signal,
      onRetry: (retry) => void log.append({ type: 'retry', ...retry }),
    });
    soFar = replyText({ content: reply.content, continues: textBefore(reply.content, soFar) });
    // A reply with web searches is not continued, since the next request would repeat the searches and their cost.
    if (reply.stop !== 'length' || soFar === '' || searches || piece === MAX_CUT_REPLIES)
      return piece === 1 ? reply : { ...reply, content: [{ type: 'text', text: soFar }] };
  }
}

function continuation(soFar: string): Message[] {
  if (soFar === '') return [];
  return [
    { role: 'assistant', content: [{ type: 'text', text: soFar }] },
    { role: 'user', content: [{ type: 'text', text: `Your reply was cut off at the output limit. ${CONTINUE}` }] },
  ];
}
