import type { Action } from '../harness/protocol/actions';
import { hostMessageSchema, type HostMessage, type PanelRequest } from '../harness/protocol/panel-messages';

declare function acquireVsCodeApi(): { postMessage(request: PanelRequest): void };

const editor = acquireVsCodeApi();

export function post(request: PanelRequest): void {
  editor.postMessage(request);
}

/** The click handler of a button that has the editor do `action`. */
export function act(action: Action): () => void {
  return () => post({ type: 'action', action });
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
