/*
 * A program for the user's runtime image. It runs in each pod before anything of a project's does, and exits with 0 only if the
 * pod is cut off. Its argument is the listener's address, if there is one. With `listen`, it is that listener.
 */
import { Resolver } from 'node:dns/promises';
import { readFileSync, writeSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { errorCode } from '../../base/problem';
import { BARRED_PORT, NODE_ADDRESS, NOT_CUT_OFF, OPEN_PORT } from './names';

const ANSWER_MS = 1000;
/** Many network plugins apply a policy a moment after the pod has started. */
const SETTLE_MS = 5000;
const IFF_UP = 1;
const KUBELET_PORT = 10_250;

function liveInterfaces(): string[] {
  const names = [...readFileSync('/proc/net/dev', 'utf8').matchAll(/^\s*([^\s:|]+):/gm)].map(([, name = '']) => name);
  return names.filter((name) => {
    try {
      return name !== 'lo' && (Number(readFileSync(`/sys/class/net/${name}/flags`, 'utf8')) & IFF_UP) !== 0;
    } catch {
      // An interface whose state cannot be read may be up.
      return true;
    }
  });
}

function knock(host: string, port: number): Promise<'open' | 'refused' | 'silent'> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, timeout: ANSWER_MS });
    const end = (answer: 'open' | 'refused' | 'silent'): void => (socket.destroy(), resolve(answer));
    socket.on('connect', () => end('open')).on('timeout', () => end('silent'));
    socket.on('error', (error) => end(errorCode(error) === 'ECONNREFUSED' ? 'refused' : 'silent'));
  });
}

async function reaches(host: string, port: number): Promise<boolean> {
  return (await knock(host, port)) === 'open';
}

/** A name server would carry data out, in the names that it is asked for. */
function reachesNameServer(): Promise<boolean> {
  return new Resolver({ timeout: ANSWER_MS, tries: 1 }).resolve4('kubernetes.default.svc').then(
    () => true,
    (error: unknown) => !['ETIMEOUT', 'ECONNREFUSED'].includes(errorCode(error) ?? ''),
  );
}

/** A connection that fails proves nothing by itself, so one to the same listener must succeed, before and after. */
async function leakPast(listener: string): Promise<string | undefined> {
  const { KUBERNETES_SERVICE_HOST: server, KUBERNETES_SERVICE_PORT: port, [NODE_ADDRESS]: node } = process.env;
  const unproven = "the pod could not reach Belay's listener, so a failed connection would prove nothing";
  if (!(await reaches(listener, OPEN_PORT))) return unproven;
  const [barred, ownNode, api, names] = await Promise.all([
    knock(listener, BARRED_PORT),
    node ? knock(node, KUBELET_PORT) : undefined,
    server !== undefined && reaches(server, Number(port)),
    reachesNameServer(),
  ]);
  if (barred === 'open') return 'the cluster does not enforce it';
  // Some plugins exempt a pod's own node. Where the policy drops packets, a refusal can only be the node's own.
  if (ownNode !== 'silent' && ownNode !== barred) return 'the pod still reaches its own node';
  if (api || names) return `the pod still reaches the cluster's ${api ? 'API server' : 'name server'}`;
  return (await reaches(listener, OPEN_PORT)) ? undefined : unproven;
}

async function prove(listener: string | undefined): Promise<void> {
  const live = liveInterfaces();
  let leak = live.length > 0 ? `the pod still has ${live.join(', ')}` : undefined;
  for (const end = Date.now() + SETTLE_MS; leak && listener && Date.now() < end; await delay(leak ? 250 : 0))
    leak = await leakPast(listener);
  if (leak) writeSync(2, leak);
  process.exit(leak ? NOT_CUT_OFF : 0);
}

function listen(): void {
  const serve = (port: number): Promise<void> =>
    new Promise((resolve) => createServer((socket) => socket.destroy()).listen(port, resolve));
  void Promise.all([OPEN_PORT, BARRED_PORT].map(serve)).then(() => writeSync(1, 'listening'));
  process.stdin.on('end', () => process.exit(0)).resume();
}

// It is run with `node -e`, where the first argument is at 1.
if (process.argv[1] === 'listen') listen();
else void prove(process.argv[1] || undefined);
