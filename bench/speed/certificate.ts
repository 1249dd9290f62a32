import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../test/support/folders';

interface Certificate {
  cert: Buffer;
  key: Buffer;
  /** The variables by which Node, Bun and Codex trust its authority. */
  trust: Record<string, string>;
}

let made: Certificate | undefined;

/** For a server on loopback. Codex takes no certificate that is its own authority. */
export function certificate(): Certificate {
  if (made) return made;
  const cwd = tempFolder();
  function issue(name: string, ...more: string[]): void {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
    execFileSync('openssl', ['req', '-x509', ...key, '-subj', `/CN=${name}`, '-out', `${name}.pem`, ...more], {
      cwd,
      stdio: 'pipe',
    });
  }
  issue('authority');
  issue(
    'server',
    '-CA',
    'authority.pem',
    '-CAkey',
    'authority.key',
    '-addext',
    'subjectAltName=IP:127.0.0.1',
    '-addext',
    'basicConstraints=CA:FALSE',
  );
  const authority = join(cwd, 'authority.pem');
  return (made = {
    cert: readFileSync(join(cwd, 'server.pem')),
    key: readFileSync(join(cwd, 'server.key')),
    trust: { NODE_EXTRA_CA_CERTS: authority, CODEX_CA_CERTIFICATE: authority },
  });
}
