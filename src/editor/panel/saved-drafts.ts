import type * as vscode from 'vscode';
import { draftSchema, type SessionDraft } from '../../harness/protocol/panel-messages';

const HISTORY_KEY = 'history';

/** What the user has typed in each session, and their earlier messages. Both outlive a reload, and a move to a tab. */
export class SavedDrafts {
  constructor(private readonly memory: vscode.Memento) {}

  /** A `sessionId` of null stands for the session that has not been started. */
  get(sessionId: string | null): SessionDraft | undefined {
    return draftSchema.safeParse(this.memory.get(keyOf(sessionId))).data;
  }

  set(sessionId: string | null, draft: SessionDraft | undefined): void {
    const isEmpty = !draft?.text && !draft?.chips.length && !draft?.answer;
    void this.memory.update(keyOf(sessionId), isEmpty ? undefined : draft);
  }

  get history(): string[] {
    return this.memory.get(HISTORY_KEY, []);
  }

  set history(texts: string[]) {
    void this.memory.update(HISTORY_KEY, texts);
  }
}

function keyOf(sessionId: string | null): string {
  return `draft.${sessionId ?? 'new'}`;
}
