import { Problem } from '../base/problem';
import { DEFAULT_MODEL, type Settings } from '../harness/protocol/settings';

const DEFAULT_OPENAI_MODEL = 'openai/gpt-6.2-sol';

/** What a new session starts from, before the caller's `chosen` settings are laid over it. */
export function environmentSettings(env: NodeJS.ProcessEnv, chosen: { model?: string; sandbox?: string }): Settings {
  const onlyOpenAi = env.OPENAI_API_KEY?.trim() && !env.ANTHROPIC_API_KEY?.trim();
  return {
    model: env.BELAY_MODEL || chosen.model || (onlyOpenAi ? DEFAULT_OPENAI_MODEL : DEFAULT_MODEL),
    baseUrl: env.BELAY_BASE_URL || undefined,
    ...(chosen.sandbox === undefined && env.BELAY_SANDBOX && sandboxSetting('BELAY_SANDBOX', env.BELAY_SANDBOX)),
    image: env.BELAY_IMAGE || undefined,
  };
}

/** A URL belongs to its provider: carried over to another, it would send that one's key to the wrong server. */
export function withModel(current: Settings, chosen: { model?: string; baseUrl?: string }): Settings {
  const { baseUrl: currentUrl, contextWindow, ...rest } = current;
  const model = chosen.model ?? current.model;
  const sameProvider = model.split('/')[0] === current.model.split('/')[0];
  const baseUrl = chosen.baseUrl ?? (sameProvider ? currentUrl : undefined);
  return {
    ...rest,
    model,
    ...(baseUrl && { baseUrl }),
    ...(contextWindow && model === current.model && { contextWindow }),
  };
}

export function sandboxSetting(source: string, sandbox: string): Pick<Settings, 'sandbox'> {
  if (sandbox === 'docker' || sandbox === 'local') return { sandbox };
  throw new Problem('usage', `${source} cannot be "${sandbox}".`, 'Give docker or local.');
}
