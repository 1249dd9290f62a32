import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { cachePath, installedOnce } from './cache.mjs';
import { condaInstall } from './conda-forge.mjs';
import { docker } from './engine.mjs';
import { bareImage } from './images.mjs';
import { isRootOnDebian, startServer, waitFor } from './programs.mjs';
import { requirePrograms } from './system-packages.mjs';

const VERSION = '1.34';
const CGROUPS = '/sys/fs/cgroup';

/** The folder with the programs of Kubernetes and etcd. */
export async function clusterPrograms() {
  if (!isRootOnDebian()) throw new Error('The test cluster needs root on Debian.');
  await requirePrograms('containerd', 'bridge', 'ip', 'iptables', 'unshare', 'openssl');
  const packages = ['etcd', ...['server', 'node', 'client'].map((part) => `kubernetes-${part}=${VERSION}`)];
  const install = (folder) => condaInstall(folder, packages);
  return join(await installedOnce(`kubernetes-${VERSION}`, 'Installing Kubernetes from conda-forge', install), 'bin');
}

/**
 * Starts a cluster with the nodes `a` and `b`, which have these images of the engine. It has its own network and processes, and
 * ends with this process. Its folder holds `api.sock`, `cert.pem`, the administrator's `token`, and the logs.
 */
export async function startCluster(dockerHost, images) {
  const programs = await clusterPrograms();
  const archives = await Promise.all(
    [await pauseImage(dockerHost), ...images].map((image) => archiveOf(dockerHost, image)),
  );
  // A socket's path has room for about 100 bytes.
  const folder = mkdtempSync('/var/tmp/belay-k8s-');
  const group = folder.split('/').at(-1);
  const groups = makeCgroups(group);
  const init = [process.execPath, join(import.meta.dirname, 'cluster-init.mjs'), group, ...archives];
  const namespaces = ['--pid', '--fork', '--kill-child', '--mount-proc', '--net', '--uts'];
  let server;
  async function stop() {
    await server?.stop();
    await waitFor("the cluster's processes to end", () => groups.every(removeCgroup));
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
  try {
    // The shell is process 1 there, and reaps the orphans.
    server = await startServer('unshare', [...namespaces, 'sh', '-c', '"$@" & wait $!', 'sh', ...init], {
      cwd: folder,
      env: { PATH: `${programs}:/usr/sbin:/usr/bin:/sbin:/bin`, HOME: folder },
      ready: /^cluster ready$/m,
      seconds: 280,
    });
  } catch (error) {
    await stop();
    throw error;
  }
  return { folder, stop };
}

async function pauseImage(dockerHost) {
  const folder = mkdtempSync(cachePath('image-'));
  try {
    writeFileSync(
      join(folder, 'Dockerfile'),
      `FROM ${await bareImage(dockerHost)}\nENTRYPOINT ["sleep", "2147483647"]\n`,
    );
    await docker(dockerHost, 'build', '--tag', 'belay-test-pause:1', folder);
    return 'belay-test-pause:1';
  } finally {
    rmSync(folder, { recursive: true });
  }
}

async function archiveOf(dockerHost, image) {
  const id = await docker(dockerHost, 'images', '--quiet', image);
  const file = cachePath('cluster-images', `${image.replace(/\W/g, '-')}-${id}.tar`);
  if (existsSync(file)) return file;
  mkdirSync(cachePath('cluster-images'), { recursive: true });
  await docker(dockerHost, 'save', '--output', `${file}.${process.pid}`, image);
  renameSync(`${file}.${process.pid}`, file);
  return file;
}

/** A kubelet needs the group for its pods to exist, in each hierarchy of cgroup v1. */
function makeCgroups(group) {
  if (existsSync(`${CGROUPS}/cgroup.controllers`)) throw new Error('The test cluster needs a machine with cgroup v1.');
  const hierarchies = readdirSync(CGROUPS, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  for (const path of [group, `${group}/a`, `${group}/b`]) {
    for (const { name } of hierarchies) mkdirSync(join(CGROUPS, name, path));
    for (const file of ['cpuset.cpus', 'cpuset.mems'])
      writeFileSync(join(CGROUPS, 'cpuset', path, file), readFileSync(join(CGROUPS, 'cpuset', file)));
  }
  return hierarchies.map(({ name }) => join(CGROUPS, name, group));
}

/** False while a process is still in it. */
function removeCgroup(path) {
  if (!existsSync(path)) return true;
  const inner = readdirSync(path, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  if (!inner.every(({ name }) => removeCgroup(join(path, name)))) return false;
  try {
    rmdirSync(path);
    return true;
  } catch (error) {
    if (error.code !== 'EBUSY') throw error;
    return false;
  }
}
