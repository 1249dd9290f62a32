// Runs a two-node Kubernetes in the current folder. cluster.mjs starts it in new namespaces, so none of this touches the machine's
// network or mounts. Arguments: the cgroup for the pods, and the image archives.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdirSync, openSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname, resolve } from 'node:path';
import { run, waitFor } from './programs.mjs';

const [group, ...archives] = process.argv.slice(2);
const ADDRESS = '10.99.0.1';
const NODES = ['a', 'b'];
const [kubeconfig, cert, key] = ['kubeconfig', 'cert.pem', 'key.pem'].map((name) => resolve(name));

const FILTER =
  'iptables -A OUTPUT -o eth0 -p tcp --dport 7001 -j ACCEPT; iptables -A OUTPUT -o eth0 -p tcp --sport 7001:7002 -j ACCEPT; iptables -A OUTPUT -o eth0 -j DROP';

/**
 * What each runtime handler does to a pod's new network. The plain one enforces no policy. `filtered` stands in for a network
 * plugin that enforces Belay's policy, `exempting` for one that lets a pod reach its node, and `dropping` for a broken one that lets
 * nothing through.
 */
const HANDLERS = {
  runc: undefined,
  offline: 'ip link set eth0 down',
  filtered: FILTER,
  exempting: `iptables -A OUTPUT -d ${ADDRESS} -j ACCEPT; ${FILTER}`,
  dropping: 'iptables -A OUTPUT -o eth0 -j DROP',
};

const CNI_PLUGIN = `#!${process.execPath}
const { cniVersion, prevResult, script } = JSON.parse(require('fs').readFileSync(0, 'utf8'));
const { CNI_COMMAND, CNI_NETNS } = process.env;
if (CNI_COMMAND === 'ADD') require('child_process').execFileSync('nsenter', ['--net=' + CNI_NETNS, 'sh', '-ec', script]);
console.log(JSON.stringify(CNI_COMMAND === 'ADD' ? prevResult : { cniVersion, supportedVersions: ['0.4.0'] }));
`;

const sh = (script) => run('sh', ['-ec', script]);
const flags = (options) => Object.entries(options).map(([name, value]) => `--${name}=${value}`);
const kubectl = (...args) => run('kubectl', ['--kubeconfig', kubeconfig, ...args]).catch(() => '');

function write(file, content, mode) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content), { mode });
}

function daemon(name, program, args) {
  const log = openSync(`${name}.log`, 'w');
  spawn(program, args, { stdio: ['ignore', log, log] }).on('exit', async () => {
    console.error(`${name} ended:\n${await sh(`tail -n 20 ${name}.log`)}`);
    process.exit(1);
  });
}

function relay(from, to) {
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ ...to, noDelay: true });
    near.on('error', () => undefined).on('close', () => far.destroy());
    far.on('error', () => undefined).on('close', () => near.end());
    near.pipe(far).pipe(near);
  });
  server.listen(from);
}

/** A kubelet sets three of the machine's sysctls. Here it finds them set already, in files of ours, and can write no other. */
async function shieldSysctls() {
  await sh('for part in vm kernel; do mount --bind -o ro /proc/sys/$part /proc/sys/$part; done');
  for (const [name, value] of [
    ['vm/overcommit_memory', 1],
    ['kernel/panic', 10],
    ['kernel/panic_on_oops', 1],
  ]) {
    write(`sysctl/${name}`, `${value}\n`);
    await sh(`mount --bind sysctl/${name} /proc/sys/${name}`);
  }
}

async function prepareLogin() {
  const subject = ['-subj', '/CN=test', '-addext', `subjectAltName=IP:127.0.0.1,IP:${ADDRESS}`];
  await run('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...subject]);
  const token = randomUUID();
  write('token', token);
  write('tokens.csv', `${token},admin,admin,system:masters\n`);
  write(kubeconfig, {
    'current-context': 'test',
    clusters: [{ name: 'test', cluster: { server: 'https://127.0.0.1:6443', 'certificate-authority': cert } }],
    users: [{ name: 'admin', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'admin' } }],
  });
}

function startNode(name, index) {
  const at = (path) => resolve(name, path);
  const ipam = { type: 'host-local', subnet: `10.97.${index}.0/24`, routes: [{ dst: '0.0.0.0/0' }] };
  const bridge = { type: 'bridge', bridge: `pods-${name}`, isGateway: true, ipam };
  const cri = 'plugins."io.containerd.grpc.v1.cri"';
  const runtimes = Object.entries(HANDLERS).map(([handler, script]) => {
    const plugins = [bridge, ...(script ? [{ type: 'script', script }] : [])];
    write(at(`cni/${handler}/pods.conflist`), { cniVersion: '0.4.0', name: 'pods', plugins });
    return `[${cri}.containerd.runtimes.${handler}]\nruntime_type = "io.containerd.runc.v2"\ncni_conf_dir = "${at(`cni/${handler}`)}"`;
  });
  write(
    at('containerd.toml'),
    [
      `version = 2\nroot = "${at('containerd')}"\ndisabled_plugins = ["io.containerd.internal.v1.opt"]`,
      `[grpc]\naddress = "${at('containerd.sock')}"`,
      // Lowering a process's OOM score needs a capability that a test machine may lack.
      `[${cri}]\nsandbox_image = "docker.io/library/belay-test-pause:1"\nrestrict_oom_score_adj = true\ndisable_apparmor = true`,
      `[${cri}.cni]\nbin_dir = "${resolve('cni')}"\nconf_dir = "${at('cni/runc')}"`,
      ...runtimes,
    ].join('\n'),
  );
  write(at('kubelet.json'), {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    address: ADDRESS,
    port: 10_260 + index,
    healthzPort: 0,
    containerRuntimeEndpoint: `unix://${at('containerd.sock')}`,
    cgroupDriver: 'cgroupfs',
    cgroupRoot: `/${group}/${name}`,
    oomScoreAdj: 0,
    failSwapOn: false,
    makeIPTablesUtilChains: false,
    resolvConf: '',
    volumePluginDir: at('plugins'),
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'memory.available': '100Mi' },
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: 'AlwaysAllow' },
  });
  const kubelet = flags({
    config: at('kubelet.json'),
    kubeconfig,
    'root-dir': at('kubelet'),
    'hostname-override': name,
    'node-ip': ADDRESS,
  });
  // Each node has its own mounts, since containerd and the kubelet use fixed paths.
  const script = `for path in /run /var/lib /var/log; do mount -t tmpfs none $path; done
mount --make-rshared /
containerd --config ${at('containerd.toml')} &
until [ -S ${at('containerd.sock')} ]; do sleep 0.1; done
for archive; do ctr --address ${at('containerd.sock')} --namespace k8s.io images import "$archive"; done
exec kubelet ${kubelet.join(' ')}`;
  daemon(`node-${name}`, 'unshare', ['--mount', 'sh', '-ec', script, 'sh', ...archives]);
}

await shieldSysctls();
await sh(
  `ip link set lo up; ip link add nodes type bridge; ip address add ${ADDRESS}/24 dev nodes; ip link set nodes up`,
);
await prepareLogin();
write('cni/script', CNI_PLUGIN, 0o755);
for (const name of ['bridge', 'host-local', 'loopback']) symlinkSync(`/usr/lib/cni/${name}`, `cni/${name}`);

daemon('etcd', 'etcd', ['--data-dir=etcd']);
daemon(
  'api',
  'kube-apiserver',
  flags({
    'etcd-servers': 'http://127.0.0.1:2379',
    'advertise-address': ADDRESS,
    'tls-cert-file': cert,
    'tls-private-key-file': key,
    'token-auth-file': 'tokens.csv',
    'authorization-mode': 'RBAC',
    'service-account-key-file': cert,
    'service-account-signing-key-file': key,
    'service-account-issuer': 'test',
    'service-cluster-ip-range': '10.98.0.0/24',
    'kubelet-preferred-address-types': 'InternalIP',
  }),
);
NODES.forEach(startNode);
await waitFor('the API server', () => kubectl('get', '--raw', '/readyz'), 240);
const member = { kubeconfig, 'leader-elect': false, 'secure-port': 0 };
daemon('scheduler', 'kube-scheduler', flags(member));
daemon(
  'controllers',
  'kube-controller-manager',
  flags({ ...member, 'service-account-private-key-file': key, 'root-ca-file': cert }),
);

// The tests reach the API server through a socket, and the nodes reach a registry of the tests' through another.
relay({ path: 'api.sock' }, { host: '127.0.0.1', port: 6443 });
createServer((asker) =>
  asker.once('data', (port) => {
    relay({ host: '127.0.0.1', port: Number(port) }, { path: `port-${Number(port)}.sock` });
    asker.end();
  }),
).listen('ports.sock');

const usable = `{range .items[*]}{.metadata.name}{.spec.taints}{end}`;
await waitFor(
  'the nodes',
  async () => (await kubectl('get', 'nodes', '-o', `jsonpath=${usable}`)) === NODES.join(''),
  240,
);
console.log('cluster ready');
