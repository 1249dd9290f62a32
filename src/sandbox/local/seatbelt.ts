import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { dirname } from 'node:path';
import { Problem } from '../../base/problem';
import type { Confinement, CopyFolders, Exposure } from './confinement';

const SANDBOX_EXEC = '/usr/bin/sandbox-exec';

/** The readable system folders. Not all of /System, because /System/Volumes/Data also leads to every user's files. */
const SYSTEM = [
  ...['/usr', '/bin', '/sbin', '/opt/homebrew', '/opt/local', '/nix/store'],
  ...['/System/Library', '/System/Cryptexes', '/System/Volumes/Preboot/Cryptexes', '/Library/Apple'],
  ...['/Library/Developer/CommandLineTools', '/Applications/Xcode.app', '/Library/Frameworks', '/Library/Java'],
  ...['/private/var/select', '/private/var/db/timezone', '/private/var/db/dyld', '/private/var/db/xcode_select_link'],
  ...['ssl', 'hosts', 'localtime', 'protocols', 'services'].map((name) => `/private/etc/${name}`),
];
/** Where Homebrew and MacPorts keep their databases and logs. */
const SERVICE_DATA = ['/usr/local/var', '/opt/homebrew/var', '/opt/local/var'];
const DEVICES = ['null', 'zero', 'random', 'urandom', 'tty', 'ptmx', 'dtracehelper'].map((name) => `/dev/${name}`);
/** `kern.procargs2`, which gives another process's environment, is left out. */
const SYSCTLS = ['hw.', 'machdep.cpu.', 'vm.loadavg', 'sysctl.proc_', 'kern.os', 'kern.max', 'kern.usrstack'].concat(
  ['argmax', 'boottime', 'hostname', 'ngroups', 'secure_kernel', 'version'].map((name) => `kern.${name}`),
);

export function findSeatbelt(): Confinement {
  if (!existsSync(SANDBOX_EXEC)) {
    const message = `Without Docker, Belay needs ${SANDBOX_EXEC}, which this macOS lacks.`;
    throw new Problem('sandbox_failed', message, 'Install Docker and set the sandbox to "docker".');
  }
  return async (exposed, copy) => {
    const proxyPort = await freePort();
    const profile = seatbeltProfile(exposed, copy, proxyPort);
    return {
      program: SANDBOX_EXEC,
      args: ['-p', profile, exposed.runtime, copy.guest, copy.workspace, copy.output],
      env: { ...exposed.env, HOME: copy.home, TMPDIR: copy.tmp, USER: 'belay', BELAY_PROXY_PORT: `${proxyPort}` },
      reportsInit: false,
    };
  };
}

/** The profile for `sandbox-exec`. Of two rules that match, the later one decides. */
export function seatbeltProfile({ readable, hidden }: Exposure, copy: CopyFolders, proxyPort: number): string {
  const writable = [copy.workspace, copy.home, copy.tmp, copy.output];
  const shown = [...readable, copy.guest, ...writable];
  const parents = new Set(['/etc', '/tmp', '/var', '/dev', ...[...SYSTEM, ...shown].flatMap(parentsOf)]);
  const read = 'file-read* file-map-executable';
  return [
    '(version 1)',
    '(deny default)',
    '(allow process-fork process-exec)',
    '(allow signal process-info* (target same-sandbox))',
    rule('allow sysctl-read', 'sysctl-name-prefix', SYSCTLS),
    rule('allow mach-lookup', 'global-name', ['com.apple.system.opendirectoryd.libinfo']),
    '(allow ipc-posix-sem)',
    rule(`allow ${read}`, 'subpath', SYSTEM),
    rule(`deny ${read}`, 'subpath', [...SERVICE_DATA, ...hidden]),
    rule(`allow ${read}`, 'subpath', shown),
    rule('allow file-read*', 'literal', ['/']),
    rule('allow file-read-metadata', 'literal', [...parents]),
    rule('allow file-write*', 'subpath', writable),
    // The writable folders themselves cannot be removed, so a command cannot replace one with a link for the host to
    // follow.
    rule('deny file-write-unlink', 'literal', writable),
    rule('allow file-read* file-write-data file-ioctl', 'literal', DEVICES),
    rule('allow file-read* file-write-data', 'subpath', ['/dev/fd']),
    // The `com.apple.sandbox.pty` extension limits access to the terminals that were opened in this sandbox.
    '(allow pseudo-tty)',
    '(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))',
    // The sandbox shares the user's loopback, so a command may listen on it but connect only to the guest's proxy.
    '(allow network-bind network-inbound (local ip "localhost:*"))',
    `(allow network-outbound (remote ip "localhost:${proxyPort}"))`,
    '(allow system-socket (socket-domain AF_UNIX))',
    rule('allow network-bind network-outbound', 'subpath', writable),
  ].join('\n');
}

function rule(action: string, filter: string, values: string[]): string {
  const quote = (value: string): string => `"${value.replace(/["\\]/g, '\\$&')}"`;
  return `(${action} ${values.map((value) => `(${filter} ${quote(value)})`).join(' ')})`;
}

function parentsOf(path: string): string[] {
  return path === '/' ? [] : [...parentsOf(dirname(path)), dirname(path)];
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
