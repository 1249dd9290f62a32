import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { join } from 'node:path';
import { clusterPrograms, startCluster } from '../../scripts/rig/cluster.mjs';
import { docker } from '../../scripts/rig/engine.mjs';
import { busyboxImage, runtimeImage, testEngine } from './engine';
import { tempFolder } from './folders';

export type TestCluster = Awaited<ReturnType<typeof connectCluster>>;
export type TestNamespace = Awaited<ReturnType<TestCluster['namespace']>>;

/** The image without Node, under a name by which Belay takes it for a backing service. */
export const BACKING_IMAGE = 'belay-test/memcached:1';

let cluster: Promise<TestCluster> | undefined;

/** A real cluster of two nodes: the one in the folder that BELAY_TEST_CLUSTER names, or else this process's own. */
export function testCluster(): Promise<TestCluster> {
  return (cluster ??= connectCluster());
}

export async function stopTestCluster(): Promise<void> {
  const running = cluster;
  cluster = undefined;
  await (await running)?.stop();
}

async function startTestCluster(): Promise<{ folder: string; stop(): Promise<void> }> {
  const { dockerHost, image } = await testEngine();
  await docker(dockerHost, 'tag', await busyboxImage(), BACKING_IMAGE);
  return startCluster(dockerHost, [image, await runtimeImage(), await busyboxImage(), BACKING_IMAGE]);
}

/** Passes each connection on. `cut` ends those that are open. */
async function relay(from, to) {
  const open = new Set<Socket>();
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect(to);
    open.add(near);
    near.on('error', () => undefined).on('close', () => (open.delete(near), far.destroy()));
    far.on('error', () => undefined).on('close', () => near.end());
    near.pipe(far).pipe(near);
  });
  await once(server.listen(from).unref(), 'listening');
  return { port: (server.address() as AddressInfo).port, cut: () => open.forEach((socket) => socket.destroy()) };
}

async function connectCluster() {
  const given = process.env.BELAY_TEST_CLUSTER;
  const { folder, stop } = given ? { folder: given, stop: async () => undefined } : await startTestCluster();
  const program = join(await clusterPrograms(), 'kubectl');

  async function kubeconfigFor(user: object, namespace: string) {
    const { port, cut } = await relay({ host: '127.0.0.1', port: 0 }, { path: join(folder, 'api.sock') });
    const file = join(tempFolder(), 'kubeconfig');
    const server = { server: `https://127.0.0.1:${port}`, 'certificate-authority': join(folder, 'cert.pem') };
    const config = {
      'current-context': 'test',
      clusters: [{ name: 'test', cluster: server }],
      users: [{ name: 'user', user }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'user', namespace } }],
    };
    writeFileSync(file, JSON.stringify(config));
    return { file, cut };
  }

  const admin = await kubeconfigFor({ token: readFileSync(join(folder, 'token'), 'utf8') }, 'default');
  const cache = tempFolder();
  /** As the administrator. A last argument that is an object goes to stdin, as JSON. */
  const kubectl = (...args: (string | object)[]): Promise<string> =>
    new Promise((resolve, reject) => {
      const words = [
        '--kubeconfig',
        admin.file,
        '--cache-dir',
        cache,
        ...args.filter((arg) => typeof arg === 'string'),
      ];
      const child = execFile(program, words, { env: {}, maxBuffer: 1 << 26 }, (error, output) =>
        error ? reject(error) : resolve(output.trim()),
      );
      child.stdin!.on('error', () => undefined).end(typeof args.at(-1) === 'object' ? JSON.stringify(args.at(-1)) : '');
    });

  const runtimeClass = (name: string, handler: string) =>
    kubectl('apply', '-f', '-', { apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name }, handler });
  for (const handler of ['offline', 'filtered', 'exempting', 'dropping']) await runtimeClass(handler, handler);

  return {
    folder,
    stop,
    kubectl,
    runtimeClass,
    kubeconfigFor,
    /** Makes a port of this machine's loopback appear on the nodes' own. */
    async expose(port: number): Promise<void> {
      await relay({ path: join(folder, `port-${port}.sock`) }, { host: '127.0.0.1', port });
      const asking = connect(join(folder, 'ports.sock'));
      asking.write(String(port));
      await once(asking.resume(), 'end');
    },
    /** A new namespace, whose user has only the shipped role. */
    async namespace({ restricted = false } = {}) {
      const name = `test-${randomBytes(4).toString('hex')}`;
      const labels = restricted ? { 'pod-security.kubernetes.io/enforce': 'restricted' } : {};
      const inside = (...args: (string | object)[]) => kubectl('--namespace', name, ...args);
      await kubectl('create', '-f', '-', { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
      await inside('apply', '-f', join(__dirname, '../../docs/kubernetes.yaml'));
      await inside('create', 'serviceaccount', 'user');
      await inside('create', 'rolebinding', 'belay', '--role', 'belay', '--serviceaccount', `${name}:user`);
      const token = await inside('create', 'token', 'user', '--duration', '8h');
      const { file, cut } = await kubeconfigFor({ token }, name);
      const pods = async (selector = 'belay.part') =>
        JSON.parse(await inside('get', 'pods', '-l', selector, '-o', 'json')).items.filter(
          (pod) => !pod.metadata.deletionTimestamp,
        );
      return {
        name,
        token,
        kubectl: inside,
        /** The pods that are not being deleted. */
        pods,
        podOf: async (sessionId: string) => (await pods(`belay.session=${sessionId}`))[0],
        cutConnections: cut,
        env: { KUBECONFIG: file, BELAY_RUNTIME_IMAGE: await runtimeImage() },
      };
    },
  };
}

const usual = new WeakMap<TestCluster, Promise<TestNamespace>>();

/** The namespace of the tests that need none of their own. */
export async function usualNamespace(): Promise<TestNamespace> {
  const found = await testCluster();
  if (!usual.has(found)) usual.set(found, found.namespace());
  return usual.get(found)!;
}
