import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Problem } from '../../../base/problem';
import type { Usage } from '../../protocol/content';
import type { Spend } from '../../protocol/cost';
import type { ConfigValues } from '../../store/config/config-files';
import type { EventLog } from '../../store/event-log';
import { storePaths } from '../../store/home';
import { priceOf, usdOf, type Price } from '../models/prices';
import { BYTES_PER_TOKEN, promptSize } from '../models/prompt-size';
import type { ModelRequest, Provider, Reply, ReplyOptions } from '../providers/provider';
import { Accounts } from './accounts';
import { budgetKeys, type Cap } from './caps';
import { leastOf, passedBy, shrunk, worstCase, type Demand } from './fit';
import type { Hold } from './ledger';
import { LimitReached, nearingNote } from './reached';
import { isStep } from './tally';

/** The longest reply under a limit of tokens or money, and that of a model whose own limit is unknown. */
const OUTPUT_TOKENS = 32_000;
const UNKNOWN_OUTPUT_TOKENS = 8192;
/** What is reserved for the pages that one web search reads. The provider bills them as input, and takes no cap. */
const TOKENS_PER_SEARCH = 50_000;
const NEAR = 0.8;
const WAIT_FOR_ROOM_MS = 50;
/** How often a turn's time goes into the ledger, which is also the most that a kill can lose. */
const CLOCK_MS = 5000;
/** Other sessions use up the day's time too. */
const LIMITED_CLOCK_MS = 500;

export type Use = Pick<Spend, 'model' | 'purpose'>;

export interface BudgetParts {
  home: string;
  sessionId: string;
  log: EventLog;
  config: Pick<ConfigValues<typeof budgetKeys, 'user'>, 'prices'>;
  /** The limits as they are now. The user may change one while a turn runs. */
  readCaps(): Promise<Cap[]>;
}

/** What one turn may use. All that the turn asks of any model goes through `meter`, at the same time or not. */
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
    this.accounts = new Accounts(parts.home, parts.sessionId, parts.log, () => this.caps);
  }

  /** Each attempt of the result is reserved, sent and logged. It throws a `limit` Problem rather than overspend. */
  meter(provider: Provider, use: Use): Provider {
    return {
      facts: (signal) => provider.facts(signal),
      reply: (request, options) => this.attempt(provider, use, request, options),
    };
  }

  /** Throws when no step is left. Otherwise, once in a turn, tells the model of `log` that a limit is near. */
  async beforeStep(log: EventLog): Promise<void> {
    await this.refreshCaps();
    const standings = this.accounts.standings();
    const passed = passedBy(standings, { steps: 1, tokens: 0, usd: 0 }, false);
    if (passed) throw new LimitReached(passed, 1);
    const near = standings.find(({ measure, limit, used }) => {
      // A large request is refused well before the limit itself is reached.
      const need = measure === 'tokens' || measure === 'usd' ? this.lastNeed[measure] : 0;
      return used < limit && used >= Math.min(NEAR * limit, limit - 2 * need);
    });
    if (!near) return;
    const last = log.branch.findLast((e) => e.type === 'turn_started' || (e.type === 'note' && e.source === 'limit'));
    if (last?.type !== 'note') log.append({ type: 'note', source: 'limit', text: nearingNote(near) });
  }

  /** Runs a task on the clock, and aborts `timeUp` when a limit of wall time is reached. */
  async timed(timeUp: AbortController, task: () => Promise<void>): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const tick = (): void => {
      try {
        void this.refreshCaps();
        this.accounts.bookTime(CLOCK_MS);
        const clocks = this.accounts.standings().filter(({ measure }) => measure === 'seconds');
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

  /** Settings that are half typed must not end the turn, so the last good limits hold. The next turn reports them. */
  private async refreshCaps(): Promise<void> {
    this.caps = await this.parts.readCaps().catch(() => this.caps);
  }

  private async attempt(provider: Provider, use: Use, request: ModelRequest, options: ReplyOptions): Promise<Reply> {
    const { signal } = options;
    await this.refreshCaps();
    const price = this.priceFor(use.model);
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

    const isCapped = this.caps.some(({ measure }) => measure === 'tokens' || (measure === 'usd' && price?.output));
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
          // Some servers count in every chunk. The first count has the prompt, which is most of the cost.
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

  /** Waits while it is only requests under way that leave no room: they mostly take far less than they hold. */
  private async reserve(
    demand: Demand,
    estimate: Spend,
    signal: AbortSignal,
  ): Promise<{ hold: Hold; outputTokens: number }> {
    const least = worstCase(leastOf(demand));
    if (demand.steps > 0) this.lastNeed = least;
    for (;;) {
      signal.throwIfAborted();
      const before = this.accounts.standings();
      const passed = passedBy(before, least, false);
      if (passed && passed.measure !== 'seconds') throw new LimitReached(passed, least[passed.measure]);
      if (!passedBy(before, least, true)) {
        const fitted = shrunk(demand, before);
        const hold = this.accounts.hold(randomUUID(), worstCase(fitted), estimate);
        // Another process may have taken the same room meanwhile.
        const after = this.accounts.standings().map((each) => ({ ...each, held: each.held - heldOf(hold, each) }));
        if (!passedBy(after, hold.worst, true)) return { hold, outputTokens: fitted.outputTokens };
        this.accounts.settle(hold);
      }
      await sleep(WAIT_FOR_ROOM_MS * (1 + Math.random()));
    }
  }

  /** A limit on money cannot hold for a model that has no price, so such a model is not asked. */
  private priceFor(model: string): Price | undefined {
    const { home, config } = this.parts;
    const price = priceOf(model, config.prices);
    if (price || !this.caps.some(({ measure }) => measure === 'usd')) return price;
    const example = JSON.stringify({ prices: { [model]: { input: 2, output: 8 } } });
    throw new Problem(
      'config',
      `There is a limit on cost, and the price of ${model} is unknown, so nothing was sent to it.`,
      `Give its price in US dollars per million tokens in ${storePaths.config(home)}, as in ${example} (0 if it is free). Or limit tokens in place of cost.`,
    );
  }
}

/** Some servers refuse a cap that is larger than what is left of the context window. */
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
