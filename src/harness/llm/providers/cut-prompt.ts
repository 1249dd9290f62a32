import type { InputBlock, ReplyBlock, Usage } from '../../protocol/content';
import { pluralize } from '../../protocol/wording';
import { ContextOverflow } from './failures';
import { BYTES_PER_TOKEN, type ModelFacts, type ModelRequest } from './provider';

const SMALLEST_WINDOW = 2048;
/** Few texts have longer tokens than this, on average. */
const LONG_TOKEN_BYTES = 4.5;

/** The server answered a prompt of which it had silently dropped a part. The reply must not be used. */
export class PromptCut extends ContextOverflow {
  constructor(
    model: string,
    readonly window: number,
  ) {
    const cause = `The server of ${model} cut the prompt to fit a window of ${pluralize(window, 'token')}`;
    const remedy = 'Load the model with a larger window; for Ollama, start it with OLLAMA_CONTEXT_LENGTH=64000.';
    super('provider_failed', `${cause}, so its reply was not used. ${remedy}`, 'Then continue the session.');
  }
}

/**
 * The window to which a server has cut this request, if there is a sign of that. `loadsOnDemand` marks the servers that
 * are known to cut. Other servers may report meaningless counts, so for them the count must also fill a usual window.
 */
export async function windowCutAt(
  request: ModelRequest,
  { inputTokens, estimated }: Usage,
  { loadsOnDemand, facts }: { loadsOnDemand: boolean; facts: () => Promise<ModelFacts> },
): Promise<number | undefined> {
  const usualWindow = Math.max(SMALLEST_WINDOW, 2 ** Math.ceil(Math.log2(inputTokens)));
  const fillsWindow = !estimated && inputTokens >= usualWindow - 1;
  if (!loadsOnDemand && !fillsWindow) return undefined;
  const { contextWindow } = await facts();
  if (!loadsOnDemand && contextWindow !== undefined) return undefined;

  const text = textOf(request);
  const bytes = Buffer.byteLength(text);
  if (contextWindow !== undefined && bytes / BYTES_PER_TOKEN > contextWindow) return contextWindow;
  if (fillsWindow && (usualWindow === contextWindow || bytes / LONG_TOKEN_BYTES > inputTokens)) return usualWindow;
  // Ollama drops whole messages, so the count can be anything. But fewer tokens than words means that text is missing.
  const words = text.match(/[a-z\d]+/gi)?.length ?? 0;
  const lacksWords = !estimated && inputTokens > SMALLEST_WINDOW / 2 && words > inputTokens;
  return contextWindow === undefined && lacksWords ? usualWindow : undefined;
}

/** The text of a request, less its reasoning, which many chat templates leave out. */
function textOf({ system, tools, messages }: ModelRequest): string {
  const blocks = messages.flatMap((message): (InputBlock | ReplyBlock)[] =>
    message.role === 'results' ? message.results.flatMap(({ content }) => content) : message.content,
  );
  const texts = blocks.map((block) =>
    block.type === 'text' ? block.text : block.type === 'tool_call' ? block.arguments : '',
  );
  return [system, JSON.stringify(tools), ...texts].join('\n');
}
