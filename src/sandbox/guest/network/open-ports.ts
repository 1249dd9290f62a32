import { readFile } from 'node:fs/promises';
import { MAX_OPEN_PORTS } from '../../wire/messages';

const POLL_MS = 700;
const LISTENING = /^\s*\d+: [0-9A-F]+:([0-9A-F]{4}) \S+ 0A /gm;

/** Reports the listening TCP ports whenever they change. One that a test opens for a moment is left out. */
export function watchPorts(ownPorts: () => number[], report: (ports: number[]) => void): void {
  let seen = new Set<number>();
  let reported = '';
  async function poll(): Promise<void> {
    const now = await listeningPorts();
    const own = ownPorts();
    const ports = [...now].filter((port) => seen.has(port) && !own.includes(port)).sort((a, b) => a - b);
    seen = now;
    if (ports.join() !== reported) report(ports.slice(0, MAX_OPEN_PORTS));
    reported = ports.join();
    setTimeout(() => void poll(), POLL_MS).unref();
  }
  void poll();
}

async function listeningPorts(): Promise<Set<number>> {
  const tables = await Promise.all(
    ['tcp', 'tcp6'].map((name) => readFile(`/proc/net/${name}`, 'latin1').catch(() => '')),
  );
  return new Set([...tables.join('\n').matchAll(LISTENING)].map(([, port = '']) => parseInt(port, 16)));
}
