import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { POLICIES, selects } from '../../../src/sandbox/kubernetes/policies';

describe('network policies', () => {
  it('are shipped as Belay would create them', () => {
    const shipped = parseAllDocuments(readFileSync('docs/kubernetes.yaml', 'utf8')).map((each) => each.toJSON());
    const policies = shipped.filter(({ kind }) => kind === 'NetworkPolicy');
    assert.deepEqual(
      policies.map(({ metadata, spec }) => ({ metadata, spec })),
      POLICIES,
    );
  });

  it('select a pod as Kubernetes does', () => {
    const holds = (key: string, operator: string, ...values: string[]) =>
      selects({ matchExpressions: [{ key, operator, values }] }, { app: 'web' });
    assert.deepEqual(
      [{}, { matchLabels: { app: 'web' } }, { matchLabels: { app: 'db' } }].map((each) =>
        selects(each, { app: 'web' }),
      ),
      [true, true, false],
    );
    assert.deepEqual(
      [holds('app', 'In', 'web'), holds('app', 'In', 'db'), holds('tier', 'In', 'web')],
      [true, false, false],
    );
    assert.deepEqual(
      [holds('app', 'NotIn', 'web'), holds('app', 'NotIn', 'db'), holds('tier', 'NotIn', 'web')],
      [false, true, true],
    );
    assert.deepEqual([holds('app', 'Exists'), holds('tier', 'Exists')], [true, false]);
    assert.deepEqual([holds('app', 'DoesNotExist'), holds('constructor', 'DoesNotExist')], [false, true]);
  });
});
