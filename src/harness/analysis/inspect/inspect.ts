import { Problem } from '../../../base/problem';
import { priceOf, type Prices } from '../../llm/budget/prices';
import { isMainRequest, type EventOf, type SessionEvent } from '../../protocol/events';
import type { Inspection } from '../../protocol/inspection';
import { explainCache, type Exchange } from './cache';
import { partsAt } from './parts';
import { scaleTokens, shareCost } from './shares';

/** What the model was sent for a step of this branch. The step after the last, which is the default, is a preview. */
export function inspect(branch: readonly SessionEvent[], prices: Prices, wanted?: number): Inspection {
  const exchanges = exchangesOf(branch);
  const next = (exchanges.at(-1)?.reply.step ?? 0) + 1;
  const step = wanted ?? next;
  if (step === next) return preview(branch, step);
  const index = exchanges.findIndex(({ reply }) => reply.step === step);
  const exchange = exchanges[index];
  if (!exchange) {
    const nextStep = `Choose a step from 1 to ${next}, where ${next} is the next request.`;
    throw new Problem('usage', `This session has no step ${step}.`, nextStep);
  }

  const { request, reply, spend } = exchange;
  const { model, usage = spend?.usage } = reply;
  const { parts, removals } = partsAt(branch, request.id);
  const scaled = usage ? scaleTokens(parts, usage.inputTokens) : parts;
  const price = priceOf(model, prices);
  return {
    step,
    request: request.number,
    model,
    usage,
    tokens: usage?.inputTokens ?? sumOf(parts),
    counted: usage !== undefined && !usage.estimated,
    usd: spend?.usd,
    cache: explainCache(exchange, exchanges.slice(0, index)),
    ...(usage && price && spend?.usd ? shareCost(scaled, usage, price, spend.usd) : { parts: scaled }),
    removals,
  };
}

function preview(branch: readonly SessionEvent[], step: number): Inspection {
  const { parts, removals } = partsAt(branch, Infinity);
  const last = branch.findLast((event) => event.type === 'reply' || isMainRequest(event));
  return {
    step,
    unanswered: last?.type === 'request' ? last.number : undefined,
    model: branch.findLast((event) => event.type === 'settings')?.settings.model ?? '',
    tokens: sumOf(parts),
    counted: false,
    parts,
    removals,
  };
}

/** Of several attempts at a step, the last is the one that was answered. */
function exchangesOf(branch: readonly SessionEvent[]): Exchange[] {
  const exchanges: Exchange[] = [];
  let epoch: EventOf<'epoch'> | undefined;
  let asked: Omit<Exchange, 'reply'> | undefined;
  for (const event of branch) {
    if (event.type === 'epoch') epoch = event;
    if (event.type === 'request' && isMainRequest(event)) asked = { request: event, epoch };
    if (asked && event.type === 'spend' && ['main', 'plan'].includes(event.purpose)) asked.spend = event;
    if (asked && event.type === 'reply') exchanges.push({ ...asked, reply: event });
  }
  return exchanges;
}

function sumOf(parts: Inspection['parts']): number {
  return parts.reduce((sum, { tokens }) => sum + tokens, 0);
}
