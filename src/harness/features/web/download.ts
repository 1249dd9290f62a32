import { ClientRequest, type IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import { errorCode, messageOf } from '../../../base/problem';
import { quote, shorten } from '../../../base/text/cut';
import type { Sandbox } from '../../../sandbox/sandbox';
import { ToolRefusal } from '../../agent/tool';
import { canonicalHost } from '../../environment/network/hosts';
import type { Network } from '../../environment/network/network';

const MAX_BYTES = 5 * 1024 * 1024;
const MAX_URL_LENGTH = 4096;
const MAX_REDIRECTS = 5;
const ANSWER_MS = 30_000;
const REDIRECTS = [301, 302, 303, 307, 308];
/** As for the sandbox's own programs, these name the sandbox and not the user's machine. */
const SANDBOX_HOSTS = ['localhost', '127.0.0.1', '::1', '0.0.0.0'];
const TOO_LARGE = 'it has more than 5 MiB. Download it with bash instead';
const HEADERS = {
  Accept: 'text/markdown, text/html;q=0.9, */*;q=0.5',
  'Accept-Encoding': 'gzip, br',
  'User-Agent': 'Belay',
};

export interface Download {
  /** Where the redirects ended. */
  url: string;
  status: number;
  contentType: string;
  bytes: Buffer;
}

interface Ways {
  network: Pick<Network, 'reach'>;
  sandbox: Pick<Sandbox, 'network'>;
  signal: AbortSignal;
  answerMs?: number;
}

interface Target {
  url: URL;
  host: string;
  isInSandbox: boolean;
}

/** A GET with no cookies and no login. Each redirect is a connection of its own, and is judged like the first. */
export async function download(address: string, ways: Ways): Promise<Download> {
  let target = targetOf(address);
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const answer = await get(target, ways);
    if (!('location' in answer)) return answer;
    const next = targetOf(answer.location, target.url);
    if (next.isInSandbox && !target.isInSandbox)
      throw new ToolRefusal(`${target.url.host} redirects to ${next.url.host}. A site may not lead into the sandbox.`);
    target = next;
  }
  throw new ToolRefusal(`The page redirects more than ${MAX_REDIRECTS} times.`);
}

function targetOf(address: string, from?: URL): Target {
  // A redirect's address is a stranger's text, and a refusal is not marked as such.
  const refusal = (fault: string): Error => new ToolRefusal(`${from ? 'The redirect' : quote(address)} ${fault}.`);
  if (address.length > MAX_URL_LENGTH) throw refusal(`has more than ${MAX_URL_LENGTH} characters`);
  const url = URL.canParse(address, from?.href) ? new URL(address, from) : undefined;
  const host = url && /^https?:$/.test(url.protocol) && url.port !== '0' && canonicalHost(url.hostname);
  if (!url || !host) throw refusal('is not a whole http:// or https:// URL');
  if (url.username || url.password) throw refusal('holds a login, and fetch sends none');
  const isInSandbox = SANDBOX_HOSTS.includes(host);
  if (isInSandbox && url.protocol === 'https:') throw refusal('is in the sandbox, where fetch takes only http://');
  return { url, host, isInSandbox };
}

async function connect(
  { url, host, isInSandbox }: Target,
  { network, sandbox, signal }: Ways,
): Promise<{ socket: Duplex; proxyHeaders?: object }> {
  const purpose = url.protocol === 'https:' ? 'https' : 'http';
  const port = Number(url.port || (purpose === 'https' ? 443 : 80));
  if (isInSandbox) return { socket: await sandbox.network.connect(port) };
  const route = await network.reach({ host, port }, purpose, signal);
  if ('status' in route) throw new ToolRefusal(route.text);
  return route;
}

async function get(target: Target, ways: Ways): Promise<Download | { location: string }> {
  const { url } = target;
  const { socket, proxyHeaders } = await connect(target, ways);
  // The clock starts here, so that it does not run while the user is asked.
  const { answerMs = ANSWER_MS } = ways;
  const timeUp = AbortSignal.timeout(answerMs);
  try {
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      new ClientRequest({
        path: `${proxyHeaders ? url.origin : ''}${url.pathname}${url.search}`,
        headers: { Host: url.host, ...HEADERS, ...proxyHeaders },
        createConnection: () => socket,
        signal: AbortSignal.any([ways.signal, timeUp]),
      })
        .on('response', resolve)
        .on('error', reject)
        .on('close', () => reject(new Error('it closed the connection')))
        .end();
    });
    const { statusCode: status = 0, headers } = answer;
    if (proxyHeaders && status === 407) throw new Error("the user's proxy answered with status 407");
    if (REDIRECTS.includes(status) && headers.location) return { location: headers.location };
    const bytes = await bodyOf(answer);
    timeUp.throwIfAborted();
    return { url: url.href, status, contentType: headers['content-type'] ?? '', bytes };
  } catch (error) {
    ways.signal.throwIfAborted();
    const cause = timeUp.aborted ? `it took more than ${answerMs / 1000} s` : shorten(messageOf(error), 200);
    throw new ToolRefusal(`Belay got no page from ${url.host}: ${cause}.`);
  } finally {
    socket.destroy();
  }
}

async function bodyOf(answer: IncomingMessage): Promise<Buffer> {
  if (Number(answer.headers['content-length']) > MAX_BYTES) throw new Error(TOO_LARGE);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of answer as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > MAX_BYTES) throw new Error(TOO_LARGE);
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  const encoding = answer.headers['content-encoding']?.toLowerCase() ?? '';
  if (size === 0 || !['br', 'gzip', 'deflate'].includes(encoding)) return bytes;
  const options = { maxOutputLength: MAX_BYTES };
  const unpacking = encoding === 'br' ? promisify(brotliDecompress)(bytes, options) : promisify(unzip)(bytes, options);
  return unpacking.catch((error: unknown) => {
    throw errorCode(error) === 'ERR_BUFFER_TOO_LARGE' ? new Error(TOO_LARGE) : error;
  });
}
