import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { connect, createServer, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import { brotliDecompressSync } from 'node:zlib';
import type * as Playwright from 'playwright-core';
import type { BrowserContext, BrowserType, Page } from 'playwright-core';
import { messageOf } from '../../../base/problem';
import { shorten } from '../../../base/text/cut';
import type { Action, Outcome } from './feature';

const SOCKET = 'socket';
const START_TIMEOUT_MS = 20_000;
const ACTION_TIMEOUT_MS = 10_000;
const LOAD_TIMEOUT_MS = 45_000;
const SETTLE_MS = 2000;
const SNAPSHOT_BYTES = 20_000;
const MAX_MESSAGES = 20;
const HEIGHT = 800;
/** Chromium contacts this host about each form. It bypasses the proxy, so the request fails without asking the user. */
const AUTOFILL_HOST = 'content-autofill.googleapis.com';
const CHROMIUM_NAMES = ['chromium', 'chromium-browser', 'chromium-headless-shell', 'google-chrome', 'chrome'];
/** Debian's launcher on the PATH needs settings in /etc, which the sandbox without Docker does not show. */
const DEBIAN_FOLDER = '/usr/lib/chromium';

/**
 * The browser driver, a program that runs in the sandbox, in a folder of its own.
 * - `install` unpacks Playwright.
 * - `serve` keeps the browser open, and takes actions on a socket.
 * - `ping` fails unless `serve` is running.
 * - `call FILE` sends the action in FILE to `serve`, and replaces the file's text with the outcome.
 */
async function main([mode, file = '']: string[]): Promise<void> {
  process.chdir(__dirname);
  if (mode === 'install') install();
  else if (mode === 'serve') serve();
  else if (mode === 'ping') await send('', 0);
  else writeFileSync(file, await send(readFileSync(file, 'utf8'), Date.now() + START_TIMEOUT_MS));
}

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
    last = Promise.all([readAll(socket), last])
      .then(async ([text]) => void socket.end(text && JSON.stringify(await tab.act(JSON.parse(text) as Action))))
      .catch(() => void socket.destroy());
  }).listen(SOCKET);
}

async function readAll(socket: Socket): Promise<string> {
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
    return readAll(socket.end(text));
  }
}

/** The newest page of a browser that is started when it is needed, and again after a crash. */
class Tab {
  private context: BrowserContext | undefined;
  private messages: string[] = [];
  private readonly loading = new Set<unknown>();

  constructor(private readonly chromium: BrowserType) {}

  async act(action: Action): Promise<Outcome> {
    try {
      const page = await this.page();
      if (action.width) await page.setViewportSize({ width: action.width, height: HEIGHT });
      if (action.action === 'screenshot') {
        const image = await (action.target ? page.locator(selector(action.target)) : page).screenshot();
        return {
          ok: true,
          text: this.withMessages(`Page: ${shorten(page.url(), 300)}`),
          image: image.toString('base64'),
        };
      }
      await perform(page, action);
      await this.settle(page);
      const shown = await this.page();
      const part = action.action === 'snapshot' && action.target ? shown.locator(selector(action.target)) : shown;
      const whole = await part.ariaSnapshot({ mode: 'ai' });
      const snapshot = shorten(whole, SNAPSHOT_BYTES);
      const cut = snapshot === whole ? '' : '\n[Cut here. Take a snapshot with a target to see one part.]';
      const heading = `Page: ${shorten(shown.url(), 300)} ${shorten(await shown.title(), 200)}`.trim();
      return { ok: true, text: this.withMessages(`${heading}\n${snapshot}${cut}`) };
    } catch (error) {
      const cause = stripVTControlCharacters(messageOf(error)).replace(/^.*<launching>.*\n/gm, '');
      return { ok: false, text: this.withMessages(shorten(cause, 2000)) };
    }
  }

  private async page(): Promise<Page> {
    if (!this.context?.browser()?.isConnected()) this.context = await this.launch();
    return this.context.pages().at(-1) ?? this.context.newPage();
  }

  /** Only pages get the proxy, so that Chromium's own background requests do not ask the user for consent. */
  private async launch(): Promise<BrowserContext> {
    const { HTTP_PROXY: server, NO_PROXY = '' } = process.env;
    // `<-loopback>` drops Chromium's own, wider bypass list, so that pages use the proxy exactly when commands do.
    const bypass = `<-loopback>,${AUTOFILL_HOST},${NO_PROXY.replace('::1', '[::1]')}`;
    const browser = await this.chromium.launch({ executablePath: findChromium(), args: ['--no-proxy-server'] });
    const context = await browser.newContext({
      viewport: { width: 1280, height: HEIGHT },
      acceptDownloads: false,
      proxy: server ? { server, bypass } : undefined,
    });
    context.setDefaultTimeout(ACTION_TIMEOUT_MS);
    context.on(
      'console',
      (message) => message.type() === 'error' && this.recordMessage(`${message.text()} (${message.location().url})`),
    );
    context.on('weberror', (failure) =>
      this.recordMessage(`Uncaught ${failure.error().stack || failure.error().message}`),
    );
    context.on('dialog', (dialog) => {
      this.recordMessage(`A dialog was accepted: ${dialog.message()}`);
      dialog.accept().catch(() => undefined);
    });
    context.on('page', (page) => page.on('crash', () => void page.close().catch(() => undefined)));
    context.on('request', (request) => this.loading.add(request));
    context.on('requestfinished', (request) => this.loading.delete(request));
    context.on('requestfailed', (request) => this.loading.delete(request));
    return context;
  }

  /**
   * Waits briefly for the requests that an action started. Later actions do not wait again for a request that stays
   * open, such as an event stream.
   */
  private async settle(page: Page): Promise<void> {
    const deadline = Date.now() + SETTLE_MS;
    let quiet = 0;
    while (quiet < 2 && Date.now() < deadline && !page.isClosed()) {
      await new Promise((resolve) => setTimeout(resolve, 75));
      quiet = this.loading.size === 0 ? quiet + 1 : 0;
    }
    this.loading.clear();
  }

  private recordMessage(text: string): void {
    if (this.messages.length < MAX_MESSAGES) this.messages.push(shorten(text, 500));
    else this.messages[MAX_MESSAGES] = '[More are left out.]';
  }

  private withMessages(text: string): string {
    const messages = this.messages.splice(0);
    return messages.length > 0 ? `${text}\nConsole:\n${messages.join('\n')}` : text;
  }
}

async function perform(page: Page, { action, url = '', target, text = '' }: Action): Promise<void> {
  const element = page.locator(selector(target ?? 'body'));
  if (action === 'open') await page.goto(url, { timeout: LOAD_TIMEOUT_MS });
  else if (action === 'click') await element.click();
  else if (action === 'type') await element.fill(text);
  else if (action === 'select') await element.selectOption(text);
  else if (action === 'press') await (target ? element : page.keyboard).press(text);
}

function selector(target: string): string {
  return /^(f\d+)?e\d+$/.test(target) ? `aria-ref=${target}` : target;
}

/** Finds a Chromium on the PATH, or wherever any version of Playwright has installed one. */
function findChromium(): string {
  const { PATH = '', HOME = '', PLAYWRIGHT_BROWSERS_PATH } = process.env;
  const installed = [PLAYWRIGHT_BROWSERS_PATH ?? '/ms-playwright', join(HOME, '.cache/ms-playwright')]
    .flatMap((folder) => entriesStartingWith(folder, 'chromium'))
    .flatMap((folder) => entriesStartingWith(folder, 'chrome'));
  const found = [DEBIAN_FOLDER, ...PATH.split(':'), ...installed]
    .flatMap((folder) =>
      [...CHROMIUM_NAMES, 'chrome-headless-shell', 'headless_shell'].map((name) => join(folder, name)),
    )
    .find((file) => existsSync(file));
  if (found) return found;
  throw new Error('The sandbox has no Chromium. Ask the user to add "chromium" to "packages" in .belay/config.json.');
}

function entriesStartingWith(folder: string, prefix: string): string[] {
  try {
    return readdirSync(folder).flatMap((name) => (name.startsWith(prefix) ? [join(folder, name)] : []));
  } catch {
    return [];
  }
}

main(process.argv.slice(2)).catch((error: unknown) => {
  process.stderr.write(messageOf(error));
  process.exitCode = 1;
});
