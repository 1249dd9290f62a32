import { PROVIDERS } from '../../protocol/providers';

/**
 * Replaces each `${env:NAME}` with the user's environment variable. An entry is left out, with a warning, if that
 * variable is not set or if the result would contain a provider's API key.
 */
export function resolveVariables(
  wanted: Record<string, string>,
  { env, keys, warn }: { env: NodeJS.ProcessEnv; keys: string[]; warn: (text: string) => void },
): Record<string, string> {
  const resolved = Object.entries(wanted).flatMap(([name, template]): [string, string][] => {
    const sources = hostVariablesIn(template);
    const missing = sources.find((source) => typeof env[source] !== 'string');
    const value = template.replace(/\$\{env:(\w+)\}/g, (_, source: string) => env[source] ?? '');
    if (sources.some(isKeyVariable) || keys.some((key) => value.includes(key))) {
      warn(`${name} is not set in the sandbox: it would hold a model provider's key, and those never enter it.`);
    } else if (missing !== undefined) {
      warn(`${name} is not set in the sandbox, because ${missing} is not set where Belay runs.`);
    } else return [[name, value]];
    return [];
  });
  return Object.fromEntries(resolved);
}

/** Whether this variable holds a provider's API key. Case is ignored, as it is on Windows. */
export function isKeyVariable(name: string): boolean {
  return PROVIDERS.some(({ keyVariable }) => keyVariable === name.toUpperCase());
}

/** The names of the user's own variables that a value refers to. */
export function hostVariablesIn(value: string): string[] {
  return [...value.matchAll(/\$\{env:(\w+)\}/g)].map(([, name = '']) => name);
}
