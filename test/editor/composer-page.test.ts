import assert from 'node:assert/strict';
import { join } from 'node:path';
import { chromium, type Browser, type Page } from 'playwright-core';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { bestMatches } from '../../src/editor/panel/fuzzy';
import type { HostMessage, PanelStatus, SessionDraft, Suggestion } from '../../src/harness/protocol/panel-messages';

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

  const show = (sessionId: string | null, rest: { draft?: SessionDraft; isJustCreated?: boolean } = {}) =>
    tell({ type: 'session', sessionId, damage: [], events: [], hasEarlier: false, ...rest });
  const lastSaved = () => page.evaluate<{ draft: SessionDraft }>(`requests.findLast(({ draft }) => draft)`);

  async function load(draft?: SessionDraft) {
    await page?.close();
    page = await browser.newPage({ viewport: { width: 250, height: 600 } });
    await page.route('**', (route) => route.abort());
    await page.evaluate(`window.requests = [];
      window.acquireVsCodeApi = () => ({ postMessage: (request) => requests.push(request) })`);
    await page.addScriptTag({ path: join(dist, 'panel.js') });
    await show('s', { draft });
    await setActivity('running');
  }

  before(async () => {
    const [executablePath] = await requirePrograms('chromium');
    browser = await chromium.launch({ executablePath });
  });
  after(() => browser?.close());

  it('picks by keyboard, never from a stale list, and leaves the keys of a composition alone', async () => {
    await load();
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
    const { draft } = await lastSaved();
    assert.deepEqual(await requests(), []);

    await load(draft);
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

  it('has a draft for each session, and carries one only into the session that it has just started', async () => {
    await load();
    await box().fill('For s');
    await show(null);
    assert.equal(await box().inputValue(), '');
    assert.deepEqual(await lastSaved(), { type: 'save_draft', sessionId: 's', draft: { text: 'For s', chips: [] } });
    await box().fill('And then');
    await show('new', { isJustCreated: true });
    assert.deepEqual(await lastSaved(), {
      type: 'save_draft',
      sessionId: 'new',
      draft: { text: 'And then', chips: [] },
    });
    await show('s', { draft: { text: 'For s', chips: [] } });
    assert.equal(await box().inputValue(), 'For s');
  });

  it('keeps a half-typed answer with its question while another session shows', async () => {
    const agentQuestion = { id: 1, question: 'Which colour?', options: [] };
    const ask = () => tell({ type: 'status', status: { model: 'a/b', activity: 'running', agentQuestion } });
    await load();
    const own = page.getByRole('textbox', { name: 'Your answer' });
    await show('asking');
    await ask();
    await own.fill('Blue, but');
    await tell({ type: 'status', status: { model: 'a/b', activity: 'idle', isOpening: true } });
    await show('long');
    await setActivity('idle');
    await show('asking', { draft: (await lastSaved()).draft });
    await ask();
    assert.equal(await own.inputValue(), 'Blue, but');
    assert.equal(await page.getByRole('textbox', { name: 'Message' }).inputValue(), '');
  });
});
