import { Refusal, type Cluster } from './cluster';

/* Calico, Cilium and others have kinds of policy of their own, and so has Kubernetes for administrators. Each can let a pod out. */

/** By this annotation, an administrator vouches that a policy opens nothing for Belay's pods. */
const HARMLESS = 'belay.harmless';

interface Kind {
  group: string;
  version: string;
  plural: string;
  isNamespaced: boolean;
}

/** Every such kind has its rules in `egress`, and most have an `action` in each. Cilium also has `specs`. */
interface Rules {
  egress?: { action?: string }[];
}

interface Policy {
  metadata: { name: string; annotations?: Record<string, string> };
  spec?: Rules;
  specs?: Rules[];
}

const known = new WeakMap<Cluster, Kind[]>();

/** Each kind chooses its pods in a language of its own. So any policy that lets some pod out counts. */
export async function pluginPolicyFault(cluster: Cluster, signal: AbortSignal): Promise<string | undefined> {
  const { custom, namespace } = cluster;
  const kinds = known.get(cluster) ?? (await policyKinds(cluster, signal));
  known.set(cluster, kinds);
  for (const { isNamespaced, ...kind } of kinds) {
    const list = (): Promise<{ items: Policy[] }> =>
      isNamespaced ? custom.listNamespacedCustomObject({ ...kind, namespace }) : custom.listClusterCustomObject(kind);
    const opening = (await cluster.call(list, signal)).items.find(letsOut);
    if (opening)
      return `${opening.metadata.name}, of ${kind.plural}.${kind.group}, may let its traffic out; if it does not, annotate it with ${HARMLESS}=true`;
  }
  return undefined;
}

function letsOut({ metadata, spec, specs = [] }: Policy): boolean {
  const rules = [spec, ...specs].flatMap((each) => each?.egress ?? []);
  return (
    metadata.annotations?.[HARMLESS] !== 'true' &&
    rules.some(({ action = 'Allow' }) => !['Deny', 'Drop', 'Reject', 'Log'].includes(action))
  );
}

async function policyKinds(cluster: Cluster, signal: AbortSignal): Promise<Kind[]> {
  const { groups } = await cluster.call(() => cluster.apis.getAPIVersions(), signal);
  const kinds = groups
    .filter(({ name }) => name.includes('.') && name !== 'networking.k8s.io')
    .map(async ({ name: group, preferredVersion: { version = 'v1' } = {} }) => {
      const listed = await cluster
        .call(() => cluster.custom.getAPIResources({ group, version }), signal)
        .catch(unlessUnavailable);
      return (listed?.resources ?? [])
        .filter(({ kind, name }) => /(?<!^Staged\w*)NetworkPolicy$/.test(kind) && !name.includes('/'))
        .map(({ name: plural, namespaced: isNamespaced }) => ({ group, version, plural, isNamespaced }));
    });
  return (await Promise.all(kinds)).flat();
}

/** Only a group with a server of its own can be down, as that for metrics often is. Plugins keep their policies in the cluster's. */
function unlessUnavailable(error: unknown): undefined {
  if (error instanceof Refusal && error.status === 503) return undefined;
  throw error;
}
