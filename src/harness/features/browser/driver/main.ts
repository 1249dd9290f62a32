// Runs in the sandbox, in a folder of its own. `serve` keeps the page; `call` replaces an action's file with its outcome.
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { connect, createServer, type Socket } from 'node:net';
import { dirname } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { brotliDecompressSync } from 'node:zlib';
import type * as Playwright from 'playwright-core';
import { messageOf } from '../../../../base/problem';
import type { Action } from '../actions';
import { findChromium } from './find-chromium';
import { Tab } from './tab';

const SOCKET = 'socket';
const START_MS = 20_000;

function install(): void {
  if (parseInt(process.versions.node) < 20)
    throw new Error(`It needs Node 20, and the sandbox has ${process.version}.`);
  findChromium();
  const files = JSON.parse(brotliDecompressSync(readFileSync('playwright.br')).toString()) as Record<string, string>;
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(`playwright/${path}`), { recursive: true });
    writeFileSync(`playwright/${path}`, content);
  }
  rmSync(SOCKET, { force: true });
}

function serve(): void {
  const { chromium } = createRequire(__filename)('./playwright/index.js') as typeof Playwright;
  const tab = new Tab(chromium);
  let last = Promise.resolve();
  createServer({ allowHalfOpen: true }, (socket) => {
    last = Promise.all([textFrom(socket), last])
      .then(async ([text]) => void socket.end(text && JSON.stringify(await tab.act(JSON.parse(text) as Action))))
      .catch(() => void socket.destroy());
  }).listen(SOCKET);
}

async function textFrom(socket: Socket): Promise<string> {
  let text = '';
  socket.setEncoding('utf8').on('error', () => undefined);
  socket.on('data', (piece: string) => (text += piece));
  await once(socket, 'end');
  return text;
}

async function send(text: string, deadline: number): Promise<string> {
  for (; ; await delay(50)) {
    const socket = connect(SOCKET);
    try {
      await once(socket, 'connect');
    } catch (error) {
      if (Date.now() >= deadline) throw error;
      continue;
    }
    return textFrom(socket.end(text));
  }
}

async function main([mode, file = '']: string[]): Promise<void> {
  process.chdir(__dirname);
  if (mode === 'install') install();
  else if (mode === 'serve') serve();
  else if (mode === 'ping') await send('', 0);
  else writeFileSync(file, await send(readFileSync(file, 'utf8'), Date.now() + START_MS));
}

main(process.argv.slice(2)).catch((error: unknown) => {
  process.stderr.write(messageOf(error));
  process.exitCode = 1;
});
