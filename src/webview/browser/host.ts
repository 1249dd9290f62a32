import { hostMessageSchema, type HostMessage, type PanelRequest } from '../messages';

declare function acquireVsCodeApi(): {
  postMessage(request: PanelRequest): void;
  getState(): { draft?: unknown } | undefined;
  setState(state: { draft: string }): void;
};

const editor = acquireVsCodeApi();

export function post(request: PanelRequest): void {
  editor.postMessage(request);
}

const listeners = new Set<(message: HostMessage) => void>();
window.addEventListener('message', ({ data }: MessageEvent) => {
  const message = hostMessageSchema.parse(data);
  for (const listener of [...listeners]) listener(message);
});

/** Returns the function that stops listening. */
export function listen(listener: (message: HostMessage) => void): () => void {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function savedDraft(): string {
  const draft = editor.getState()?.draft;
  return typeof draft === 'string' ? draft : '';
}

export function saveDraft(draft: string): void {
  editor.setState({ draft });
}
