import {
  traceMessageSchema,
  type TraceMessage,
  type TraceQuestion,
  type TraceRequest,
} from '../../harness/protocol/trace-messages';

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

let asked = 0;

export function ask(question: TraceQuestion): Promise<string[]> {
  const id = ++asked;
  return new Promise((resolve) => {
    const receive = ({ data }: MessageEvent<TraceMessage>): void => {
      if (data.type !== 'answer' || data.id !== id) return;
      window.removeEventListener('message', receive);
      resolve(data.values);
    };
    window.addEventListener('message', receive);
    post({ type: 'ask', id, question });
  });
}
