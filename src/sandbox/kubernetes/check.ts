import { Problem } from '../../base/problem';
import { RBAC_ADVICE, type Cluster } from './cluster';

/** What every sandbox needs. An exec is a `get` that is upgraded, for which newer servers also require `create`. */
const NEEDED = [
  ...['create', 'get', 'list', 'watch', 'delete'].map((verb) => ({ verb, resource: 'pods', subresource: '' })),
  ...['get', 'create'].map((verb) => ({ verb, resource: 'pods', subresource: 'exec' })),
];

/** What only services and added folders need. */
const FOR_SERVICES = [
  { verb: 'patch', resource: 'pods', subresource: 'ephemeralcontainers' },
  { verb: 'get', resource: 'pods', subresource: 'log' },
];

/** Throws if the user lacks a permission that every sandbox needs. Returns a sentence on any other that they lack. */
export async function checkPermissions(cluster: Cluster, signal: AbortSignal): Promise<string> {
  const { authorization, namespace } = cluster;
  const lacking = async (wanted: typeof NEEDED): Promise<string> => {
    const answers = wanted.map(async (each) => {
      const body = { spec: { resourceAttributes: { ...each, namespace } } };
      const { status } = await cluster.call(() => authorization.createSelfSubjectAccessReview({ body }), signal);
      return status?.allowed ? [] : `${each.verb} ${[each.resource, each.subresource].filter(Boolean).join('/')}`;
    });
    return (await Promise.all(answers)).flat().join(', ');
  };
  const [needed, others] = await Promise.all([lacking(NEEDED), lacking(FOR_SERVICES)]);
  if (needed) throw new Problem('sandbox_failed', `In ${cluster.description}, you may not: ${needed}.`, RBAC_ADVICE);
  return others && `Services and added folders will not work, since you may not: ${others}.`;
}
