import type { Effort } from './effort';
import type { Endpoint } from './wire-format';

type Fields = Record<string, unknown>;

/** What one server wants beyond plain Chat Completions. */
export interface Dialect {
  effort(effort: Effort): Fields;
  /** Request fields that turn the prompt cache on. */
  caching?: Fields;
  /** Stand-ins for fields that the server demands back, on a reply or its first call, where another model wrote it. */
  replyDefaults?: Fields;
  firstCallDefaults?: Fields;
}

const PLAIN: Dialect = { effort: (effort) => ({ reasoning_effort: effort }) };

export function dialectOf({ provider, model }: Endpoint): Dialect {
  switch (provider.id) {
    case 'openrouter':
      return {
        effort: (effort) => ({ reasoning: { effort } }),
        caching: model.includes('anthropic/') ? { cache_control: { type: 'ephemeral' } } : undefined,
      };
    case 'deepseek':
      return {
        effort: (effort) => (effort === 'none' ? { thinking: { type: 'disabled' } } : PLAIN.effort(effort)),
        replyDefaults: { reasoning_content: '' },
      };
    case 'gemini':
      return {
        ...PLAIN,
        firstCallDefaults: { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } },
      };
    default:
      return PLAIN;
  }
}
