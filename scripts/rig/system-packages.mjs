import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { exclusively } from './cache.mjs';
import { findProgram, isRootOnDebian, run } from './programs.mjs';

const macChrome = '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome';

/** What the scripts and tests run, and the Debian package of each. */
const programs = {
  git: { debian: 'git' },
  ip: { debian: 'iproute2' },
  unshare: { debian: 'util-linux' },
  unzip: { debian: 'unzip' },
  bwrap: { debian: 'bubblewrap' },
  docker: { debian: 'docker.io' },
  dockerd: { debian: 'docker.io' },
  openssl: { debian: 'openssl' },
  keytool: { debian: 'default-jre-headless' },
  containerd: { debian: 'containerd' },
  iptables: { debian: 'iptables' },
  bridge: { debian: 'containernetworking-plugins', find: () => ['/usr/lib/cni/bridge'].find(existsSync) },
  catatonit: { debian: 'catatonit' },
  podman: { debian: 'podman' },
  ssh: { debian: 'openssh-client' },
  sshd: { debian: 'openssh-server' },
  mmdebstrap: { debian: 'mmdebstrap' },
  'docker-registry': { debian: 'docker-registry', find: () => findProgram('docker-registry', 'registry') },
  busybox: {
    debian: 'busybox-static',
    // The plain busybox package has the same program, linked against a libc.
    find: () => existsSync('/var/lib/dpkg/info/busybox-static.list') && findProgram('busybox'),
  },
  chromium: {
    debian: 'chromium',
    find: () => findProgram('chromium', 'chromium-browser', 'google-chrome') ?? [macChrome].find(existsSync),
  },
};

/** Returns the path of each program. As root on Debian it installs the missing ones; otherwise it names them. */
export async function requirePrograms(...names) {
  const locate = (name) => (programs[name].find ?? findProgram)(name);
  const missing = () => names.filter((name) => !locate(name));
  if (missing().length > 0 && isRootOnDebian()) await exclusively('apt', () => install(missing()));
  if (missing().length > 0) {
    throw new Error(
      `Missing: ${missing().join(', ')}. Install with your package manager and try again. ` +
        `On Debian: sudo apt-get install ${debianPackages(missing()).join(' ')}`,
    );
  }
  return names.map(locate);
}

const debianPackages = (names) => [...new Set(names.map((name) => programs[name].debian))];

async function install(names) {
  if (names.length === 0) return;
  const packages = debianPackages(names);
  const options = { env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } };
  const apt = (...args) => run('apt-get', ['-y', '-o', 'DPkg::Lock::Timeout=300', ...args], options);
  console.error(`Installing ${packages.join(', ')} with apt-get`);
  // One unreachable source fails the update, though the others may have all that is needed.
  await apt('update').catch((error) => console.error(error.message));
  // Debian 13 moved the client out of docker.io.
  if (packages.includes('docker.io') && (await run('apt-cache', ['search', '--names-only', '^docker-cli$']))) {
    packages.push('docker-cli');
  }
  // Tests start an sshd of their own, on loopback. Without this file the package would start one for the network.
  if (packages.includes('openssh-server')) {
    mkdirSync('/etc/ssh', { recursive: true });
    writeFileSync('/etc/ssh/sshd_not_to_be_run', '');
  }
  await apt('install', '--no-install-recommends', ...packages);
}
