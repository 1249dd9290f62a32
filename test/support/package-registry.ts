import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, realpathSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { basename, dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { tempFolder, writeFiles, type Files } from './folders';

export type FileServer = Awaited<ReturnType<typeof fileServer>>;

/** Serves `files` by path on loopback, and lists what it is asked for. */
export async function fileServer(files = new Map<string, Buffer | string>()) {
  const requests: string[] = [];
  const server = createServer((request, response) => {
    const { pathname } = new URL(request.url!, 'http://127.0.0.1');
    requests.push(pathname);
    response.writeHead(files.has(pathname) ? 200 : 404).end(files.get(pathname));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { address, url: `http://${address}/`, files, requests, close };
}

/** Makes a server an npm registry that has the package in this folder. Gives the hash that a lockfile needs. */
export function publishToNpm(server: FileServer, folder: string): string {
  const real = realpathSync(folder);
  const manifest = JSON.parse(readFileSync(join(real, 'package.json'), 'utf8'));
  const { name, version } = manifest;
  const tar = execFileSync('tar', ['-c', '-C', dirname(real), basename(real)], { maxBuffer: Infinity });
  const archive = gzipSync(tar, { level: 1 });
  const path = `${name}/-/${name}-${version}.tgz`;
  const integrity = `sha512-${createHash('sha512').update(archive).digest('base64')}`;
  const versions = { [version]: { ...manifest, dist: { tarball: server.url + path, integrity } } };
  server.files.set(`/${name}`, JSON.stringify({ name, 'dist-tags': { latest: version }, versions }));
  server.files.set(`/${path}`, archive);
  return integrity;
}

/** Makes a server a flat apt repository with one package, whose programs are shell scripts. */
export function publishToApt(server: FileServer, name: string, programs: Files): void {
  const control = `Package: ${name}\nVersion: 1.0\nArchitecture: all\nMaintainer: Test <test@example.invalid>\nDescription: test\n`;
  const folder = tempFolder();
  writeFiles(folder, { 'control/control': control });
  writeFiles(join(folder, 'data/usr/bin'), programs);
  const tar = (part: string): Buffer =>
    execFileSync('tar', ['-cz', '--owner=0', '--group=0', '--mode=755', '-C', join(folder, part), '.']);
  const member = (title: string, bytes: Buffer): Buffer[] => [
    Buffer.from(`${title.padEnd(16)}${'0'.padEnd(12)}0     0     100644  ${String(bytes.length).padEnd(10)}\`\n`),
    bytes,
    Buffer.from('\n'.repeat(bytes.length % 2)),
  ];
  const deb = Buffer.concat([
    Buffer.from('!<arch>\n'),
    ...member('debian-binary', Buffer.from('2.0\n')),
    ...member('control.tar.gz', tar('control')),
    ...member('data.tar.gz', tar('data')),
  ]);
  const hash = createHash('sha256').update(deb).digest('hex');
  server.files.set(`/${name}.deb`, deb);
  server.files.set('/Packages', `${control}Filename: ${name}.deb\nSize: ${deb.length}\nSHA256: ${hash}\n`);
}
