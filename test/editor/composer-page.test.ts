import assert from 'node:assert/strict';
import { join } from 'node:path';
import { chromium, type Browser, type Page } from 'playwright-core';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { bestMatches } from '../../src/editor/panel/fuzzy';
import type { EventBody } from '../../src/harness/protocol/events';
import type { HostMessage, PanelStatus, Suggestion } from '../../src/harness/protocol/panel-messages';
import { logOf } from '../webview/events';

describe('the order of mentions', () => {
  it('puts names before folders, and unbroken matches before scattered ones', () => {
    const paths = [
      'c/a/r/t.js',
      'src/chart.js',
      'x/cart/y.js',
      'src/mycart.js',
      'test/cart.test.js',
      'src/Cart.js',
      'z',
    ];
    assert.deepEqual(bestMatches(paths, 'cart', String, 9), paths.slice(0, -1).reverse());
  });
});

describe('the composer on the bare page', () => {
  const dist = join(__dirname, '../../dist');
  let browser: Browser;
  let page: Page;

  const tell = (data: HostMessage) =>
    page.evaluate(`dispatchEvent(new MessageEvent('message', { data: ${JSON.stringify(data)} }))`);
  const setActivity = (activity: PanelStatus['activity']) =>
    tell({ type: 'status', status: { model: 'a/b', activity } });
  const requests = () => page.evaluate(`requests.splice(0).filter(({ type }) => type === 'send' || type === 'stop')`);
  const box = () => page.getByRole('textbox');
  const file = (name: string): Suggestion => {
    const chip = { kind: 'file', label: name, root: '/p', file: `/p/${name}` } as const;
    return { icon: 'file', name, detail: '', insert: name, chip };
  };
  const suggest = (query: string, ...names: string[]) =>
    tell({ type: 'suggestions', trigger: '@', query, items: names.map(file) });

  async function load(state?: unknown) {
    await page?.close();
    page = await browser.newPage({ viewport: { width: 250, height: 600 } });
    await page.route('**', (route) => route.abort());
    await page.evaluate(`window.requests = []; window.state = ${JSON.stringify(state)};
      window.acquireVsCodeApi = () => ({
        postMessage: (request) => requests.push(request), getState: () => state, setState: (next) => (state = next) })`);
    await page.addScriptTag({ path: join(dist, 'panel.js') });
    await tell({ type: 'session', sessionId: 's', damage: [], events: [], hasEarlier: false });
    await setActivity('running');
  }

  before(async () => {
    const [executablePath] = await requirePrograms('chromium');
    browser = await chromium.launch({ executablePath });
  });
  after(() => browser?.close());

  it('picks by keyboard, never from a stale list, and leaves the keys of a composition alone', async () => {
    await load({ text: 7, chips: 'damaged' });
    await box().fill('see @a');
    await suggest('a', 'a.js', 'ab.js');
    for (const key of ['Enter', 'Escape', 'ArrowDown', 'Tab'])
      for (const isComposing of [true, false]) await box().dispatchEvent('keydown', { key, isComposing, keyCode: 229 });
    assert.equal(await page.getByRole('option', { name: 'a.js', selected: true }).count(), 1);
    await box().press('ArrowDown');
    const active = await box().getAttribute('aria-activedescendant');
    assert.equal((await page.locator(`#${active}`).innerText()).trim(), 'ab.js');
    await box().press('Tab');
    assert.equal(await box().inputValue(), 'see @ab.js ');

    await box().pressSequentially('@c');
    await suggest('c', 'c.js');
    await box().press('d');
    await box().press('Enter');
    await suggest('cd', 'cd.js');
    await page.getByRole('button', { name: 'Remove ab.js' }).click();
    await box().pressSequentially('@x');
    await box().press('Escape');
    assert.deepEqual(await requests(), []);

    await load(await page.evaluate('state'));
    await box().press('Enter');
    assert.deepEqual(await requests(), [{ type: 'send', text: 'see @ab.js @cd.js @x', chips: [file('cd.js').chip] }]);

    await box().fill('ask @nobody');
    await box().press('Enter');
    await suggest('nobody');
    assert.deepEqual(await requests(), [{ type: 'send', text: 'ask @nobody' }]);

    await box().fill('typed');
    const shown = [];
    for (const key of ['Home', 'ArrowUp', 'ArrowUp', 'ArrowDown', 'ArrowDown']) {
      await box().press(key);
      shown.push(await box().inputValue());
    }
    assert.deepEqual(shown, ['typed', 'ask @nobody', 'see @ab.js @cd.js @x', 'ask @nobody', 'typed']);
  });

  describe('its queue', () => {
    let id = 0;
    const log = (body: EventBody) => {
      const event = { ...logOf([body])[0]!, id: ++id };
      return tell({ type: 'updates', updates: [{ type: 'event', event }] });
    };
    const end = async (outcome: 'done' | 'stopped' | 'failed' | 'limit') => {
      await setActivity('running');
      await log({ type: 'turn_ended', outcome });
      await setActivity('idle');
    };
    const show = (sessionId: string) => tell({ type: 'session', sessionId, damage: [], events: [], hasEarlier: false });
    const sent = (text: string) => [{ type: 'send', text, mode: 'act' }];
    async function enqueue(...texts: string[]) {
      for (const text of texts) {
        await box().fill(text);
        await box().press('Alt+Enter');
      }
    }
    beforeEach(() => load());

    it('sends one message after each turn that ends as done', async () => {
      await enqueue('one', 'two', 'three', 'four');
      await page.getByLabel('Remove queued message').first().dblclick();
      assert.deepEqual(await requests(), []);
      await end('done');
      await setActivity('idle');
      assert.deepEqual(await requests(), sent('two'));
      await end('done');
      assert.deepEqual(await requests(), sent('three'));
      await page.getByLabel('Edit queued message').click();
      assert.deepEqual([await requests(), await box().inputValue()], [[], 'four']);
    });

    it('still does after a look at another session', async () => {
      await enqueue('one');
      await show('other');
      await end('done');
      await show('s');
      await end('done');
      assert.deepEqual(await requests(), sent('one'));
    });

    const interruptions: Record<string, () => Promise<unknown>> = {
      'a stop': () => end('stopped'),
      'a failure': () => end('failed'),
      'a limit': () => end('limit'),
      'a stop that the next turn follows at once': () => log({ type: 'turn_ended', outcome: 'stopped' }),
      'a stop that came too late for the turn': () => tell({ type: 'stopping' }).then(() => end('done')),
      'a turn that never started': () => setActivity('idle'),
      'an end out of sight': () =>
        show('other')
          .then(() => show('s'))
          .then(() => setActivity('idle')),
      'a reload': async () => load(await page.evaluate('state')).then(() => setActivity('interrupted')),
    };
    for (const [name, interrupt] of Object.entries(interruptions)) {
      it(`leaves a message to the user after ${name}, whatever turns follow`, async () => {
        await enqueue('abandoned');
        await interrupt();
        await setActivity('running');
        await enqueue('wanted');
        await end('done');
        await end('done');
        assert.deepEqual(await requests(), sent('wanted'));
        assert.match(
          await page.getByLabel('Queued messages').innerText(),
          /^Queued, and waiting for you\s+abandoned\s*$/,
        );
      });
    }

    it('leaves the rest to the user when one could not be sent', async () => {
      await enqueue('one', 'two');
      await end('done');
      await tell({ type: 'unsent', text: 'one' });
      await end('done');
      assert.deepEqual([await requests(), await box().inputValue()], [sent('one'), 'one']);
    });
  });
});
