import { PROVIDERS } from '../../protocol/providers';
import type { KeySource } from '../providers/provider';

export function keysFromEnvironment(env: NodeJS.ProcessEnv): KeySource {
  const variableOf = (provider: string): string | undefined => PROVIDERS.find(({ id }) => id === provider)?.keyVariable;
  return {
    get(provider) {
      const variable = variableOf(provider);
      return Promise.resolve((variable && env[variable]?.trim()) || undefined);
    },
    howToSet(provider) {
      const variable = variableOf(provider);
      return variable
        ? `Set the environment variable ${variable} to a valid key, or choose another model with --model.`
        : 'Choose another model with --model.';
    },
  };
}
