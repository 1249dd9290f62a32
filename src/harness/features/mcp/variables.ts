import { homedir } from 'node:os';
import { basename, sep } from 'node:path';
import { SANDBOX_ROOT } from '../../../sandbox/backend';
import { isKeyVariable } from '../../environment/plan/variables';
import type { Secrets } from '../../environment/secrets';
import type { McpServerEntry } from '../../protocol/integrations';
import { secretsInValue } from '../../workspace/secrets/find-secrets';

const SECRET_NAME = /auth|token|key|secret|pass|cookie|credential/i;

/** Fills in the variables of VS Code's and Claude Code's files, and tells the redactor of each secret on the way. */
export function resolveEntry(
  entry: McpServerEntry,
  { root, env, secrets }: { root: string; env: NodeJS.ProcessEnv; secrets: Secrets },
): McpServerEntry {
  const hide = (name: string, value: string): void => secrets.redactor.add(secretsInValue(name, value));
  const known = new Map([
    ['workspaceFolder', entry.host ? root : SANDBOX_ROOT],
    ['workspaceFolderBasename', basename(root)],
    ['pathSeparator', entry.host ? sep : '/'],
    ['userHome', entry.host ? homedir() : undefined],
  ]);

  function valueOf(whole: string, inner: string): string {
    const fixed = known.get(inner);
    if (fixed !== undefined) return fixed;
    const input = /^input:(.+)$/.exec(inner)?.[1];
    const [, plain, fallback] = /^(?:env:)?(\w+)(?::-(.*))?$/s.exec(inner) ?? [];
    const name = input ? `MCP_INPUT_${input.replace(/\W/g, '_').toUpperCase()}` : plain;
    if (!name || known.has(inner)) throw new Error(`${whole} is not supported here`);
    if (isKeyVariable(name) && !entry.host)
      throw new Error(`${whole} is a model provider's key, which it may not have`);
    const value = env[name];
    if (typeof value === 'string' && (value !== '' || fallback === undefined)) {
      if (!['HOME', 'PATH', 'PWD', 'USER'].includes(name)) hide(name, value);
      return value;
    }
    if (fallback === undefined)
      throw new Error(`${whole} needs the variable ${name}, which is not set where Belay runs`);
    return fallback;
  }

  function fill(template: string): string {
    const text = template.replace(/\$\{([^{}]*)\}/g, valueOf);
    if (!entry.host && secrets.providerKeys.some((key) => text.includes(key)))
      throw new Error("its entry would hold a model provider's key, which it may not have");
    return text;
  }

  const fillAll = (values: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(
      Object.entries(values).map(([name, template]) => {
        const value = fill(template);
        if (SECRET_NAME.test(name)) hide(name, value.replace(/^(Bearer|Basic|Token) /i, ''));
        return [name, value];
      }),
    );

  return {
    ...entry,
    command: entry.command && fill(entry.command),
    args: entry.args?.map(fill),
    cwd: entry.cwd && fill(entry.cwd),
    url: entry.url && fill(entry.url),
    env: fillAll(entry.env),
    headers: fillAll(entry.headers),
  };
}
