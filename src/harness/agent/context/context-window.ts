import type { Model } from '../../llm/models/models';
import { BYTES_PER_TOKEN } from '../../llm/models/prompt-size';
import type { BodyOf, EventOf } from '../../protocol/events';
import { pluralize } from '../../protocol/wording';
import type { SideRequestContext, TurnContext } from '../turn';
import { attachmentsBefore, compactable, hugeOutput, oldOutput, toCompact, type Masking } from './choose';
import { conversationFold, shownItems, type Conversation } from './conversation';
import { currentEpoch, startEpoch } from './epoch';
import { summaryContent, type ContextItem } from './items';
import { keptText } from './kept';
import { noGain, noRoom, type Floor } from './no-room';
import { recallTool } from './recall';
import {
  blockTokens,
  bytesFor,
  epochTokens,
  sharesOf,
  textTokens,
  tokensOf,
  UNKNOWN_WINDOW,
  type Shares,
} from './sizes';
import { summarize } from './summarize';

const MAX_ATTEMPTS = 3;

export type WindowTurn = SideRequestContext & Pick<TurnContext, 'features' | 'tools' | 'show'>;

/** Keeps one turn's requests within the model's window. Sizes are Belay's estimates unless they are called counted. */
export class ContextWindow {
  /** Counted tokens for each estimated one. Never below 1: some servers count only what they did not cut off. */
  private scale = 1;
  /** For each model, the smallest prompt that it has refused in this turn. */
  private readonly refusedAt = new Map<string, number>();
  private shares: Shares = sharesOf(UNKNOWN_WINDOW);
  /** Steps in a row that were counted as over the window, whatever was done before them. */
  private stepsOver = 0;
  private refusals = 0;

  constructor(private readonly turn: WindowTurn) {}

  /** Adds `recall` to the tools, once there is something to recall. */
  equip<Turn extends WindowTurn>(turn: Turn): Turn {
    if (!this.conversation.shortened) return turn;
    return { ...turn, tools: [...turn.tools, recallTool(turn, bytesFor(this.shares.recent))] };
  }

  /** Call before each step. Masks, then compacts, as far as is needed, or throws a Problem that names the cause. */
  async make(): Promise<void> {
    const { model, window } = await this.takeStock();
    const reported = this.calibrate(model);
    this.shares = sharesOf(await this.windowOf(model));
    this.stepsOver = reported > window ? this.stepsOver + 1 : 0;
    this.refusals = 0;
    if (this.stepsOver > MAX_ATTEMPTS)
      throw noGain(MAX_ATTEMPTS, `${model.name} still counts ${tokens(reported)}, in a window of ${tokens(window)}.`);

    const { full, crowded, batch, recent, results, summary } = this.shares;
    const { size } = this;
    const wasFull = size > full || reported > window;
    if (!wasFull && size <= crowded) return;
    const old = oldOutput(this.conversation, recent);
    if (wasFull || old.gain >= batch) this.mask(old);
    if (!wasFull) return;
    await this.requireFloor(model, window);
    if (this.size > full) this.mask(hugeOutput(this.conversation, Math.min(results, this.spare / 2)));
    // Just under the limit, the next step would have to make room again.
    const isWorthIt = this.size > crowded && tokensOf(this.olderSteps) > batch + summary;
    if (this.size > full || isWorthIt || reported > window) await this.compact('full');
  }

  /** Call when the model has refused the prompt as too long, or run out of room in its reply. `said` is its complaint. */
  async overflowed(said: string): Promise<void> {
    if (++this.refusals > MAX_ATTEMPTS) throw noGain(MAX_ATTEMPTS, said);
    const { model, window } = await this.takeStock();
    await this.requireFloor(model, window);
    const before = this.size;
    this.refusedAt.set(model.name, Math.min(before, await this.windowOf(model)));
    this.shares = sharesOf(await this.windowOf(model));
    this.mask(oldOutput(this.conversation, 0));
    this.mask(hugeOutput(this.conversation, Math.min(this.shares.results, this.spare / 2)));
    if (this.size > this.shares.crowded) await this.compact('overflow');
    if (this.size >= before && !(await this.instructionsChanged(model))) throw noRoom(this.floor, said);
  }

  /** Sums up all that may go, however much room there is. */
  async compactOnDemand(focus: string | undefined): Promise<void> {
    const { model } = await this.takeStock();
    this.calibrate(model);
    this.shares = sharesOf(await this.windowOf(model));
    await this.compact('asked', focus);
  }

  private get conversation(): Readonly<Conversation> {
    return this.turn.log.fold(conversationFold);
  }

  private get fixed(): number {
    const { epoch } = this.conversation;
    return epoch ? epochTokens(epoch) : 0;
  }

  private get size(): number {
    return this.fixed + tokensOf(shownItems(this.conversation));
  }

  private get floor(): Floor {
    const staying =
      tokensOf(shownItems(this.conversation)) -
      tokensOf(compactable(this.conversation).flat()) -
      attachmentsBefore(this.conversation, Infinity).gain;
    return { fixed: this.fixed, kept: staying + textTokens(keptText(this.turn.log, this.turn.features)) };
  }

  /** What is left for steps after a compaction. */
  private get spare(): number {
    const { fixed, kept } = this.floor;
    return Math.max(0, this.shares.full - fixed - kept - this.shares.summary - blockTokens(summaryContent('', '')));
  }

  /** The last step's results are what the model is about to act on, so they stay if at all possible. */
  private get olderSteps(): ContextItem[] {
    const groups = compactable(this.conversation);
    return toCompact(groups, Math.min(this.spare, Math.max(this.shares.recent, tokensOf(groups.at(-1) ?? []))));
  }

  private async takeStock(): Promise<{ model: Model; window: number }> {
    const [model] = (await this.turn.fallbackChain('main')) as [Model];
    if (!this.conversation.epoch) await currentEpoch(this.turn, model.name);
    const { contextWindow = UNKNOWN_WINDOW } = await model.provider.facts(this.turn.signal);
    return { model, window: contextWindow };
  }

  private async windowOf({ name, provider }: Model): Promise<number> {
    const { contextWindow = UNKNOWN_WINDOW } = await provider.facts(this.turn.signal);
    return Math.min(contextWindow / this.scale, this.refusedAt.get(name) ?? Infinity);
  }

  /** Gives the last prompt's counted tokens, or 0 if the next one does not extend it. */
  private calibrate(model: Model): number {
    const { epoch, changed } = this.conversation;
    const reply = this.turn.log.branch.findLast((event) => event.type === 'reply');
    if (changed || !epoch || !reply?.usage || reply.model !== model.name || reply.id < epoch.id) return 0;
    const prompt = this.fixed + tokensOf(shownItems(this.conversation).filter(({ event }) => event < reply.id));
    this.scale = Math.min(BYTES_PER_TOKEN, Math.max(1, reply.usage.inputTokens / prompt));
    return reply.usage.inputTokens;
  }

  private async requireFloor(model: Model, window: number): Promise<void> {
    const { full } = sharesOf(window);
    const fits = (): boolean => this.floor.fixed + this.floor.kept <= full;
    if (fits() || ((await this.instructionsChanged(model)) && fits())) return;
    const hint = model.name.startsWith('ollama/') ? ' OLLAMA_CONTEXT_LENGTH sets that window when Ollama starts.' : '';
    throw noRoom(
      this.floor,
      `With a window of ${tokens(window)}, ${model.name} has room for a prompt of ${tokens(full)}.${hint}`,
    );
  }

  /** The user may have shortened them since they were last refused. */
  private async instructionsChanged(model: Model): Promise<boolean> {
    const before = this.conversation.epoch as EventOf<'epoch'>;
    const began = this.turn.log.branch.findLast(({ type }) => type === 'turn_started')?.id ?? 0;
    const { fixed } = this;
    if (before.id < began) await startEpoch(this.equip(this.turn), model.name, 'no room');
    return this.fixed < fixed;
  }

  private mask({ items, keepBytes, gain }: Masking): void {
    if (items.length > 0) this.turn.log.append({ type: 'masked', items, keepBytes, ...this.shrinkage(gain) });
  }

  private async compact(reason: BodyOf<'compacted'>['reason'], focus?: string): Promise<void> {
    const { turn, shares } = this;
    const going = new Set(reason === 'asked' ? compactable(this.conversation).flat() : this.olderSteps);
    const onlySummary = [...going].every(({ kind }) => kind === 'summary');
    if (going.size === 0 || (onlySummary && reason !== 'asked' && tokensOf([...going]) < 2 * shares.summary)) return;

    turn.show({ type: 'progress', progress: { label: 'Compacting the context' } });
    const summary = await summarize(turn, {
      items: this.conversation.items.filter((item) => going.has(item) || (item.kind === 'user' && !item.leftOut)),
      focus,
      tokens: shares.summary,
      windowOf: (model) => this.windowOf(model),
    }).finally(() => turn.show({ type: 'progress', progress: null }));
    const kept = keptText(turn.log, turn.features);
    const gain = tokensOf([...going]) - blockTokens(summaryContent(summary, kept));
    const items = [...going].map(({ event }) => event);
    turn.log.append({ type: 'compacted', reason, focus, items, summary, kept, ...this.shrinkage(gain) });
    const lastReply = [...going].findLast(({ kind }) => kind === 'reply');
    this.mask(attachmentsBefore(this.conversation, lastReply?.event ?? 0));
  }

  private shrinkage(gain: number): { tokensBefore: number; tokensAfter: number } {
    return {
      tokensBefore: Math.round(this.size * this.scale),
      tokensAfter: Math.round((this.size - gain) * this.scale),
    };
  }
}

function tokens(count: number): string {
  return pluralize(count, 'token');
}
