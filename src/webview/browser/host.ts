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

/** Returns the function that stops listening. */
export function listen(listener: (message: HostMessage) => void): () => void {
  const receive = ({ data }: MessageEvent): void => listener(hostMessageSchema.parse(data));
  window.addEventListener('message', receive);
  return () => window.removeEventListener('message', receive);
}

export function savedDraft(): string {
  const draft = editor.getState()?.draft;
  return typeof draft === 'string' ? draft : '';
}

export function saveDraft(draft: string): void {
  editor.setState({ draft });
}
