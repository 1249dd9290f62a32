import { rmSync } from 'node:fs';
import * as z from 'zod';
import { Queue } from '../../base/async';
import { replaceFile } from '../../base/files/write-file';
import { Problem } from '../../base/problem';
import type { BodyOf, Envelope, EventBody } from '../protocol/events';
import { deniedItems, type Choice, type ConsentItem, type ConsentQuestion } from '../protocol/questions';
import { readJsonc } from '../store/config/jsonc';
import type { EventLog, Fold } from '../store/event-log';
import { storeFailure, storePaths } from '../store/home';

export interface ConsentsOptions {
  home: string;
  root: string;
  log: EventLog;
  /** Without someone to ask, every question is answered with a no. */
  canAsk: boolean;
  /** Appends under the session's lock, which it takes if no turn holds it. */
  record(body: EventBody): Promise<Envelope>;
}

interface Answers {
  open: Map<number, ConsentQuestion>;
  /** By grant, the answers that hold for this turn or this session only. `answer` is the event's id. */
  verdicts: Map<string, { allowed: boolean; endsWithTurn: boolean; answer: number }>;
}

const HOW_TO_RECONSIDER =
  'Belay goes on without what you denied. To allow any of it, run "Belay: Manage Permissions" (in a terminal: belay consents).';

/** Follows the branch, so that a denial holds only for as long as the user can see it and reconsider it. */
const answersFold: Fold<Answers> = {
  followsBranch: true,
  initial: () => ({ open: new Map(), verdicts: new Map() }),
  apply({ open, verdicts }, event) {
    if (event.type === 'rewound') open.clear();
    if (event.type === 'consent_requested') open.set(event.id, event);
    if (event.type === 'turn_started')
      for (const [grant, { endsWithTurn }] of verdicts) if (endsWithTurn) verdicts.delete(grant);
    if (event.type !== 'consent_answered') return;
    const question = open.get(event.request);
    open.delete(event.request);
    if (!question || event.by === 'withdrawn' || (event.choice !== 'once' && event.choice !== 'deny')) return;
    // A user who refused a project's settings is not asked again in the same session.
    const endsWithTurn = !(question.kind === 'project' && event.by === 'user');
    for (const { grant } of question.items)
      verdicts.set(grant, { allowed: event.choice === 'once', endsWithTurn, answer: event.id });
  },
};

/** Asks the user about whatever would enter or leave the sandbox, one question at a time, and remembers the answers. */
export class Consents {
  private readonly questions = new Queue();
  private readonly waiting = new Map<number, (choice: Choice) => void>();

  /** Refusals logged up to this event id are ignored, so their questions are asked again. See `forgetRefusals`. */
  private forgottenUpTo = 0;

  constructor(private readonly options: ConsentsOptions) {}

  get canAsk(): boolean {
    return this.options.canAsk;
  }

  /**
   * Returns the grants of the question's items that are allowed. It asks the user only about items with no answer yet.
   * A user who denies the question is then asked `narrower`, if that has some of its open items but not all.
   */
  async obtain(question: ConsentQuestion, signal: AbortSignal, narrower?: ConsentQuestion): Promise<Set<string>> {
    const known = await this.classify(question.items);
    if (known.unanswered.length === 0) return known.allowed;
    return this.questions.run(async () => {
      const { allowed, unanswered } = await this.classify(question.items);
      const grants = async (asked: ConsentQuestion): Promise<boolean> => {
        if (asked.items.length === 0 || (await this.ask(asked, signal)) === 'deny') return false;
        for (const { grant } of asked.items) allowed.add(grant);
        return true;
      };
      const items = unanswered.filter(({ grant }) => narrower?.items.some((item) => item.grant === grant));
      const isGranted = await grants({ ...question, items: unanswered });
      if (!isGranted && narrower && this.canAsk && items.length < unanswered.length)
        await grants({ ...narrower, items });
      if (!isGranted && question.kind === 'project' && this.canAsk)
        await this.options.record({ type: 'notice', level: 'info', text: HOW_TO_RECONSIDER });
      return allowed;
    });
  }

  /** Whether all of these items are already allowed, so that `obtain` would not ask. */
  async allows(items: ConsentItem[]): Promise<boolean> {
    return (await this.classify(items)).allowed.size === items.length;
  }

  /** Whether `obtain` would ask about any of these items. */
  async wouldAsk(items: ConsentItem[]): Promise<boolean> {
    return (await this.classify(items)).unanswered.length > 0;
  }

  /** Stores a yes for items that the project asked for and was denied. A stored yes outweighs the session's no. */
  async allowDenied(grants: string[]): Promise<void> {
    const { home, root, log } = this.options;
    const denied = new Set(deniedItems(log.branch).map(({ grant }) => grant));
    if (!grants.every((grant) => denied.has(grant)))
      throw new Problem('usage', 'That was not denied in this session.', 'Belay asks for it when it needs it.');
    await addGrants(home, root, 'project', grants);
  }

  /** Asks again, when they next come up, about the things that the user has denied so far. */
  forgetRefusals(): void {
    this.forgottenUpTo = this.options.log.all.at(-1)?.id ?? 0;
  }

  /**
   * Puts another kind of question, such as the agent's, in the same queue, so that the user sees one question at a
   * time.
   */
  enqueue<Answer>(ask: () => Promise<Answer>): Promise<Answer> {
    return this.questions.run(ask);
  }

  async answer(request: number, choice: Choice): Promise<undefined> {
    const question = this.options.log.fold(answersFold).open.get(request);
    const resolve = this.waiting.get(request);
    if (question && resolve && question.choices.includes(choice)) return void resolve(choice);
    if (question && resolve)
      throw new Problem('usage', `"${choice}" does not answer this question.`, 'Choose another answer.');
    // Another process asked this question. If it still runs, `record` fails. If it died, the question is withdrawn.
    if (question) await this.options.record({ type: 'consent_answered', request, choice: 'deny', by: 'withdrawn' });
    throw new Problem('usage', 'That question is no longer open.', 'Belay asks again when it needs to.');
  }

  private async classify(items: ConsentItem[]): Promise<{ allowed: Set<string>; unanswered: ConsentItem[] }> {
    const { home, root, log } = this.options;
    const stored = new Set((await storedGrants(home, root)).map(({ grant }) => grant));
    const verdicts = new Map(
      [...log.fold(answersFold).verdicts].filter(([, { allowed, answer }]) => allowed || answer > this.forgottenUpTo),
    );
    const allowed = items
      .map(({ grant }) => grant)
      .filter((grant) => stored.has(grant) || verdicts.get(grant)?.allowed);
    return {
      allowed: new Set(allowed),
      unanswered: items.filter(({ grant }) => !stored.has(grant) && !verdicts.has(grant)),
    };
  }

  private async ask(question: ConsentQuestion, signal: AbortSignal): Promise<Choice> {
    const { home, root, log, canAsk } = this.options;
    signal.throwIfAborted();
    let settle: (choice: Choice | undefined) => void = () => undefined;
    const answered = new Promise<Choice | undefined>((resolve) => (settle = resolve));
    // A front end may answer from within its listener, before `record` has returned.
    const stopListening = log.onEvent(
      (event) => event.type === 'consent_requested' && this.waiting.set(event.id, settle),
    );
    const { id } = await this.options.record({ type: 'consent_requested', ...question }).finally(stopListening);

    const withdraw = (): void => settle(undefined);
    signal.addEventListener('abort', withdraw);
    if (!canAsk || signal.aborted) withdraw();
    const takeStoredAnswer = (file: string, scope: StoredGrant['scope'], grants: string[]): void => {
      if (file === grantsFile(home, root, scope) && question.items.every(({ grant }) => grants.includes(grant)))
        settle(scope);
    };
    grantListeners.add(takeStoredAnswer);
    const choice = await answered;
    grantListeners.delete(takeStoredAnswer);
    signal.removeEventListener('abort', withdraw);
    this.waiting.delete(id);

    const by = choice ? 'user' : canAsk ? 'withdrawn' : 'unattended';
    await this.options.record({ type: 'consent_answered', request: id, choice: choice ?? 'deny', by });
    if (choice === 'project' || choice === 'always')
      await addGrants(
        home,
        root,
        choice,
        question.items.map(({ grant }) => grant),
      );
    signal.throwIfAborted();
    return choice ?? 'deny';
  }
}

/** The events that close the questions of a process which died. */
export function withdrawals(log: EventLog): BodyOf<'consent_answered'>[] {
  return [...log.fold(answersFold).open.keys()].map((request) => ({
    type: 'consent_answered',
    request,
    choice: 'deny',
    by: 'withdrawn',
  }));
}

/*
 * A stored grant is a consent that outlasts the session. Such grants are kept in the store, where neither a repository
 * nor the agent can write.
 */

const grantsSchema = z.object({ version: z.literal(1).default(1), grants: z.array(z.string()).default([]) });

export interface StoredGrant {
  grant: string;
  scope: 'project' | 'always';
}

export async function storedGrants(home: string, root: string): Promise<StoredGrant[]> {
  const inScope = async (scope: StoredGrant['scope']): Promise<StoredGrant[]> =>
    (await readJsonc(grantsFile(home, root, scope), grantsSchema)).grants.map((grant) => ({ grant, scope }));
  return (await Promise.all([inScope('project'), inScope('always')])).flat();
}

/** The open questions of all sessions in this process. An answer that is stored for one settles those that it covers. */
const grantListeners = new Set<(file: string, scope: StoredGrant['scope'], grants: string[]) => void>();

export async function addGrants(
  home: string,
  root: string,
  scope: StoredGrant['scope'],
  added: string[],
): Promise<void> {
  const file = grantsFile(home, root, scope);
  await updateGrants(file, (grants) => [...new Set([...grants, ...added])]);
  for (const listener of grantListeners) listener(file, scope, added);
}

export function revokeGrant(home: string, root: string, { grant, scope }: StoredGrant): Promise<void> {
  return updateGrants(grantsFile(home, root, scope), (grants) => grants.filter((other) => other !== grant));
}

async function updateGrants(file: string, edit: (grants: string[]) => string[]): Promise<void> {
  const grants = edit((await readJsonc(file, grantsSchema)).grants);
  try {
    if (grants.length === 0) rmSync(file, { force: true });
    else replaceFile(file, `${JSON.stringify({ version: 1, grants }, null, 2)}\n`);
  } catch (error) {
    throw storeFailure('save your answer', error);
  }
}

function grantsFile(home: string, root: string, scope: StoredGrant['scope']): string {
  return scope === 'project' ? storePaths.projectGrants(home, root) : storePaths.grants(home);
}
