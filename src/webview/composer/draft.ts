import { useLayoutEffect, useState } from 'preact/hooks';
import * as z from 'zod';
import { chipSchema, type Chip } from '../../harness/protocol/panel-messages';
import { MODES, type Mode } from '../../harness/protocol/settings';
import { chipKey } from '../attachments';
import { listen, post, savedState, saveState } from '../host';

const MAX_HISTORY = 50;
/** A longer message is not added to the history, because the whole history is saved at every keystroke. */
const MAX_REMEMBERED_CHARACTERS = 10_000;

const messageSchema = z.object({ text: z.string().catch(''), chips: z.array(chipSchema).catch([]) });

const queuedSchema = messageSchema.extend({
  sessionId: z.string(),
  mode: z.enum(MODES).optional(),
  /** The message is sent when the first turn after this event id ends. If it is absent, the user must send it. */
  after: z.number().optional(),
});

/** What the user has typed in answer to the agent's question with the id `request`. */
const answerSchema = z.object({
  sessionId: z.string(),
  request: z.number(),
  text: z.string(),
  isSent: z.boolean().optional(),
});

const savedSchema = messageSchema.extend({
  /** Newest first. */
  history: z.array(z.string()).catch([]),
  queue: z.array(queuedSchema).catch([]),
  /** At most one for each session. */
  answers: z.array(answerSchema).catch([]),
});

type Saved = z.infer<typeof savedSchema>;
type Message = z.infer<typeof messageSchema>;
type Answer = z.infer<typeof answerSchema>;
export type Queued = Saved['queue'][number];

/** All that the composer holds. It outlives a reload. */
export interface Draft extends Saved {
  /** Why something could not be attached or sent. It shows until the next edit. */
  problem?: string;
  edit: (change: (now: Message) => Partial<Message>) => void;
  setAnswer: (answer: Answer) => void;
  setProblem: (problem: string) => void;
  send: (text?: string) => void;
  enqueue: (place: Omit<Queued, keyof Message>) => void;
  requeue: (change: (queued: Queued) => Queued) => void;
  dequeue: (queued: Queued, then: 'send' | 'edit' | 'remove') => void;
}

export function useDraft(): Draft {
  const [saved, setSaved] = useState(() => savedSchema.parse(savedState() ?? {}));
  const [problem, setProblem] = useState<string>();
  const update = (change: (now: Saved) => Partial<Saved>): void => setSaved((now) => ({ ...now, ...change(now) }));
  const empty = (text: string): void => {
    setProblem(undefined);
    update(({ history }) => ({ text: '', chips: [], history: withNewest(history, text) }));
  };

  useLayoutEffect(() => saveState(saved), [saved]);
  useLayoutEffect(() => {
    let sessionId: string | null = null;
    return listen((message) => {
      if (message.type === 'unsent') update((now) => joined({ text: message.text, chips: message.chips ?? [] }, now));
      else if (message.type === 'composer_problem') setProblem(message.text);
      else if (message.type === 'session') sessionId = message.sessionId;
      else if (message.type === 'status' && !message.status.isOpening) {
        const shownId = sessionId;
        setSaved((now) => withoutClosedQuestion(now, shownId, message.status.agentQuestion?.id));
      }
    });
  }, []);

  return {
    ...saved,
    problem,
    setProblem,
    edit(change) {
      setProblem(undefined);
      update(change);
    },
    setAnswer: (answer) =>
      update(({ answers }) => ({
        answers: [...answers.filter(({ sessionId }) => sessionId !== answer.sessionId), answer],
      })),
    send(text = saved.text) {
      deliver({ text, chips: saved.chips });
      empty(text);
    },
    enqueue(place) {
      update(({ queue, text, chips }) => ({ queue: [...queue, { ...place, text, chips }] }));
      empty(saved.text);
    },
    requeue: (change) => update(({ queue }) => ({ queue: queue.map(change) })),
    dequeue(queued, then) {
      if (then === 'send') deliver(queued);
      update((now) => ({
        queue: now.queue.filter((each) => each !== queued),
        ...(then === 'edit' && joined(queued, now)),
      }));
    },
  };
}

/** Once a session's question has closed, an answer that was typed and not sent moves to the composer. */
function withoutClosedQuestion(saved: Saved, sessionId: string | null, openRequest: number | undefined): Saved {
  const closed = saved.answers.find((each) => each.sessionId === sessionId && each.request !== openRequest);
  if (!closed) return saved;
  const unsent = closed.isSent || !closed.text.trim() ? '' : closed.text;
  return {
    ...saved,
    text: [saved.text, unsent].filter(Boolean).join('\n'),
    answers: saved.answers.filter((each) => each !== closed),
  };
}

export function withChips(chips: Chip[], more: Chip[]): Chip[] {
  return [...new Map([...chips, ...more].map((chip) => [chipKey(chip), chip])).values()];
}

function deliver({ text, chips, mode }: Message & Pick<Queued, 'mode'>): void {
  post({ type: 'send', text, ...(chips.length > 0 && { chips }), ...(mode && { mode }) });
}

function joined(returned: Message, typed: Message): Message {
  return {
    text: [returned.text, typed.text].filter(Boolean).join('\n'),
    chips: withChips(typed.chips, returned.chips),
  };
}

function withNewest(history: string[], text: string): string[] {
  if (text.length > MAX_REMEMBERED_CHARACTERS) return history;
  return [text, ...history.filter((each) => each !== text)].slice(0, MAX_HISTORY);
}

export const MODE_WORDS: Record<Mode, [label: string, meaning: string]> = {
  act: ['Act', 'The agent proposes changes'],
  plan: ['Plan', 'The agent writes a plan for you to edit and approve'],
  ask: ['Ask', 'The agent answers, and changes nothing'],
};
