// The tests that all backends share. The runner sets BELAY_TEST_SANDBOX, which has them use the cluster.
import assert from 'node:assert/strict';
import '../../sandbox/guest/shell.test';
import '../../scenarios/extra-folders.test';
import '../../scenarios/git-commits.test';
import '../../scenarios/git-following.test';
import '../../scenarios/git-history.test';
import '../../scenarios/jobs-and-terminal.test';
import '../../scenarios/network.test';
import '../../scenarios/review-together.test';
import { stopTestCluster, testCluster } from '../../support/cluster';
import { USUAL_SANDBOX } from '../../support/sandbox';

before(async function () {
  this.timeout(900_000);
  assert.equal(USUAL_SANDBOX, 'kubernetes');
  await testCluster();
});
after(stopTestCluster);
