import { recordRequest } from '../log/request-bodies';
import { withFallback } from '../models/fall-back';
import type { Model } from '../models/models';
import type { Purpose } from '../protocol/spend';
import type { ModelRequest, Reply } from '../providers/provider';
import type { TurnContext } from './turn-context';

export type Consulting = Pick<TurnContext, 'sessionId' | 'lineup' | 'budget' | 'log' | 'blobs' | 'signal'>;
export type Question = Pick<ModelRequest, 'system' | 'messages'> &
  Partial<Pick<ModelRequest, 'tools' | 'maxOutputTokens' | 'webSearches'>>;

/**
 * Asks a role's model in a context of its own. The request and its cost are logged; the conversation sees neither, and
 * the caller logs what it makes of the reply. A question that depends on the model, a fallback included, is a function.
 */
export function consult(
  turn: Consulting,
  role: Exclude<Purpose, 'main'>,
  question: Question | ((model: Model) => Promise<Question>),
): Promise<Reply & { model: string }> {
  const { log, signal } = turn;
  const attempt = async (model: Model): Promise<Reply & { model: string }> => {
    const { tools = [], ...asked } = typeof question === 'function' ? await question(model) : question;
    const reply = await turn.budget
      .meter(model.provider, { model: model.name, purpose: role })
      .reply(
        { ...asked, tools, cacheKey: `${turn.sessionId}-${role}`, loadImage: (blob) => turn.blobs.get(blob) },
        { signal, onRequest: (body) => recordRequest(log, body, role), onDelta: () => undefined },
      );
    return { ...reply, model: model.name };
  };
  return turn
    .lineup(role)
    .then((line) =>
      withFallback(line, attempt, { signal, onRetry: (retry) => void log.append({ type: 'retry', ...retry }) }),
    );
}
