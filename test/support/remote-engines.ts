import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, readFileSync } from 'node:fs';
import { connect, type AddressInfo, type Socket } from 'node:net';
import { userInfo } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { createServer } from 'node:tls';
import { freePort, startServer } from '../../scripts/rig/programs.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { testEngine } from './engine';
import { tempFolder, writeFiles } from './folders';

/** A connection to the test engine. */
export async function engineDialer(): Promise<() => Socket> {
  const { dockerHost } = await testEngine();
  const path = /^(?:unix|npipe):\/\/(.+)/.exec(dockerHost)?.[1];
  if (path) return () => connect({ path, allowHalfOpen: true });
  const { hostname: host, port } = new URL(dockerHost);
  return () => connect({ host, port: Number(port), allowHalfOpen: true });
}

/**
 * An sshd on loopback whose logins reach the test engine. ssh finds ~/.ssh without looking at HOME, so `env` puts an
 * `ssh` first on the PATH that runs the real one with a config of the test's own. Each host in that config is a case.
 */
export async function sshEngine() {
  const [sshd, ssh, docker] = await requirePrograms('sshd', 'ssh', 'docker');
  const { dockerHost } = await testEngine();
  const folder = tempFolder();
  const port = await freePort();
  const [host, user, stranger, dockerless, engineless] = ['host', 'user', 'stranger', 'dockerless', 'engineless'].map(
    (name) => {
      execFileSync(join(dirname(ssh), 'ssh-keygen'), ['-q', '-t', 'ed25519', '-N', '', '-f', join(folder, name)]);
      return readFileSync(join(folder, `${name}.pub`), 'utf8');
    },
  );
  writeFiles(folder, {
    authorized: [
      user,
      `command="PATH=${folder}/nothing; $SSH_ORIGINAL_COMMAND" ${dockerless}`,
      `command="DOCKER_HOST=unix://${folder}/absent $SSH_ORIGINAL_COMMAND" ${engineless}`,
    ].join(''),
    known: `[127.0.0.1]:${port} ${host}`,
    'known-other': `[127.0.0.1]:${port} ${stranger}`,
    'known-none': '',
    sshd_config: `ListenAddress 127.0.0.1:${port}
      HostKey ${folder}/host
      AuthorizedKeysFile ${folder}/authorized
      PidFile none
      StrictModes no
      UsePAM no
      PermitUserRC no
      AuthenticationMethods publickey
      DisableForwarding yes
      SetEnv HOME=${folder} DOCKER_HOST=${dockerHost} PATH=${dirname(docker)}\n`,
    ssh_config: `Host unknown
        UserKnownHostsFile ${folder}/known-none
      Host changed
        UserKnownHostsFile ${folder}/known-other
      Host closed
        Port ${await freePort()}
      ${['stranger', 'dockerless', 'engineless'].map((name) => `Host ${name}\nIdentityFile ${folder}/${name}`).join('\n')}
      Host * !stranger !dockerless !engineless
        IdentityFile ${folder}/user
      Host *
        HostName 127.0.0.1
        Port ${port}
        UserKnownHostsFile ${folder}/known
        GlobalKnownHostsFile /dev/null
        StrictHostKeyChecking no
        IdentitiesOnly yes
        IdentityAgent none\n`,
    runs: '',
    'bin/ssh': `#!/bin/sh\necho >>'${folder}/runs'\nexec '${ssh}' -F '${folder}/ssh_config' "$@"\n`,
  });
  chmodSync(join(folder, 'bin/ssh'), 0o755);
  // Debian's sshd needs this folder when root runs it, and leaves making it to the service.
  if (process.getuid!() === 0) mkdirSync('/run/sshd', { recursive: true, mode: 0o755 });
  const server = await startServer(sshd, ['-D', '-e', '-f', join(folder, 'sshd_config')], { ready: /listening on/ });
  return {
    env: { PATH: [join(folder, 'bin'), process.env.PATH].join(delimiter) },
    address: `ssh://${userInfo().username}@engine:${port}`,
    /** How often `ssh` has been run. */
    runs: () => readFileSync(join(folder, 'runs')).length,
    close: server.stop,
  };
}

/** A TLS server on loopback in front of the test engine, which lets in only the clients of its own authority. */
export async function tlsEngine() {
  const [openssl] = await requirePrograms('openssl');
  const dial = await engineDialer();
  const cwd = tempFolder();
  function issue(name: string, ...options: string[]) {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
    const args = ['req', '-x509', ...key, '-subj', `/CN=${name}`, '-out', `${name}.pem`, ...options];
    execFileSync(openssl, args, { cwd, stdio: 'pipe' });
    return { cert: readFileSync(join(cwd, `${name}.pem`)), key: readFileSync(join(cwd, `${name}.key`)) };
  }
  const [authority, stranger] = [issue('authority'), issue('stranger')];
  const signed = ['-CA', 'authority.pem', '-CAkey', 'authority.key'];
  const client = issue('client', ...signed);
  const own = issue('server', ...signed, '-addext', 'subjectAltName=IP:127.0.0.1');

  const sockets = new Set<Socket>();
  const server = createServer({ ...own, ca: authority.cert, requestCert: true, allowHalfOpen: true }, (socket) => {
    const engine = dial();
    for (const end of [socket, engine]) {
      sockets.add(end);
      end.on('error', () => [socket, engine].forEach((each) => each.destroy()));
    }
    socket.pipe(engine).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    files: { 'ca.pem': authority.cert, 'cert.pem': client.cert, 'key.pem': client.key },
    stranger,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
