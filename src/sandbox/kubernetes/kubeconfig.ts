import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import type { KubeConfig, User } from '@kubernetes/client-node';
import { findHostProgram } from '../../base/files/host-programs';
import { messageOf, Problem } from '../../base/problem';

/**
 * Reads the kubeconfig as kubectl does: of the files in KUBECONFIG, missing ones are skipped and the first to define a name
 * wins. The client's own `loadFromDefault` refuses both, and with no file at all it tries a port on this machine.
 */
export function loadKubeconfig(
  Config: typeof KubeConfig,
  env: NodeJS.ProcessEnv,
  context: string | undefined,
): KubeConfig {
  const usual = join(env.HOME ?? env.USERPROFILE ?? homedir(), '.kube', 'config');
  const listed = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter).filter(Boolean) : [usual];
  const files = listed.filter((file) => existsSync(file));
  const config = new Config();
  if (files.length === 0 && env.KUBERNETES_SERVICE_HOST) return (config.loadFromCluster(), config);
  if (files.length === 0)
    throw new Problem(
      'config',
      `There is no kubeconfig at ${listed.join(' or ')}.`,
      'Log in to your cluster so that `kubectl get pods` works, or set KUBECONFIG.',
    );
  const parts = files.map((file) => read(new Config(), file));
  config.loadFromOptions({
    clusters: parts.flatMap(({ clusters }) => clusters),
    contexts: parts.flatMap(({ contexts }) => contexts),
    users: parts.flatMap(({ users }, index) => users.map((user) => withPluginPath(user, files[index] ?? '', env))),
    currentContext: context ?? parts.find(({ currentContext }) => currentContext)?.currentContext ?? '',
  });
  if (config.getCurrentCluster()) return config;
  const names = config.contexts.map(({ name }) => name).join(', ') || 'none';
  throw new Problem(
    'config',
    config.currentContext
      ? `The kubeconfig has no context "${config.currentContext}" with a cluster.`
      : 'The kubeconfig has no current context.',
    `Set "kubernetes.context" in your config.json. The kubeconfig has: ${names}.`,
  );
}

function read(config: KubeConfig, file: string): KubeConfig {
  try {
    config.loadFromFile(resolve(file), { onInvalidEntry: 'filter' });
    return config;
  } catch (error) {
    // The rest of a parser's message quotes the file, which holds logins.
    const cause = messageOf(error).split('\n')[0];
    throw new Problem('config', `The kubeconfig ${file} cannot be read: ${cause}`, 'Fix that file, then try again.');
  }
}

/** Names a login plugin by its full path, so that none comes from the current folder or a project. */
function withPluginPath(user: User, file: string, env: NodeJS.ProcessEnv): User {
  const exec = user.exec as { command?: string } | undefined;
  if (!exec?.command) return user;
  const found = /[\\/]/.test(exec.command) ? undefined : findHostProgram(exec.command, env)?.file;
  return { ...user, exec: { ...exec, command: found ?? resolve(dirname(file), exec.command) } };
}
