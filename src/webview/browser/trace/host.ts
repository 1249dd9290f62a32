import { traceMessageSchema, type TraceMessage, type TraceRequest } from '../../trace-messages';

declare function acquireVsCodeApi(): { postMessage(request: TraceRequest): void };

const editor = acquireVsCodeApi();

export function post(request: TraceRequest): void {
  editor.postMessage(request);
}

/** Returns the function that stops listening. */
export function listen(listener: (message: TraceMessage) => void): () => void {
  const receive = ({ data }: MessageEvent): void => listener(traceMessageSchema.parse(data));
  window.addEventListener('message', receive);
  return () => window.removeEventListener('message', receive);
}
