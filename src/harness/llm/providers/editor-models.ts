import { unlessAborted } from '../../../base/async';
import { messageOf, Problem } from '../../../base/problem';
import type { ReplyBlock } from '../../protocol/content';
import { ApiError, idleTimeout } from './failures';
import { wellFormed } from './prompt';
import type { KeySource, ListedModel, ReplyOptions } from './provider';
import type { Endpoint, Prompt, PromptMessage, StreamedReply, Transport } from './wire-format';

const DEFAULT_IDLE_MS = 5 * 60_000;
const CUT_SHORT = /response too long/i;
const BAD_REQUEST = /\b400\b|image|vision|not supported|invalid/i;

/** The models that the editor reaches with credentials of its own, such as a Copilot subscription. */
export interface EditorModels {
  /** Each id is `vendor/id`. */
  list(): Promise<ListedModel[]>;
  /** Throws a Problem for what only the user can fix, such as consent. Other errors come from the model's server. */
  send(request: EditorRequest, signal: AbortSignal): AsyncIterable<Exclude<ReplyBlock, { type: 'reasoning' }>>;
}

/** All that the editor is given. It is logged as the request's body. */
export interface EditorRequest extends Pick<Prompt, 'maxOutputTokens' | 'tools'> {
  model: string;
  messages: PromptMessage[];
}

export function editorModelsOf({ editorModels }: KeySource): EditorModels {
  if (editorModels) return editorModels;
  throw new Problem(
    'config',
    'A vscode/ model can be reached only from inside VS Code.',
    'Continue in the editor, or choose another model (in a terminal: --model).',
  );
}

/** The editor's API has no system role, no stop reason, no token counts, and no way to forbid tools that it is given. */
export function editorTransport(models: EditorModels, endpoint: Endpoint): Transport {
  async function attempt(prompt: Prompt, options: ReplyOptions): Promise<StreamedReply> {
    const system: PromptMessage[] = prompt.system
      ? [{ role: 'user', content: [{ type: 'text', text: prompt.system }] }]
      : [];
    const request = wellFormed<EditorRequest>({
      model: endpoint.model,
      maxOutputTokens: prompt.maxOutputTokens,
      tools: prompt.toolChoice ? [] : prompt.tools,
      messages: [...system, ...prompt.messages],
    });
    options.onRequest(JSON.stringify(request));

    const ended = new AbortController();
    const signal = AbortSignal.any([options.signal, ended.signal]);
    const idleMs = endpoint.idleMs ?? DEFAULT_IDLE_MS;
    const watchdog = setTimeout(() => ended.abort(idleTimeout(endpoint, idleMs)), idleMs);
    const parts = models.send(request, signal)[Symbol.asyncIterator]();
    const content: ReplyBlock[] = [];
    try {
      for (;;) {
        // Another extension serves the stream, and may ignore a cancellation.
        const next = await unlessAborted(parts.next().catch(classifyEditorError), signal);
        if (next === 'length') return { content, stop: next };
        if (next.done) return { content, stop: 'end' };
        watchdog.refresh();
        const part = next.value;
        const last = content.at(-1);
        if (part.type === 'text' && last?.type === 'text') last.text += part.text;
        else content.push({ ...part });
        options.onDelta(
          part.type === 'text' ? { kind: 'text', text: part.text } : { kind: 'tool_call', name: part.name },
        );
        if (part.type === 'tool_call') options.onArguments?.(part.arguments);
      }
    } finally {
      clearTimeout(watchdog);
      ended.abort();
    }
  }

  return { attempt, dropOption: () => undefined };
}

/** The editor reports a reply that reached its length limit as an error. Any other error is thrown again. */
function classifyEditorError(error: unknown): 'length' {
  if (error instanceof Problem) throw error;
  const message = messageOf(error);
  if (CUT_SHORT.test(message)) return 'length';
  throw new ApiError(JSON.stringify({ message, type: BAD_REQUEST.test(message) ? 'invalid_request' : undefined }));
}
