import {
  hostMessageSchema,
  type HostMessage,
  type PanelAction,
  type PanelRequest,
} from '../harness/protocol/panel-messages';

declare function acquireVsCodeApi(): {
  postMessage(request: PanelRequest): void;
  getState(): object | undefined;
  setState(state: object): void;
};

const editor = acquireVsCodeApi();

export function post(request: PanelRequest): void {
  editor.postMessage(request);
}

/** The click handler of a button that has the editor do `action`. */
export function act(action: PanelAction): () => void {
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

/** The state that VS Code keeps for this page across a reload. */
export function savedState(): object | undefined {
  return editor.getState();
}

export function saveState(state: object): void {
  editor.setState(state);
}
