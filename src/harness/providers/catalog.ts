import { Problem } from '../../problem';

export interface ProviderInfo {
  /** The part of a model's name before the slash. */
  id: string;
  label: string;
  format: 'messages' | 'responses' | 'chat';
  /** Absent when the user must give one. */
  baseUrl?: string;
  needsKey: boolean;
  /** Where the terminal looks for the key. Absent when the provider takes none. */
  keyVariable?: string;
  /** Ids to offer in a picker, without the provider. Any other id works too. */
  suggestedModels: string[];
}

/** Servers that speak Chat Completions at a known address. */
const PRESETS: Omit<ProviderInfo, 'format'>[] = [
  {
    id: 'ollama',
    label: 'Ollama',
    baseUrl: 'http://127.0.0.1:11434/v1',
    needsKey: false,
    suggestedModels: ['qwen3-coder', 'gpt-oss'],
  },
];

export const PROVIDERS: readonly ProviderInfo[] = [
  {
    id: 'anthropic',
    label: 'Anthropic',
    format: 'messages',
    baseUrl: 'https://api.anthropic.com',
    needsKey: true,
    keyVariable: 'ANTHROPIC_API_KEY',
    suggestedModels: ['claude-sonnet-5-6', 'claude-opus-5-6', 'claude-haiku-5-5'],
  },
  {
    id: 'openai',
    label: 'OpenAI',
    format: 'responses',
    baseUrl: 'https://api.openai.com/v1',
    needsKey: true,
    keyVariable: 'OPENAI_API_KEY',
    suggestedModels: ['gpt-6.2-sol', 'gpt-6.3-astra', 'gpt-6.1-terra', 'gpt-6-luna'],
  },
  {
    id: 'compat',
    label: 'OpenAI-compatible server',
    format: 'chat',
    needsKey: false,
    keyVariable: 'BELAY_API_KEY',
    suggestedModels: [],
  },
  ...PRESETS.map((preset) => ({ ...preset, format: 'chat' as const })),
];

/** Splits `provider/id` at its first slash; the id may hold more. Throws a `config` Problem. */
export function parseModel(name: string): { provider: ProviderInfo; id: string } {
  const [, prefix, id] = /^([^/]+)\/([^\p{C}]+)$/u.exec(name.trim()) ?? [];
  const provider = PROVIDERS.find((candidate) => candidate.id === prefix);
  if (provider && id) return { provider, id };
  throw new Problem(
    'config',
    id ? `Belay knows no provider named ${JSON.stringify(prefix)}.` : `${JSON.stringify(name)} is not a model name.`,
    `Write the model as provider/id, where the provider is one of: ${PROVIDERS.map((known) => known.id).join(', ')}.`,
  );
}
