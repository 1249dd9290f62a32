import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { inParallel } from '../../../base/async';
import { Problem } from '../../../base/problem';
import { zeroAmounts } from '../../llm/budget/ledger';
import { SharedBudget } from '../../llm/budget/shared-budget';
import { MAX_ATTEMPTS, type Ranking } from '../../protocol/attempts';
import type { CommandOf, TurnResult } from '../../protocol/commands';
import { replyText } from '../../protocol/content';
import { totalOf } from '../../protocol/cost';
import type { EventOf, SessionEvent } from '../../protocol/events';
import { isReadOnly } from '../../protocol/modes';
import type { Choice } from '../../protocol/questions';
import type { Settings } from '../../protocol/settings';
import type { CoreSession } from '../../session/session';
import { contenderOf, findingsOf, hasSoundTests, resultWithTestsOf, type Contender, type Trial } from './evidence';
import { rank, tiedForFirst } from './ranking';

export interface AttemptsResult<Session> {
  ranking: Ranking;
  /** The attempt that ranks first, and how its turn ended. */
  first: Session;
  ending: TurnResult;
  wasStopped: boolean;
}

/**
 * Several sessions at one task. While they work, they share their limits on cost and tokens, each answer about the
 * project or a host, and one Stop: stopping any of them stops all.
 */
export class Attempts<Session extends CoreSession = CoreSession> {
  /** The newest message's turn in each session. Empty once no message can join them. */
  private turns: Promise<TurnResult>[] = [];

  /** `sessions` are in the order of their numbers. */
  constructor(readonly sessions: Session[]) {}

  /**
   * Gives all of them the task, and ranks them when all have ended. Each keeps its own settings. `onLogged` is called
   * once the message is in a log. Without a text, those that were cut short go on.
   */
  run(
    command: Omit<CommandOf<'send'>, 'settings'>,
    { signal, onLogged }: { signal?: AbortSignal; onLogged?: () => void } = {},
  ): Promise<AttemptsResult<Session>> {
    return this.together({ signal, trustProject: command.trustProject }, async (trial) => {
      this.turns = this.sessions.map(
        async (session) =>
          (command.text === undefined && endingOf(session)) ||
          session.send(command, { signal: trial.signal, onLogged }).finally(() => makeRoom(session)),
      );
      let turns: Promise<TurnResult>[];
      do await Promise.allSettled((turns = this.turns));
      while (turns !== this.turns);
      this.turns = [];
      const endings = await Promise.all(turns);
      const ranking = await this.compare(trial);
      const index = this.sessions.findIndex(({ id }) => id === ranking.rows[0]?.sessionId);
      const [first, ending] = [this.sessions[index], endings[index]];
      if (!first || !ending) throw new Error('the ranking has no attempt');
      return { ranking, first, ending, wasStopped: trial.signal.aborted };
    });
  }

  /** Sends every attempt a further message, and resolves once it is in their logs. One that has finished starts again. */
  async steer(command: Omit<CommandOf<'send'>, 'settings'>): Promise<void> {
    if (this.turns.length === 0)
      throw new Problem('session_busy', 'The attempts are being compared.', 'Wait for that, or stop it.');
    const logged: Promise<unknown>[] = [];
    this.turns = this.sessions.map((session, index) => {
      const earlier = this.turns[index];
      let onLogged = (): void => undefined;
      const isLogged = new Promise<void>((resolve) => (onLogged = resolve));
      const turn = session.send(command, { onLogged: () => onLogged() });
      logged.push(Promise.race([isLogged, turn]));
      // A message that is refused must not end the turn that it was meant for.
      return turn.catch((error: unknown) => earlier ?? Promise.reject(error as Error));
    });
    await Promise.all(logged);
  }

  /** Ranks the attempts as they are now, as after a Stop or a crash. */
  rank(options: Partial<Trial> = {}): Promise<Ranking> {
    return this.together(options, (trial) => this.compare(trial));
  }

  /**
   * Runs `work` under every session's lock, so that an attempt which has finished is not deleted, closed or changed by another
   * process before the ranking.
   */
  private together<Result>(
    options: Partial<Trial>,
    work: (trial: Trial) => Promise<Result>,
    stops: AbortSignal[] = [],
  ): Promise<Result> {
    const next = this.sessions[stops.length];
    if (next) return next.services.control.betweenTurns((stop) => this.together(options, work, [...stops, stop]));
    return this.sharing(
      { ...options, signal: AbortSignal.any([...stops, ...(options.signal ? [options.signal] : [])]) },
      work,
    );
  }

  private async sharing<Result>(trial: Trial, work: (trial: Trial) => Promise<Result>): Promise<Result> {
    const { sessions } = this;
    const { signal } = trial;
    setMaxListeners(0, signal);
    // `stop` fails only for a session that another process runs.
    const stopAll = (): void => sessions.forEach((each) => void each.execute({ type: 'stop' }).catch(() => undefined));
    // Steps and time are not summed, since the attempts run side by side.
    const { usd, inputTokens, outputTokens } = totalOf(sessions.map(({ cost }) => cost.total));
    const budget = new SharedBudget(
      (own) =>
        own
          .filter(({ scope, measure }) => scope !== 'day' && (measure === 'usd' || measure === 'tokens'))
          .map((cap) => ({ ...cap, period: 'for all attempts together' })),
      { ...zeroAmounts(), usd: usd ?? 0, tokens: inputTokens + outputTokens },
    );
    const stopSharing = shareAnswers(sessions);
    for (const session of sessions) session.sharedBudget = budget;
    signal.addEventListener('abort', stopAll);
    try {
      return await work(trial);
    } finally {
      signal.removeEventListener('abort', stopAll);
      for (const session of sessions) session.sharedBudget = undefined;
      stopSharing();
    }
  }

  /** After a Stop, it ranks them by what is known by then. */
  private async compare(trial: Trial): Promise<Ranking> {
    const all = await Promise.all(
      this.sessions.map((session) => contenderOf(session, session.attempt?.number ?? 0, trial)),
    );
    const withChanges = all.filter(({ row }) => row.files > 0);
    const authors = withChanges.length > 1 ? withChanges.filter(hasSoundTests) : [];
    await inParallel(withChanges, Infinity, async (tried) => {
      for (const author of authors) {
        const twin = authors.find(({ onlyTests }) => onlyTests === author.onlyTests) ?? author;
        tried.row.tests[author.row.number] =
          tried.row.tests[twin.row.number] ?? (await resultWithTestsOf(author, tried, trial));
      }
    });
    if (!trial.signal.aborted) await this.breakTie(withChanges);

    const ranking = rank(
      all.map(({ row, session }) => ({ ...row, cost: session.cost.total })),
      trial.signal.aborted,
    );
    for (const { services } of this.sessions) services.workspace.log.append({ type: 'attempts_ranked', ...ranking });
    return ranking;
  }

  /** The judge counts only if it has a verdict on each of the attempts that share the first place. */
  private async breakTie(all: Contender[]): Promise<void> {
    const rows = tiedForFirst(all.map(({ row }) => row));
    const tied = all.filter(({ row }) => rows.includes(row));
    const distinct = tied.filter((each) => tied.find(({ proposed }) => proposed === each.proposed) === each);
    const settings = this.sessions[0]?.settings;
    if (distinct.length < 2 || !settings) return;
    const findings = await Promise.all(distinct.map((each) => findingsOf(each, settings)));
    if (findings.includes(undefined)) return;
    for (const each of tied)
      each.row.findings = findings[distinct.findIndex(({ proposed }) => proposed === each.proposed)];
  }
}

/** Throws unless there can be one attempt with each of these settings. */
export function requireRankable(all: Settings[]): void {
  if (all.length < 2 || all.length > MAX_ATTEMPTS)
    throw new Problem('usage', `Belay cannot make ${all.length} attempts.`, `Ask for 2 to ${MAX_ATTEMPTS}.`);
  if (all.some(isReadOnly))
    throw new Problem(
      'usage',
      'Attempts are ranked by their changes, and Ask and Plan mode make none.',
      'Use Act mode, or one attempt.',
    );
}

/** A pod that only waits for the ranking could keep another attempt from ever starting. */
async function makeRoom({ services: { environment }, status }: CoreSession): Promise<void> {
  if (!environment.keepsFiles && status !== 'running') await environment.copy.saveAndDisconnect();
}

/** How an attempt ended, unless it was cut short or has not begun. */
function endingOf({ status, events }: CoreSession): TurnResult | undefined {
  const ended = events.findLast((event) => event.type === 'turn_ended');
  if (!ended || status === 'stopped' || status === 'interrupted') return undefined;
  const reply = events.findLast((event) => event.type === 'reply');
  return {
    type: 'turn_ended',
    outcome: ended.outcome,
    problem: ended.problem,
    text: reply ? replyText(reply) : '',
    steps: 0,
  };
}

/**
 * Answers a question in every session that asks what the user has answered in one. A yes to a tool's call is not passed on,
 * since the call would then be made several times.
 */
function shareAnswers(sessions: CoreSession[]): () => void {
  const asked: { session: CoreSession; question: EventOf<'consent_requested'>; choice?: Choice }[] = [];
  function follow(session: CoreSession, event: SessionEvent): void {
    if (event.type === 'consent_requested' && event.kind !== 'call') asked.push({ session, question: event });
    else if (event.type === 'consent_answered' && event.by === 'user') {
      const own = asked.find((each) => each.session === session && each.question.id === event.request);
      if (own) own.choice = event.choice;
    } else return;
    for (const open of asked.filter(({ choice }) => !choice)) {
      open.choice = asked.find(
        (each) => each.choice && isDeepStrictEqual(each.question.items, open.question.items),
      )?.choice;
      // The question may have been withdrawn meanwhile.
      if (open.choice)
        open.session
          .execute({ type: 'answer_consent', request: open.question.id, choice: open.choice })
          .catch(() => undefined);
    }
  }
  const subscriptions = sessions.map((session) =>
    session.subscribe((update) => update.type === 'event' && follow(session, update.event)),
  );
  return () => subscriptions.forEach((unsubscribe) => unsubscribe());
}
