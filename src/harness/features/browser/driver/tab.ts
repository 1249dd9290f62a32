import { stripVTControlCharacters } from 'node:util';
import type { BrowserContext, BrowserType, Page } from 'playwright-core';
import { messageOf } from '../../../../base/problem';
import { shorten } from '../../../../base/text/cut';
import type { Action, Outcome } from '../actions';
import { findChromium } from './find-chromium';

const ACTION_MS = 10_000;
const LOAD_MS = 45_000;
const SETTLE_MS = 2000;
const SNAPSHOT_BYTES = 20_000;
const MAX_MESSAGES = 20;
const HEIGHT = 800;
/** Chromium asks this host about each form, as if the page did. Without the proxy, that request has no way out. */
const AUTOFILL_HOST = 'content-autofill.googleapis.com';

/** The newest page of a browser that is started when it is needed, and again after a crash. */
export class Tab {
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
        return { ok: true, text: this.report(`Page: ${shorten(page.url(), 300)}`), image: image.toString('base64') };
      }
      await perform(page, action);
      await this.settle(page);
      const shown = await this.page();
      const part = action.action === 'snapshot' && action.target ? shown.locator(selector(action.target)) : shown;
      const whole = await part.ariaSnapshot({ mode: 'ai' });
      const snapshot = shorten(whole, SNAPSHOT_BYTES);
      const cut = snapshot === whole ? '' : '\n[Cut here. Take a snapshot with a target to see one part.]';
      const heading = `Page: ${shorten(shown.url(), 300)} ${shorten(await shown.title(), 200)}`.trim();
      return { ok: true, text: this.report(`${heading}\n${snapshot}${cut}`) };
    } catch (error) {
      const cause = stripVTControlCharacters(messageOf(error)).replace(/^.*<launching>.*\n/gm, '');
      return { ok: false, text: this.report(shorten(cause, 2000)) };
    }
  }

  private async page(): Promise<Page> {
    if (!this.context?.browser()?.isConnected()) this.context = await this.launch();
    return this.context.pages().at(-1) ?? this.context.newPage();
  }

  /** Only pages get the proxy, so that Chromium's own calls home raise no question. */
  private async launch(): Promise<BrowserContext> {
    const { HTTP_PROXY: server, NO_PROXY = '' } = process.env;
    // The first entry drops Chromium's own, wider list, so that pages go the same ways as commands.
    const bypass = `<-loopback>,${AUTOFILL_HOST},${NO_PROXY.replace('::1', '[::1]')}`;
    const browser = await this.chromium.launch({ executablePath: findChromium(), args: ['--no-proxy-server'] });
    const context = await browser.newContext({
      viewport: { width: 1280, height: HEIGHT },
      acceptDownloads: false,
      proxy: server ? { server, bypass } : undefined,
    });
    context.setDefaultTimeout(ACTION_MS);
    context.on(
      'console',
      (message) => message.type() === 'error' && this.hear(`${message.text()} (${message.location().url})`),
    );
    context.on('weberror', (failure) => this.hear(`Uncaught ${failure.error().stack || failure.error().message}`));
    context.on('dialog', (dialog) => {
      this.hear(`A dialog was accepted: ${dialog.message()}`);
      dialog.accept().catch(() => undefined);
    });
    context.on('page', (page) => page.on('crash', () => void page.close().catch(() => undefined)));
    context.on('request', (request) => this.loading.add(request));
    context.on('requestfinished', (request) => this.loading.delete(request));
    context.on('requestfailed', (request) => this.loading.delete(request));
    return context;
  }

  /** Waits for the requests that an action set off. One that lasts, such as an event stream, is waited for only once. */
  private async settle(page: Page): Promise<void> {
    const deadline = Date.now() + SETTLE_MS;
    let quiet = 0;
    while (quiet < 2 && Date.now() < deadline && !page.isClosed()) {
      await new Promise((resolve) => setTimeout(resolve, 75));
      quiet = this.loading.size === 0 ? quiet + 1 : 0;
    }
    this.loading.clear();
  }

  private hear(text: string): void {
    if (this.messages.length < MAX_MESSAGES) this.messages.push(shorten(text, 500));
    else this.messages[MAX_MESSAGES] = '[More are left out.]';
  }

  private report(text: string): string {
    const heard = this.messages.splice(0);
    return heard.length > 0 ? `${text}\nConsole:\n${heard.join('\n')}` : text;
  }
}

async function perform(page: Page, { action, url = '', target, text = '' }: Action): Promise<void> {
  const element = page.locator(selector(target ?? 'body'));
  if (action === 'open') await page.goto(url, { timeout: LOAD_MS });
  else if (action === 'click') await element.click();
  else if (action === 'type') await element.fill(text);
  else if (action === 'select') await element.selectOption(text);
  else if (action === 'press') await (target ? element : page.keyboard).press(text);
}

function selector(target: string): string {
  return /^(f\d+)?e\d+$/.test(target) ? `aria-ref=${target}` : target;
}
