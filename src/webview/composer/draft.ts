import { useLayoutEffect, useState } from 'preact/hooks';
import type { Chip, HostMessage, SessionDraft } from '../../harness/protocol/panel-messages';
import type { Mode } from '../../harness/protocol/settings';
import { chipKey } from '../attachments';
import { listen, post } from '../host';

const MAX_HISTORY = 50;
const MAX_REMEMBERED_CHARACTERS = 10_000;
const EMPTY: SessionDraft = { text: '', chips: [] };

/** What the composer holds for the shown session. The extension host keeps a copy, which outlives the page. */
export interface Draft extends SessionDraft {
  /** The messages of all sessions, newest first. */
  history: string[];
  /** A message needs text or an image. */
  canSend: boolean;
  /** Why something could not be attached or sent. It shows until the next edit. */
  problem?: string;
  edit: (change: (now: SessionDraft) => Partial<SessionDraft>) => void;
  setProblem: (problem: string) => void;
  send: (text?: string) => void;
  enqueue: (mode: Mode) => void;
}

interface State {
  /** Undefined until the extension host has named the session. Null for one that has not been started. */
  sessionId?: string | null;
  draft: SessionDraft;
  /** The draft as the extension host sent it, which needs no saving. */
  loaded?: SessionDraft;
  history: string[];
  problem?: string;
}

export function useDraft(): Draft {
  const [state, setState] = useState<State>({ draft: EMPTY, loaded: EMPTY, history: [] });
  const { sessionId = null, draft, history, problem } = state;
  const edit: Draft['edit'] = (change) =>
    setState((now) => ({ ...now, problem: undefined, draft: { ...now.draft, ...change(now.draft) } }));
  const empty = (sent: string): void => {
    edit(() => EMPTY);
    if (!sent.trim() || sent.length > MAX_REMEMBERED_CHARACTERS) return;
    const texts = [sent, ...history.filter((each) => each !== sent)].slice(0, MAX_HISTORY);
    setState((now) => ({ ...now, history: texts }));
    post({ type: 'save_history', texts });
  };

  useLayoutEffect(() => listen((message) => setState((now) => withMessage(now, message))), []);
  useLayoutEffect(() => {
    if (draft !== state.loaded) post({ type: 'save_draft', sessionId, draft });
  }, [draft, sessionId]);

  const { chips } = draft;
  return {
    ...draft,
    history,
    problem,
    canSend: draft.text.trim() !== '' || chips.some(({ kind }) => kind === 'image'),
    edit,
    setProblem: (text) => setState((now) => ({ ...now, problem: text })),
    send(text = draft.text) {
      post({ type: 'send', text, ...(chips.length > 0 && { chips }) });
      empty(text);
    },
    enqueue(mode) {
      if (sessionId === null) return;
      post({ type: 'enqueue', sessionId, text: draft.text, chips, mode });
      empty(draft.text);
    },
  };
}

function withMessage(state: State, message: HostMessage): State {
  const { draft } = state;
  switch (message.type) {
    case 'history':
      return { ...state, history: message.texts };
    case 'session': {
      const { sessionId, draft: loaded = EMPTY, isJustCreated } = message;
      // The page's own draft is newer than the copy if the session is the same, or has just been given its id.
      if (sessionId === state.sessionId) return state;
      if (isJustCreated && state.sessionId === null) return { ...state, sessionId, loaded: undefined };
      return { sessionId, draft: loaded, loaded, history: state.history };
    }
    case 'moved':
      return { ...state, sessionId: undefined, loaded: draft };
    case 'unsent': {
      const text = joined(message.text, draft.text);
      return { ...state, draft: { ...draft, text, chips: withChips(draft.chips, message.chips ?? []) } };
    }
    case 'composer_problem':
      return { ...state, problem: message.text };
    // Once the question has closed, an answer that was typed and not sent moves to the message box.
    case 'status': {
      const { answer, text, chips } = draft;
      if (!answer || message.status.isOpening || answer.request === message.status.agentQuestion?.id) return state;
      return { ...state, draft: { text: joined(text, answer.isSent ? '' : answer.text.trim()), chips } };
    }
    default:
      return state;
  }
}

export function withChips(chips: Chip[], more: Chip[]): Chip[] {
  return [...new Map([...chips, ...more].map((chip) => [chipKey(chip), chip])).values()];
}

function joined(...texts: string[]): string {
  return texts.filter(Boolean).join('\n');
}

export const MODE_WORDS: Record<Mode, [label: string, meaning: string]> = {
  act: ['Act', 'The agent proposes changes'],
  plan: ['Plan', 'The agent writes a plan for you to edit and approve'],
  ask: ['Ask', 'The agent answers, and changes nothing'],
};
