// An extension that watches the extension host's event loop from inside, and reports over loopback.
const { readFileSync, writeFileSync } = require('node:fs');
const { createServer } = require('node:http');
const vscode = require('vscode');

const TICK_MS = 2;

/** The time for which this thread has run. Unlike the clock, it leaves out waiting for a busy machine. */
const cpuTime = process.threadCpuUsage
  ? () => Object.values(process.threadCpuUsage()).reduce((sum, part) => sum + part) / 1e3
  : () => Number(readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ')[0]) / 1e6;

exports.activate = (context) => {
  let longest = { wall: 0, cpu: 0 };
  let last = { wall: performance.now(), cpu: cpuTime() };
  const timer = setInterval(() => {
    const now = { wall: performance.now(), cpu: cpuTime() };
    longest = { wall: Math.max(longest.wall, now.wall - last.wall), cpu: Math.max(longest.cpu, now.cpu - last.cpu) };
    last = now;
  }, TICK_MS);
  // /open/ID opens a session. Any other request is answered with the longest gaps since the one before.
  const server = createServer(async ({ url }, response) => {
    if (url.startsWith('/open/')) {
      const startedAt = Date.now();
      await vscode.commands.executeCommand('belay.openSession', url.slice('/open/'.length));
      return response.end(JSON.stringify({ startedAt, endedAt: Date.now() }));
    }
    response.end(JSON.stringify(longest));
    longest = { wall: 0, cpu: 0 };
  });
  server.listen(0, '127.0.0.1', () => writeFileSync(process.env.PROBE_PORT_FILE, String(server.address().port)));
  context.subscriptions.push({ dispose: () => (clearInterval(timer), server.close()) });
};
