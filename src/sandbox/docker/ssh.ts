import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import type { Agent } from 'node:http';
import type { Socket } from 'node:net';
import { homedir } from 'node:os';
import { Duplex } from 'node:stream';
import { findHostProgram, type HostProgram } from '../../base/files/host-programs';
import { Problem } from '../../base/problem';

const STDERR_TAIL_CHARACTERS = 4000;
const SSH_OWN_FAILURE = 255;
const NO_SUCH_COMMAND = 127;

/** Options on the command line win over ~/.ssh/config, which decides everything else. */
const OPTIONS = [
  'BatchMode=yes',
  'StrictHostKeyChecking=yes',
  'ForwardAgent=no',
  'ForwardX11=no',
  'ClearAllForwardings=yes',
  'RemoteCommand=none',
  'ConnectTimeout=10',
  'ServerAliveInterval=15',
].flatMap((option) => ['-o', option]);

interface Target {
  /** For messages. */
  host: string;
  /** The words after `ssh` that log in there. */
  login: string[];
  command: string[];
}

/**
 * Returns a function that connects to the engine at an ssh:// address. Throws if the address has unusual characters.
 */
export function sshDialer(url: URL, env: NodeJS.ProcessEnv): Agent['createConnection'] {
  const target = targetOf(url);
  return (_options, done) => {
    const ssh = findHostProgram('ssh', env);
    if (ssh) return new SshConnection(target, ssh);
    done?.(noSshProgram(), new Duplex());
  };
}

/** Refuses odd characters, because each part of the address may reach a ProxyCommand or the remote shell. */
function targetOf(url: URL): Target {
  const user = decodeURIComponent(url.username);
  const host = url.hostname.replace(/^\[(.*)\]$/, '$1');
  const socket = url.pathname === '/' ? '' : url.pathname;
  if (url.password || url.search || url.hash) throw new Error('it has a password, a query or a fragment');
  if (!/^[\w:][\w.:-]*$/.test(host)) throw new Error('its host is not a plain name');
  if (!/^(\w[\w.@-]*)?$/.test(user)) throw new Error('its user is not a plain name');
  if (!/^[\w./-]*$/.test(socket)) throw new Error("its socket's path is not a plain one");
  return {
    host,
    login: [...(user ? ['-l', user] : []), ...(url.port ? ['-p', url.port] : []), '--', host],
    command: ['docker', ...(socket ? ['--host', `unix://${socket}`] : []), 'system', 'dial-stdio'],
  };
}

/** An `ssh` process, with the methods of a socket that an HTTP agent needs. It ends when its input does. */
class SshConnection extends Duplex {
  private readonly child: ChildProcessWithoutNullStreams;

  constructor(target: Target, { file, env }: HostProgram) {
    super();
    this.child = spawn(file, ['-T', ...OPTIONS, ...target.login, ...target.command], {
      // The ssh process for a jump host does not get `OPTIONS`. This and `detached` keep it from prompting anyway.
      env: { ...env, SSH_ASKPASS_REQUIRE: 'never' },
      // Detaching also keeps Ctrl+C from cutting the connection before the last checkpoint.
      detached: process.platform !== 'win32',
      cwd: homedir(),
      windowsHide: true,
    });
    const { stdin, stdout, stderr } = this.child;
    let stderrTail = '';
    let answered = false;
    stdin.on('error', () => undefined);
    stderr.on('data', (chunk: Buffer) => (stderrTail = (stderrTail + chunk.toString()).slice(-STDERR_TAIL_CHARACTERS)));
    stdout.on('data', (chunk: Buffer) => {
      answered = true;
      if (!this.push(chunk)) stdout.pause();
    });
    this.child.on('error', (error) => this.destroy(error));
    this.child.on('close', (status) => {
      if (answered) this.push(null);
      else this.destroy(sshFailure(target, status, stderrTail));
    });
  }

  override _read(): void {
    this.child.stdout.resume();
  }

  /** A failed write is not reported, since the exit that caused it has the better explanation. */
  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this.child.stdin.write(chunk, () => done());
  }

  override _final(done: () => void): void {
    this.child.stdin.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.child.stdin.destroy();
    this.child.stdout.destroy();
    this.child.kill();
    done(error);
  }

  ref(): void {
    for (const handle of this.handles()) handle.ref();
  }

  unref(): void {
    for (const handle of this.handles()) handle.unref();
  }

  /** This and `setTimeout` do nothing, because ssh's `ServerAliveInterval` already detects a dead connection. */
  setKeepAlive(): this {
    return this;
  }

  setTimeout(): this {
    return this;
  }

  private handles(): { ref(): unknown; unref(): unknown }[] {
    const { child } = this;
    return [child, ...([child.stdin, child.stdout, child.stderr] as Socket[])];
  }
}

function noSshProgram(): Problem {
  const message = "The engine's address is an ssh:// one, and there is no ssh command on the PATH.";
  return new Problem('engine_missing', message, "Install OpenSSH's client, then try again.");
}

function sshFailure({ host, login }: Target, status: number | null, stderrTail: string): Problem {
  const ssh = `ssh ${login.filter((word) => word !== '--').join(' ')}`;
  const lastLine = stderrTail.trim().split('\n').at(-1) ?? '';
  const said = lastLine.replace(/\p{Cc}/gu, '').slice(0, 300) || `status ${status}`;
  if (status === SSH_OWN_FAILURE) {
    if (/IDENTIFICATION HAS CHANGED|REVOKED HOST KEY|Host key for .* has changed/.test(stderrTail)) {
      return new Problem(
        'engine_denied',
        `The host key of ${host} has changed or was revoked. Someone may be posing as that machine.`,
        `Ask its owner for the key's fingerprint. \`${ssh}\` shows the new one, and which line of known_hosts to remove.`,
      );
    }
    if (stderrTail.includes('Host key verification failed')) {
      return new Problem(
        'engine_denied',
        `The host key of ${host} is not known yet.`,
        `Run \`${ssh}\` once in a terminal, check the fingerprint and accept it, then try again.`,
      );
    }
    if (/Permission denied \(|Too many authentication failures/.test(stderrTail)) {
      return new Problem(
        'engine_denied',
        `${host} refused the SSH login: ${said}`,
        `Belay cannot ask for a password. Load your key with \`ssh-add\`, and check that \`${ssh}\` needs no typing.`,
      );
    }
    return new Problem('engine_not_running', `SSH could not reach ${host}: ${said}`, `Check that \`${ssh}\` works.`);
  }
  const check = `check that \`${ssh} docker version\` works.`;
  if (status === NO_SUCH_COMMAND) {
    return new Problem(
      'engine_missing',
      `There is no docker command on ${host}.`,
      `Install Docker there, and ${check}`,
    );
  }
  if (/permission denied/i.test(stderrTail)) {
    const message = `Your user on ${host} has no permission to use Docker: ${said}`;
    return new Problem('engine_denied', message, `Join the docker group there, and ${check}`);
  }
  return new Problem('engine_not_running', `Docker on ${host} does not answer: ${said}`, `Start it, and ${check}`);
}
