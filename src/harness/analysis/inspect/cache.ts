import type { Usage } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import type { CacheReport } from '../../protocol/inspection';
import { pluralize } from '../../protocol/wording';

/** A request that was answered. */
export interface Exchange {
  epoch?: EventOf<'epoch'>;
  request: EventOf<'request'>;
  spend?: EventOf<'spend'>;
  reply: EventOf<'reply'>;
}

/** Where these come from is in docs/editor.md. */
const CACHE_RULES = [
  { models: /^(openrouter\/)?anthropic\//, lifeMinutes: 5, alwaysFrom: 4096, minimum: '512 to 4,096, by model' },
  { models: /^(openrouter\/)?openai\//, lifeMinutes: 30, alwaysFrom: 1024, minimum: '1,024' },
];
/** Servers cache in blocks, so a hit can fall short of the previous request by up to one of them. */
const BLOCK_TOKENS = 256;

/** No server says why its cache missed, so the cause is inferred from the log. */
export function explainCache(exchange: Exchange, earlier: Exchange[]): CacheReport {
  const { usage } = exchange.reply;
  if (!usage || usage.estimated) {
    const text = 'Cache use is unknown: the server reported no token counts for this request.';
    return { outcome: 'unknown', cause: 'unreported', text };
  }
  const read = usage.cacheReadTokens;
  const previous = earlier.at(-1);
  const reusable = previous?.reply.usage?.inputTokens ?? 0;
  const amount = `${Math.floor((100 * read) / usage.inputTokens)}% of the request was read from the cache.`;
  if (read > 0 && read >= reusable - BLOCK_TOKENS) return { outcome: 'hit', text: `Cache hit: ${amount}` };

  const [cause, why] = causeOfMiss(exchange, earlier);
  if (cause === 'unreported') return { outcome: 'unknown', cause, text: `Cache use is unknown. ${why}` };
  if (read > 0) return { outcome: 'partial', cause, text: `Partial cache hit: ${amount} ${why}` };
  return { outcome: 'miss', cause, text: `Cache miss. ${why}` };
}

function causeOfMiss(exchange: Exchange, earlier: Exchange[]): [CacheReport['cause'], string] {
  const { epoch, request, reply } = exchange;
  const previous = earlier.at(-1);
  if (!previous) return ['first', 'This is the first request, so nothing was cached yet.'];
  if (previous.reply.model !== reply.model)
    return ['model', `The model changed from ${previous.reply.model}, and each model has its own cache.`];
  if (epoch && epoch !== previous.epoch)
    return ['epoch', `A new epoch began (${epoch.reason}), so this request does not extend the one before.`];

  const rules = CACHE_RULES.find(({ models }) => models.test(reply.model));
  const before = previous.reply.usage;
  if (rules && before && !usedCache(before) && before.inputTokens < rules.alwaysFrom) {
    const size = pluralize(before.inputTokens, 'token');
    return [
      'small',
      `The request before had ${size}, and was not cached. This provider’s minimum is ${rules.minimum}.`,
    ];
  }
  const minutes = (request.at - previous.request.at) / 60_000;
  const gap = pluralize(Math.round(minutes), 'minute');
  if (rules && minutes > rules.lifeMinutes)
    return [
      'expired',
      `The request before was ${gap} earlier, and the cache is kept for ${rules.lifeMinutes} minutes.`,
    ];
  const everReported = [...earlier, exchange].some(
    ({ reply: { model, usage } }) => model === reply.model && usage && usedCache(usage),
  );
  if (!everReported)
    return ['unreported', 'This server has reported none in this session: it may have no cache, or may not say.'];
  const extended = `This request extends the one before${minutes >= 1 ? `, sent ${gap} earlier` : ''}.`;
  return ['unexplained', `${extended} The server may have evicted it, or sent this one to another machine.`];
}

function usedCache({ cacheReadTokens, cacheWriteTokens }: Usage): boolean {
  return cacheReadTokens + cacheWriteTokens > 0;
}
