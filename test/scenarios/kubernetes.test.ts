import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { textOf } from '../../src/harness/protocol/content';
import { belay } from '../support/cli';
import { BACKING_IMAGE, stopTestCluster, testCluster, type TestCluster, type TestNamespace } from '../support/cluster';
import { busyboxImage } from '../support/engine';
import { git, gitProject, tempFolder, writeFiles, type Files } from '../support/folders';
import { answerConsents, bash, call, endScenarios, eventsOf, outputSeen, say, scenario } from '../support/scenario';

const config = (value: object) => ({ '.belay/config.json': JSON.stringify(value) });

describe('the Kubernetes sandbox', () => {
  let cluster: TestCluster;
  before(async function () {
    this.timeout(900_000);
    cluster = await testCluster();
  });
  after(stopTestCluster);
  afterEach(endScenarios);

  /** A project, and a namespace whose user has only the shipped role. The CLI finds no Docker. */
  async function onCluster(files: Files, kubernetes = {}, given?: TestNamespace) {
    const namespace = given ?? (await cluster.namespace());
    const world = await scenario(gitProject(files), { sandbox: 'kubernetes', namespace, canAsk: true });
    world.env.DOCKER_HOST = `unix://${tempFolder()}/none.sock`;
    writeFiles(world.home, { 'config.json': JSON.stringify({ kubernetes }) });
    return { ...world, namespace };
  }
  const OFFLINE = { runtimeClassName: 'offline' };

  it('does the main job with no Docker, and cuts the network itself where policies are not enforced', async () => {
    const { cli, flags, model, read, root, namespace, open, env, settings } = await onCluster({
      'a.txt': 'old\n',
      ...config({ checks: ['grep new a.txt'] }),
    });
    // Like the default runtime image, this one is Debian's, which has no `ip` to take an interface down with.
    const withIp = { ...env };
    env.BELAY_RUNTIME_IMAGE = settings.image;
    const look = `git log --format=%H; whoami; grep -h CapEff /proc/self/status; cat /sys/class/net/eth0/operstate
      ls /var/run/secrets /sbin/ip /bin/ip 2>/dev/null; env | grep -c KUBERNETES; echo new >a.txt`;
    model.push(bash(look), say('Done.'));
    const run = await cli('run', 'Go.', ...flags, '--accept');
    assert.equal(run.status, 0, run.stderr);
    assert.match(run.stderr, /Checks pass/);
    assert.equal(read('a.txt'), 'new\n');
    const [result] = eventsOf((await open()).events, 'tool_result');
    const expected = [
      git(root, 'rev-parse', 'HEAD').trim(),
      'belay',
      'CapEff:\t0000000000000000',
      'down',
      '0',
      '[Exit status 0]',
    ];
    assert.deepEqual(textOf(result.content).split('\n'), expected);
    assert.deepEqual(await namespace.pods(), []);

    const doctor = await belay(['doctor', ...flags], { cwd: root, env: withIp });
    assert.match(doctor.stdout, /it is cut off by an init container/, doctor.stdout + doctor.stderr);
    assert.equal(doctor.status, 0, doctor.stdout);
    const removal = await cli('rm', 'last');
    assert.deepEqual([removal.status, /warning/.test(removal.stderr)], [0, false]);
  });

  it('meets "restricted" behind a policy that it has proven, and refuses each cluster where it can prove nothing', async () => {
    const namespace = await cluster.namespace({ restricted: true });
    const { create, act, home, model } = await onCluster({}, { runtimeClassName: 'filtered' }, namespace);
    const session = await create();
    assert.deepEqual(await act(session, bash('id -u')), ['1000']);
    const { spec } = await namespace.podOf(session.id);
    assert.equal(spec.automountServiceAccountToken, false);
    assert.deepEqual(
      spec.volumes.filter((volume) => !volume.emptyDir),
      [],
    );
    await session.close();
    assert.deepEqual(await namespace.pods(), []);

    async function refusal(kubernetes) {
      writeFiles(home, { 'config.json': JSON.stringify({ kubernetes }) });
      const refused = await create();
      model.push(bash('true'));
      const { problem } = await refused.execute({ type: 'send', text: 'Go.' });
      assert.deepEqual([eventsOf(refused.events, 'copy_created'), await namespace.pods()], [[], []]);
      assert.match(problem.nextStep, /^An administrator can/);
      assert.match(problem.message, /init container .* violates PodSecurity/);
      return problem.message;
    }
    assert.match(
      await refusal({}),
      /"belay-no-network" not found\n- By a NetworkPolicy: the cluster does not enforce it\n/,
    );
    assert.match(await refusal({ runtimeClassName: 'dropping' }), /still has eth0\n.*would prove nothing\n/);
    assert.match(await refusal({ runtimeClassName: 'exempting' }), /the pod still reaches its own node/);
    const dns = { podSelector: {}, policyTypes: ['Egress'], egress: [{ ports: [{ port: 53, protocol: 'UDP' }] }] };
    await namespace.kubectl('create', '-f', '-', {
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { name: 'dns' },
      spec: dns,
    });
    assert.match(await refusal({ runtimeClassName: 'filtered' }), /the policy dns lets its traffic out/);

    await cluster.runtimeClass('belay-no-network', 'offline');
    try {
      writeFiles(home, { 'config.json': '{}' });
      assert.deepEqual(await act(await create(), bash('cat /sys/class/net/eth0/operstate')), ['down']);
    } finally {
      await cluster.kubectl('delete', 'runtimeclass', 'belay-no-network');
    }
  });

  it("trusts no policy beside a network plugin's own that it cannot read, or that lets pods out", async () => {
    const namespace = await cluster.namespace({ restricted: true });
    const { cli, flags } = await onCluster({}, { runtimeClassName: 'filtered' }, namespace);
    const [group, kind, plural] = ['cilium.io', 'CiliumClusterwideNetworkPolicy', 'ciliumclusterwidenetworkpolicies'];
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const versions = [{ name: 'v2', served: true, storage: true, schema }];
    await cluster.kubectl('create', '-f', '-', {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: 'Cluster', names: { kind, plural }, versions },
    });
    try {
      const policy = { metadata: { name: 'world' }, spec: { egress: [{ toEntities: ['world'] }] } };
      await waitFor('the new kind', () =>
        cluster.kubectl('create', '-f', '-', { apiVersion: `${group}/v2`, kind, ...policy }).catch(() => ''),
      );
      const doctor = async () => (await cli('doctor', ...flags)).stdout.replace(/\s+/g, ' ');
      assert.match(await doctor(), /By a NetworkPolicy: .* cannot list resource "ciliumclusterwide/);
      const binding = ['--clusterrole', 'belay-policy-reader', '--serviceaccount', `${namespace.name}:user`];
      await cluster.kubectl('create', 'clusterrolebinding', namespace.name, ...binding);
      assert.match(await doctor(), /world, of ciliumclusterwide\S+ may let its traffic out/);
      await cluster.kubectl('annotate', plural, 'world', 'belay.harmless=true');
      assert.match(await doctor(), /it is cut off by a NetworkPolicy/);
    } finally {
      await cluster.kubectl('delete', 'crd', `${plural}.${group}`);
    }
  });

  it("gives the checks the agent's room only when no job runs there, and keeps its ignored files", async () => {
    const files = {
      '.gitignore': 'built\n.env*\n',
      '.env[1]': 'MINE=1\n',
      ...config({ checks: ['test -e a.txt'], include: ['.env*'] }),
    };
    const { create, open, act, namespace, home, model } = await onCluster(files, OFFLINE);
    await namespace.kubectl('create', 'quota', 'small', '--hard', 'pods=1');
    const session = await create();
    answerConsents(session, 'project');
    const told = new Promise((resolve) =>
      session.subscribe(({ progress }) => /sandbox stays: until .* still runs/.test(progress?.label) && resolve(true)),
    );
    const job = call('bash', { command: 'until [ -e /tmp/end ]; do sleep 0.1; done', background: true });
    const turn = act(session, job, bash('echo one >built; echo two >~/own; echo a >a.txt'));
    await told;
    await namespace.kubectl('exec', (await namespace.podOf(session.id)).metadata.name, '--', 'touch', '/tmp/end');
    await turn;
    assert.equal((await session.checks()).verdict, 'passed');
    const look = bash('test -e .env* && cat built ~/own; git status --short; echo more >>built');
    assert.deepEqual(await act(session, look), ['one\ntwo\n?? a.txt']);
    await session.close();
    const [saved] = readdirSync(join(home, 'kubernetes/copies', session.id));
    const packed = String(execFileSync('tar', ['-tf', join(home, 'kubernetes/copies', session.id, saved, 'project')]));
    assert.deepEqual([packed.includes('./built'), packed.includes('.env')], [true, false]);
    const reopened = await open();
    assert.deepEqual(await act(reopened, look), ['one\nmore\ntwo\n?? a.txt']);
    assert.deepEqual(
      (await reopened.review()).files.map(({ path }) => path),
      ['a.txt'],
    );
    await namespace.kubectl('delete', 'pod', (await namespace.podOf(session.id)).metadata.name);
    await act(reopened, bash('true'), bash('true'));
    assert.match(eventsOf(reopened.events, 'notice').at(-1).text, /what was left in it: built/);

    await act(reopened, bash('touch built'));
    await reopened.close();
    const [last] = readdirSync(join(home, 'kubernetes/copies', session.id));
    writeFileSync(join(home, 'kubernetes/copies', session.id, last, 'project'), 'damaged');
    const damaged = await open();
    model.push(bash('true'));
    assert.match((await damaged.execute({ type: 'send', text: 'Go.' })).problem.message, /cannot be unpacked/);
    model.push(bash('cat a.txt'), say('Done.'));
    assert.equal((await damaged.execute({ type: 'send', text: 'Go on.' })).outcome, 'done');
  });

  it('goes on in a new pod after an eviction and a cut stream, with its changes, commits and setup', async () => {
    const files = {
      '.gitignore': 'node_modules\n',
      'package.json': JSON.stringify({ dependencies: { dep: 'file:dep' } }),
      'dep/package.json': JSON.stringify({ name: 'dep', version: '1.0.0' }),
      ...config({ setup: 'npm install --offline --no-package-lock', checks: [] }),
    };
    const { create, act, namespace } = await onCluster(files, OFFLINE);
    const session = await create();
    answerConsents(session, 'project');
    const look = bash('cat node_modules/dep/package.json kept; ls ~/.npm/_logs; git log -1 --format=%s');
    const [, before] = await act(session, bash('echo kept >kept; git add kept; git commit -qm Keep'), look);
    const faults = [
      async ({ metadata: { name } }) => {
        const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
        await cluster.kubectl(
          'create',
          '--raw',
          `/api/v1/namespaces/${namespace.name}/pods/${name}/eviction`,
          '-f',
          '-',
          eviction,
        );
      },
      () => namespace.cutConnections(),
    ];
    const endings: string[] = [];
    for (const strike of faults) {
      const started = outputSeen(session, 'started');
      const turn = act(session, bash('echo started; sleep 600'), look);
      await started;
      await strike(await namespace.podOf(session.id));
      const [struck, after] = await turn;
      endings.push(struck);
      assert.equal(after, before);
      assert.equal((await namespace.pods()).length, 1);
    }
    assert.match(endings[0], /the cluster took its pod away \(Eviction API/);
    assert.match(endings[1], /the connection to the cluster was cut/);
    assert.deepEqual(
      eventsOf(session.events, 'setup_ended').map(({ outcome }) => outcome),
      ['ok', 'cached', 'cached'],
    );
  });

  it('ends a pod with its owner, and finds what is left by its label', async () => {
    const { startCli, cli, flags, model, namespace, home, root } = await onCluster({}, OFFLINE);
    model.push(bash('sleep 600 & touch started; wait'));
    const running = startCli('run', 'Go.', ...flags);
    const [{ metadata }] = await waitFor('a pod', async () => (await namespace.pods()).length > 0 && namespace.pods());
    await waitFor('the command', () =>
      namespace.kubectl('exec', metadata.name, '--', 'ls', '/workspace/started').catch(() => ''),
    );
    assert.equal((await cli('gc')).status, 0);
    assert.equal((await namespace.pods()).length, 1);
    running.child.kill('SIGKILL');
    await waitFor('its end', async () => (await namespace.pods())[0].status.phase === 'Succeeded');
    rmSync(join(home, 'kubernetes/sessions', metadata.labels['belay.session']), { recursive: true });
    const { stderr } = await cli('gc');
    assert.deepEqual(await namespace.pods(), [], stderr);
    assert.doesNotMatch(stderr, /Docker/);

    const check = ['--check', 'test -e checked || sleep 600'];
    model.push(bash('touch a.txt'), say('Done.'));
    const checking = startCli('run', 'Go.', ...flags, ...check);
    await checking.printed(/Checking: /);
    checking.child.kill('SIGKILL');
    await checking.result;
    await cli('gc');
    writeFiles(root, { checked: '' });
    const again = await cli('check', 'last');
    assert.equal(again.status, 0, again.stderr);
  });

  it("waits in sight for a quota and for a node, and applies the user's config and no project's", async () => {
    const kubernetes = {
      ...OFFLINE,
      nodeSelector: { pool: 'agents' },
      tolerations: [{ key: 'spot', operator: 'Exists' }],
      limits: { memory: '256Mi' },
      imagePullSecrets: ['pull'],
    };
    const { startCli, cli, flags, model, namespace, root } = await onCluster({}, kubernetes);
    await namespace.kubectl('create', 'quota', 'small', '--hard', 'pods=1');
    const image = await busyboxImage();
    await waitFor('the quota', () =>
      namespace
        .kubectl('run', 'other', '--image', image, '--image-pull-policy=Never', '--command', '--', 'sleep', '600')
        .catch(() => ''),
    );
    model.push(bash('cat /sys/fs/cgroup/memory/memory.limit_in_bytes'), ({ toolResults }) => say(toolResults[0]));
    const running = startCli('run', 'Go.', ...flags);
    await running.printed(/Waiting for room in the quota small/);
    await namespace.kubectl('delete', 'pod', 'other', '--force');
    await running.printed(/Waiting for a node: 0\/2 nodes are available/);
    const [{ spec }] = await namespace.pods();
    assert.deepEqual([spec.tolerations[0], spec.imagePullSecrets], [kubernetes.tolerations[0], [{ name: 'pull' }]]);
    await cluster.kubectl('label', 'node', 'b', 'pool=agents');
    const { status, stdout, stderr } = await running.result.finally(() =>
      cluster.kubectl('label', 'node', 'b', 'pool-'),
    );
    assert.deepEqual([status, parseInt(stdout)], [0, 256 << 20], stderr);

    writeFiles(root, config({ kubernetes: { runtimeClassName: 'runc' } }));
    assert.match((await cli('run', 'Go.', ...flags)).stderr, /kubernetes.*belongs in your own config/);
  });

  it('has attempts and their checks take turns at one pod, and checks again in place of a pod that is deleted', async () => {
    const { startCli, flags, model, namespace, read } = await onCluster(
      config({ checks: ['touch /tmp/on; until [ -e /tmp/go ]; do sleep 0.1; done'] }),
      OFFLINE,
    );
    await namespace.kubectl('create', 'quota', 'small', '--hard', 'pods=1');
    model.push(
      ...Array(4).fill(({ toolResults }) => (toolResults.length > 0 ? say('Done.') : bash('echo new >a.txt'))),
    );
    const running = startCli('run', 'Go.', '--attempts', '2', '--accept', ...flags);
    let [hasEnded, hasStruck] = [false, false];
    void running.result.finally(() => (hasEnded = true));
    await waitFor(
      'the run',
      async () => {
        const [name] = (await namespace.pods())
          .map(({ metadata }) => metadata.name)
          .filter((each) => each.includes('checks'));
        const inside = (...words: string[]) => namespace.kubectl('exec', name, '--', ...words).catch(() => '');
        if (name && hasStruck) await inside('touch', '/tmp/go');
        else if (name && (await inside('ls', '/tmp/on')))
          hasStruck = !!(await namespace.kubectl('delete', 'pod', name));
        return hasEnded;
      },
      280,
    );
    const { status, stderr } = await running.result;
    assert.deepEqual([status, hasStruck], [0, true], stderr);
    assert.match(stderr, /Waiting for room in the quota[^]*Checks +pass +pass/);
    assert.equal(read('a.txt'), 'new\n');
  });

  it('says how to mend a pull, a permission, a login and an image that must be built', async () => {
    const { cli, flags, model, namespace, env, root } = await onCluster({}, OFFLINE);
    const failure = async (more: string[], changed = {}) => {
      model.push(bash('true'));
      const { status, stderr } = await belay(['run', 'Go.', ...more], { cwd: root, env: { ...env, ...changed } });
      assert.notEqual(status, 0);
      return stderr;
    };
    // Nothing listens on the nodes' own loopback there.
    assert.match(
      await failure([...flags, '--image', '127.0.0.1:1/none']),
      /could not pull 127.0.0.1:1\/none[^]*imagePullSecrets/,
    );
    assert.deepEqual(await namespace.pods(), []);

    const folder = tempFolder();
    const credential = JSON.stringify({ status: { token: namespace.token } });
    const viaPlugin = async (command: string, ...args: string[]) => ({
      KUBECONFIG: (await cluster.kubeconfigFor({ exec: { command, args } }, namespace.name)).file,
    });
    writeFileSync(join(folder, 'login'), credential);
    assert.match(await failure(flags, await viaPlugin('no-such-login')), /its plugin no-such-login is not installed/);
    assert.match(await failure(flags, { KUBECONFIG: join(folder, 'none') }), /There is no kubeconfig at/);
    await namespace.kubectl('delete', 'rolebinding', 'belay');
    assert.match(
      await failure(flags, await viaPlugin('cat', join(folder, 'login'))),
      /user" cannot create resource "pods"[^]*docs\/kubernetes.yaml/,
    );
    assert.match((await cli('doctor', ...flags)).stdout, /you may not: create pods, /);
    await namespace.kubectl(
      'create',
      'rolebinding',
      'belay',
      '--role',
      'belay',
      '--serviceaccount',
      `${namespace.name}:user`,
    );

    writeFiles(root, config({ packages: ['jq'] }));
    assert.match(
      await failure([...flags, '--trust-project']),
      /system packages has to be built[^]*"kubernetes.registry"/,
    );
  });

  it('runs a service beside an image that has no Node, with its files and variables', async () => {
    const image = await busyboxImage();
    const serve = ['httpd', '-f', '-p', '8080', '-h', '/etc'];
    const services = {
      my_cache: {
        image: BACKING_IMAGE,
        command: serve,
        environment: { WORD: '$$(HOME)' },
        volumes: ['./page:/etc/page'],
        healthcheck: { test: ['CMD', 'sh', '-c', '[ $${#WORD} = 7 ]'] },
      },
    };
    const { create, act, settings, namespace } = await onCluster(
      { page: 'served\n', 'compose.yaml': JSON.stringify({ services }) },
      OFFLINE,
    );
    settings.image = image;
    const session = await create();
    answerConsents(session, 'project');
    const results = await act(session, bash('wget -Y off -qO- http://my_cache:8080/page'));
    assert.deepEqual(
      [results, eventsOf(session.events, 'notice').filter(({ level }) => level === 'warning')],
      [['served'], []],
    );
    assert.equal((await namespace.pods()).length, 1);
  });
});
