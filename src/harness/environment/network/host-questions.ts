import type { Endpoint } from '../../../sandbox/sandbox';
import type { ConsentQuestion } from '../../protocol/questions';
import type { Consents } from '../consent/consents';
import { authorityOf, warningAbout } from './addresses';

/** A program that tries host after host must not bury the user in questions. */
const MAX_REFUSALS_PER_TURN = 20;
const MAX_WAITING = 50;

/** Asks the user about hosts. Connections to the same one share a question, which outlasts a client that gives up. */
export class HostQuestions {
  private readonly waiting = new Map<string, Promise<boolean>>();
  private readonly refused = new Set<string>();
  private turn: AbortSignal | undefined;

  constructor(private readonly consents: Pick<Consents, 'obtain'>) {}

  /** Stopping the turn withdraws its questions. */
  beginTurn(signal: AbortSignal): void {
    this.turn = signal;
    this.refused.clear();
  }

  /** `gone` withdraws the question too. */
  allows(to: Endpoint, { ask, gone }: { ask: boolean; gone: AbortSignal }): Promise<boolean> {
    const key = authorityOf(to);
    const shared = ask ? this.waiting.get(key) : undefined;
    if (shared) return shared;
    if (!ask || this.refused.size >= MAX_REFUSALS_PER_TURN || this.waiting.size >= MAX_WAITING) {
      // With a signal that has already fired, earlier answers count and no question is put.
      return this.obtain(to, AbortSignal.abort());
    }
    const answer = this.obtain(to, AbortSignal.any(this.turn?.aborted === false ? [gone, this.turn] : [gone]))
      .then((allowed) => {
        if (!allowed) this.refused.add(key);
        return allowed;
      })
      .finally(() => this.waiting.delete(key));
    this.waiting.set(key, answer);
    return answer;
  }

  async settled(): Promise<void> {
    await Promise.allSettled(this.waiting.values());
  }

  private async obtain(to: Endpoint, signal: AbortSignal): Promise<boolean> {
    try {
      return (await this.consents.obtain(questionAbout(to), signal)).size > 0;
    } catch (error) {
      if (signal.aborted) return false;
      throw error;
    }
  }
}

function questionAbout(to: Endpoint): ConsentQuestion {
  const name = authorityOf(to);
  const text = `Connect to ${name}${warningAbout(name) ?? ', and send it anything in the sandbox'}`;
  return {
    kind: 'host',
    question: `Let the sandbox reach ${name}?`,
    items: [{ grant: `host ${name}`, text }],
    choices: ['once', 'project', 'always', 'deny'],
  };
}
