import type { Duplex, Writable } from 'node:stream';

const HANDSHAKE_RECORD = 22;
const RECORD_HEADER_BYTES = 5;
/** Real hellos take a few thousand bytes. A corked socket takes this much before it holds its source back. */
const MAX_HELLO_BYTES = 16 * 1024;

/**
 * Holds back what a tunnel's client sends until it is clear which site that is for. A server that hosts many sites, as
 * a CDN does, goes by the name in the TLS hello, so a hello for another host than `host` ends the tunnel, as does one
 * that cannot be read. What is not TLS passes. Call it just before the two are joined.
 */
export function holdToServerName(
  { client, server, head }: { client: Duplex; server: Writable; head: Buffer },
  host: string,
  onRefused: (name: string | undefined) => void,
): void {
  let seen = Buffer.alloc(0);
  const inspect = (chunk: Buffer): void => {
    seen = Buffer.concat([seen, chunk]);
    const names = seen.length === 0 ? 'incomplete' : seen[0] === HANDSHAKE_RECORD ? serverNames(seen) : [];
    if (names === 'incomplete' && seen.length < MAX_HELLO_BYTES) return;
    client.off('data', inspect);
    const other = Array.isArray(names)
      ? names.find((name) => name.toLowerCase().replace(/\.$/, '') !== host)
      : undefined;
    if (Array.isArray(names) && other === undefined) return server.uncork();
    server.destroy();
    onRefused(other);
  };
  server.cork();
  client.on('data', inspect);
  inspect(head);
}

/** The names in the ClientHello that these records start with (RFC 8446, 4.1.2; RFC 6066, 3). */
function serverNames(records: Buffer): string[] | 'incomplete' | 'malformed' {
  const fragments: Buffer[] = [];
  for (let at = 0; records[at] === HANDSHAKE_RECORD && at + RECORD_HEADER_BYTES <= records.length;) {
    const end = at + RECORD_HEADER_BYTES + records.readUInt16BE(at + 3);
    fragments.push(records.subarray(at + RECORD_HEADER_BYTES, end));
    at = end;
  }
  const message = Buffer.concat(fragments);
  if (message.length < 4 || message.length < 4 + message.readUIntBE(1, 3)) return 'incomplete';
  try {
    const hello = fields(fields(message.subarray(1)).sized(3));
    hello.fixed(34); // The version and the random bytes.
    for (const lengthBytes of [1, 2, 1]) hello.sized(lengthBytes); // The session, ciphers and compression methods.
    const names: string[] = [];
    for (const extensions = fields(hello.isDone() ? Buffer.alloc(0) : hello.sized(2)); !extensions.isDone();) {
      const [type, body] = [extensions.fixed(2).readUInt16BE(), extensions.sized(2)];
      if (type !== 0) continue;
      for (const list = fields(fields(body).sized(2)); !list.isDone();) {
        list.fixed(1); // The kind of name.
        names.push(list.sized(2).toString('latin1'));
      }
    }
    return names;
  } catch {
    return 'malformed';
  }
}

/** Reads TLS's fields in order, and throws at one that runs past the end. */
function fields(bytes: Buffer): {
  fixed(length: number): Buffer;
  sized(lengthBytes: number): Buffer;
  isDone(): boolean;
} {
  let at = 0;
  const fixed = (length: number): Buffer => {
    if (at + length > bytes.length) throw new RangeError('a field runs past the end');
    return bytes.subarray(at, (at += length));
  };
  return { fixed, sized: (size) => fixed(fixed(size).readUIntBE(0, size)), isDone: () => at === bytes.length };
}
