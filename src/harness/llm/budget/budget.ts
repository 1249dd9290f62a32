import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { hashBytes } from '../../../base/files/entry';
import { oncePerObject } from '../../../base/once-per-object';
import { Problem } from '../../../base/problem';
import type { Usage } from '../../protocol/content';
import type { Spend } from '../../protocol/cost';
import type { SessionEvent } from '../../protocol/events';
import type { ConfigValues } from '../../store/config/config-files';
import type { EventLog } from '../../store/event-log';
import { storePaths } from '../../store/home';
import {
  BYTES_PER_TOKEN,
  USEFUL_OUTPUT_TOKENS,
  type ModelRequest,
  type Price,
  type Provider,
  type Reply,
  type ReplyOptions,
} from '../providers/provider';
import { Accounts } from './accounts';
import { isStep, type Hold } from './ledger';
import { budgetKeys, LimitReached, nearLimitNote, type Cap, type LimitStatus } from './limits';
import { maxTokenPrices, priceOf, usdOf, usdOfSearches } from './prices';
import type { SharedBudget } from './shared-budget';

/**
 * The cap on a reply while there is a limit on tokens or money. The second applies if the model's maximum is unknown.
 */
const OUTPUT_TOKENS = 32_000;
const UNKNOWN_OUTPUT_TOKENS = 8192;
/**
 * The tokens reserved for the pages that one web search reads. Providers bill them as input, and offer no way to cap
 * them.
 */
const TOKENS_PER_SEARCH = 50_000;
const NEAR_LIMIT_SHARE = 0.8;
const WAIT_FOR_ROOM_MS = 50;
/** How often a turn's time is written to the ledger. At most this much time goes uncounted if the process is killed. */
const CLOCK_MS = 5000;
/** How often a limit on time is checked, since other sessions use up the day's time too. */
const LIMITED_CLOCK_MS = 500;

type Use = Pick<Spend, 'model' | 'purpose'>;

interface BudgetParts {
  home: string;
  sessionId: string;
  log: EventLog;
  config: Pick<ConfigValues<typeof budgetKeys, 'user'>, 'prices'>;
  /** The limits as they are now. The user may change one while a turn runs. */
  readCaps(): Promise<Cap[]>;
  shared?: SharedBudget;
}

/**
 * Enforces the limits during one turn. Every model request of the turn must go through `meter`. Requests may run in
 * parallel.
 */
export class Budget {
  private readonly accounts: Accounts;
  private lastNeed = { tokens: 0, usd: 0 };

  static async open(parts: BudgetParts): Promise<Budget> {
    return new Budget(parts, await parts.readCaps());
  }

  private constructor(
    private readonly parts: BudgetParts,
    private caps: Cap[],
  ) {
    this.accounts = new Accounts(parts.home, parts.sessionId, parts.log, () => this.caps, parts.shared);
  }

  /**
   * Wraps a provider, so that each request reserves its worst case first and logs its real cost afterwards. A request
   * that could exceed a limit throws LimitReached and is not sent.
   */
  meter(provider: Provider, use: Use): Provider {
    return {
      facts: (signal) => provider.facts(signal),
      reply: (request, options) => this.attempt(provider, use, request, options),
    };
  }

  /**
   * Throws when no step is left. If a limit is near, appends a note to `log` that warns the model, once in each turn.
   */
  async beforeStep(log: EventLog): Promise<void> {
    await this.refreshCaps();
    const statuses = this.accounts.statuses();
    const passed = firstExceeded(statuses, { steps: 1, tokens: 0, usd: 0 }, false);
    if (passed) throw new LimitReached(passed, 1);
    const near = statuses.find(({ measure, limit, used }) => {
      // A request is refused if its worst case exceeds the limit. So with large requests, warn two requests ahead.
      const need = measure === 'tokens' || measure === 'usd' ? this.lastNeed[measure] : 0;
      return used < limit && used >= Math.min(NEAR_LIMIT_SHARE * limit, limit - 2 * need);
    });
    if (!near) return;
    const last = log.branch.findLast((e) => e.type === 'turn_started' || (e.type === 'note' && e.source === 'limit'));
    if (last?.type !== 'note') log.append({ type: 'note', source: 'limit', text: nearLimitNote(near) });
  }

  /** Runs a task, counts its time, and aborts `timeUp` when a limit of wall time is reached. */
  async timed(timeUp: AbortController, task: () => Promise<void>): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const tick = (): void => {
      try {
        void this.refreshCaps();
        this.accounts.bookTime(CLOCK_MS);
        const clocks = this.accounts.statuses().filter(({ measure }) => measure === 'seconds');
        const passed = clocks.find(({ limit, used }) => used >= limit);
        if (passed) throw new LimitReached(passed);
        const waits = clocks.map(({ limit, used }) => Math.min(LIMITED_CLOCK_MS, (limit - used) * 1000 + 1));
        timer = setTimeout(tick, Math.min(CLOCK_MS, ...waits));
      } catch (error) {
        timeUp.abort(error);
      }
    };
    tick();
    try {
      timeUp.signal.throwIfAborted();
      await task();
    } finally {
      clearTimeout(timer);
      this.accounts.bookTime(0);
    }
  }

  /**
   * Reads the limits again. If the config is invalid, as it may be while the user edits it, the previous limits stay.
   * The next turn reports the mistake.
   */
  private async refreshCaps(): Promise<void> {
    this.caps = await this.parts.readCaps().catch(() => this.caps);
  }

  private async attempt(provider: Provider, use: Use, request: ModelRequest, options: ReplyOptions): Promise<Reply> {
    const { signal } = options;
    await this.refreshCaps();
    const price = await this.priceFor(use.model, () => provider.listedPrice?.(signal));
    const size = promptSize(request, use.model, this.parts.log.all);
    const spendOf = (usage: Usage): Spend => ({ ...use, usage, ...(price && { usd: usdOf(usage, price) }) });
    // Until the server has counted, all of the prompt is taken to have missed the cache.
    let counted: Usage = {
      inputTokens: size.likely,
      cacheReadTokens: 0,
      cacheWriteTokens: 0,
      outputTokens: 0,
      estimated: true,
    };

    const isCapped = this.accounts
      .statuses()
      .some(({ measure }) => measure === 'tokens' || (measure === 'usd' && price?.output));
    const longest = isCapped ? await longestReply(provider, request, size.likely, signal) : OUTPUT_TOKENS;
    const isConversation = use.purpose === 'main' || use.purpose === 'plan';
    const window = isConversation ? (await provider.facts(signal)).contextWindow : undefined;
    const { webSearches = 0 } = request;
    const inputTokens = size.most + webSearches * TOKENS_PER_SEARCH;
    const demand = { steps: Number(isStep(use.purpose)), inputTokens, outputTokens: longest, webSearches, price };
    const { hold, outputTokens } = await this.reserve(demand, { ...spendOf(counted), unfinished: 'killed' }, signal);

    const seen = { sent: false, accepted: false, counts: 0, uncountedBytes: 0 };
    const hear = (text: string): void => {
      seen.accepted = true;
      seen.uncountedBytes += Buffer.byteLength(text);
    };
    let spend: Spend | undefined;
    try {
      const reply = await provider.reply(isCapped ? { ...request, maxOutputTokens: outputTokens } : request, {
        ...options,
        onRequest(body) {
          options.onRequest(body);
          seen.sent = true;
        },
        onAccepted: () => void (seen.accepted = true),
        onDelta(delta) {
          hear(delta.kind === 'tool_call' ? delta.name : delta.text);
          options.onDelta(delta);
        },
        onArguments: hear,
        onUsage: (usage) => {
          if (usage.outputTokens > counted.outputTokens) seen.uncountedBytes = 0;
          counted = usage;
          // Some servers report usage in every chunk. Only the first report is written, since the prompt is most of the
          // cost.
          if (usage.estimated && seen.counts++ === 0)
            this.accounts.reestimate(hold, { ...spendOf(usage), unfinished: 'killed' });
        },
      });
      spend = { ...spendOf(reply.usage), prompt: size.mark, ...(window && { window }) };
      return reply;
    } catch (error) {
      // A request that the server turned away, or that never reached it, is not billed.
      if (seen.accepted || (seen.sent && signal.aborted)) {
        const uncounted = Math.min(outputTokens, Math.ceil(seen.uncountedBytes / BYTES_PER_TOKEN));
        const usage = { ...counted, outputTokens: counted.outputTokens + uncounted };
        const unfinished = signal.aborted ? 'stopped' : 'failed';
        spend = { ...spendOf(uncounted > 0 ? { ...usage, estimated: true } : usage), unfinished };
      }
      throw error;
    } finally {
      this.accounts.settle(hold, spend);
    }
  }

  /**
   * Reserves budget for a request. If it would fit but for the holds of other requests, waits for those to settle,
   * since most requests use far less than they hold.
   */
  private async reserve(
    demand: Demand,
    estimate: Spend,
    signal: AbortSignal,
  ): Promise<{ hold: Hold; outputTokens: number }> {
    const least = worstCase(withShortestReply(demand));
    if (demand.steps > 0) this.lastNeed = least;
    for (;;) {
      signal.throwIfAborted();
      const before = this.accounts.statuses();
      const passed = firstExceeded(before, least, false);
      if (passed && passed.measure !== 'seconds') throw new LimitReached(passed, least[passed.measure]);
      if (!firstExceeded(before, least, true)) {
        const fitted = fitToLimits(demand, before);
        const hold = this.accounts.hold(randomUUID(), worstCase(fitted), estimate);
        // Check again now that the hold is written, since another process may have reserved the same budget meanwhile.
        const after = this.accounts.statuses().map((each) => ({ ...each, held: each.held - heldOf(hold, each) }));
        if (!firstExceeded(after, hold.worst, true)) return { hold, outputTokens: fitted.outputTokens };
        this.accounts.settle(hold);
      }
      await sleep(WAIT_FOR_ROOM_MS * (1 + Math.random()));
    }
  }

  /**
   * The model's price. Throws if it is unknown and there is a limit on cost, since that limit could not be enforced.
   */
  private async priceFor(
    model: string,
    listed: () => Promise<Price | undefined> | undefined,
  ): Promise<Price | undefined> {
    const { home, config } = this.parts;
    const price = await priceOf(model, config.prices, listed);
    if (price || !this.accounts.statuses().some(({ measure }) => measure === 'usd')) return price;
    const example = JSON.stringify({ prices: { [model]: { input: 2, output: 8 } } });
    throw new Problem(
      'config',
      `There is a limit on cost, and the price of ${model} is unknown, so nothing was sent to it.`,
      `Give its price in US dollars per million tokens in ${storePaths.config(home)}, as in ${example} (0 if it is free). Or limit tokens in place of cost.`,
    );
  }
}

/** The largest `maxOutputTokens` to ask for. Some servers refuse a value above what is left of the context window. */
async function longestReply(
  provider: Provider,
  request: ModelRequest,
  input: number,
  signal: AbortSignal,
): Promise<number> {
  const { maxOutputTokens, contextWindow = Infinity } = await provider.facts(signal);
  const wanted = request.maxOutputTokens ?? (maxOutputTokens ? OUTPUT_TOKENS : UNKNOWN_OUTPUT_TOKENS);
  return Math.min(wanted, maxOutputTokens ?? Infinity, Math.max(1024, Math.floor((contextWindow - input) / 2)));
}

function heldOf({ worst }: Hold, { measure }: Cap): number {
  return measure === 'seconds' ? 0 : worst[measure];
}

/** The most that a request can take. */
interface Demand {
  steps: number;
  inputTokens: number;
  outputTokens: number;
  webSearches: number;
  price: Price | undefined;
}

function worstCase({ steps, inputTokens, outputTokens, webSearches, price }: Demand): Hold['worst'] {
  const { input, output } = price ? maxTokenPrices(inputTokens, price) : { input: 0, output: 0 };
  const usd = inputTokens * input + outputTokens * output + (price ? usdOfSearches(webSearches, price) : 0);
  return { steps, tokens: inputTokens + outputTokens, usd };
}

/** The same request with the shortest reply that is worth asking for. */
function withShortestReply(demand: Demand): Demand {
  return { ...demand, outputTokens: Math.min(demand.outputTokens, USEFUL_OUTPUT_TOKENS) };
}

/** The first limit that would be exceeded by using `more`. A limit is skipped if `more` uses none of its measure. */
function firstExceeded(statuses: LimitStatus[], more: Hold['worst'], withHolds: boolean): LimitStatus | undefined {
  return statuses.find(
    ({ measure, limit, used, held }) =>
      measure !== 'seconds' && more[measure] > 0 && used + (withHolds ? held : 0) + more[measure] > limit + 1e-9,
  );
}

/** Shortens the demand's reply until it fits all limits. The caller has checked that the shortest reply fits. */
function fitToLimits(demand: Demand, statuses: LimitStatus[]): Demand {
  const base = worstCase({ ...demand, outputTokens: 0 });
  const perToken = { tokens: 1, usd: demand.price ? maxTokenPrices(demand.inputTokens, demand.price).output : 0 };
  const rooms = statuses.map(({ measure, limit, used, held }) =>
    (measure === 'tokens' || measure === 'usd') && perToken[measure] > 0
      ? Math.floor((limit - used - held - base[measure]) / perToken[measure])
      : Infinity,
  );
  return { ...demand, outputTokens: Math.min(demand.outputTokens, ...rooms) };
}

/** Allowances for what is billed but is not in the text: an image, and what a server puts around the tools. */
const MAX_IMAGE_TOKENS = 5000;
const PREAMBLE_TOKENS = 1000;
/** How many past requests `promptSize` searches. The last one is not enough, as subagents' requests come in between. */
const RECENT_REQUESTS = 16;

/**
 * The JSON of a message or a list of tools. It is cached, since these objects never change and recur in later requests.
 */
const textOf = oncePerObject((part: object) => JSON.stringify(part, padImages));

interface PromptSize {
  /** In tokens. */
  most: number;
  likely: number;
  /** Lets a later request find out that it extends this one. */
  mark: NonNullable<Spend['prompt']>;
}

/**
 * Estimates a prompt's tokens. The upper bound, `most`, is one token for each byte, which is about four times too high.
 * So if the prompt extends an earlier one that the server counted, that count is used, and only the added text is
 * estimated.
 */
export function promptSize(request: ModelRequest, model: string, events: readonly SessionEvent[]): PromptSize {
  const text = JSON.stringify(request.system) + [request.tools, ...request.messages].map(textOf).join('');
  const mark = { length: text.length, hash: digest(text) };
  const counted = recentSpends(events).find(
    ({ prompt, usage, model: earlier }) =>
      earlier === model && !usage.estimated && prompt && prompt.hash === digest(text.slice(0, prompt.length)),
  );
  const added = Buffer.byteLength(text.slice(counted?.prompt?.length ?? 0));
  const known = counted?.usage.inputTokens;
  return { most: (known ?? PREAMBLE_TOKENS) + added, likely: (known ?? 0) + Math.ceil(added / BYTES_PER_TOKEN), mark };
}

/** The newest first. */
function recentSpends(events: readonly SessionEvent[]): Spend[] {
  const spends: Spend[] = [];
  for (let index = events.length - 1; index >= 0 && spends.length < RECENT_REQUESTS; index--) {
    const event = events[index];
    if (event?.type === 'spend') spends.push(event);
  }
  return spends;
}

/** Pads an image's blob name, so that each image adds `MAX_IMAGE_TOKENS` to the upper bound. */
function padImages(name: string, value: unknown): unknown {
  return name === 'blob' && typeof value === 'string' ? value.padEnd(MAX_IMAGE_TOKENS) : value;
}

function digest(text: string): string {
  return hashBytes(text).slice(0, 16);
}
