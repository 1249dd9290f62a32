import assert from 'node:assert/strict';
import { join } from 'node:path';
import { chromium, type Browser, type Page } from 'playwright-core';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { panelChanges } from '../../src/editor/panel/payloads';
import type { EventBody } from '../../src/harness/protocol/events';
import type { HostMessage, PanelChanges, PanelStatus } from '../../src/harness/protocol/panel-messages';
import { MAX_ANSWER_CHARACTERS } from '../../src/harness/protocol/questions';
import { called, logOf, rejected, replied, replyOf, resulted, reviewOf, said } from '../webview/events';
import { hostileMarkdown } from './hostile-markdown';

// The built page on its own, with the test as its host, for states that are hard to provoke through the editor.
describe('the panel page', () => {
  const dist = join(__dirname, '../../dist');
  let browser: Browser;
  let page: Page;

  const tell = (message: HostMessage) => page.evaluate((data) => window.postMessage(data, '*'), message);
  const setStatus = (status: Partial<PanelStatus>) =>
    tell({ type: 'status', status: { model: 'compat/scripted', activity: 'idle', ...status } });
  const show = (...bodies: EventBody[]) =>
    tell({ type: 'session', sessionId: 's', damage: [], events: logOf(bodies), hasEarlier: false });
  const stream = (text: string) =>
    tell({ type: 'updates', updates: [{ type: 'delta', delta: { kind: 'text', text } }] });
  const requests = () => page.evaluate(`requests.splice(0).filter(({ type }) => !/^(typing|save_)/.test(type))`);

  before(async () => {
    const [executablePath] = await requirePrograms('chromium');
    browser = await chromium.launch({ executablePath });
  });
  after(() => browser?.close());
  afterEach(() => page.close());

  beforeEach(async () => {
    page = await browser.newPage({ viewport: { width: 250, height: 600 } });
    await page.route('**', (route) => route.abort());
    await page.evaluate(`window.requests = [];
      window.acquireVsCodeApi = () => ({ postMessage: (request) => requests.push(request) })`);
    await page.addStyleTag({ path: join(dist, 'panel.css') });
    await page.addScriptTag({ path: join(dist, 'panel.js') });
    assert.deepEqual(await requests(), [{ type: 'ready' }]);
  });

  it('sends on a plain Enter alone, and leaves the keys of a composition to the input method', async () => {
    await setStatus({});
    const box = page.getByRole('textbox');
    await box.fill('日本');
    assert.deepEqual(await page.evaluate('requests.map(({ type }) => type).sort()'), ['save_draft', 'typing']);
    await box.dispatchEvent('keydown', { key: 'Enter', isComposing: true, keyCode: 229 });
    await box.dispatchEvent('keydown', { key: 'Enter', isComposing: false, keyCode: 229 });
    await box.press('Shift+Enter');
    assert.deepEqual(await requests(), []);
    await box.press('Enter');
    assert.deepEqual(await requests(), [{ type: 'send', text: '日本\n' }]);

    await setStatus({ activity: 'running' });
    await page.getByRole('button', { name: 'Stop' }).waitFor();
    await box.dispatchEvent('keydown', { key: 'Escape', isComposing: true, keyCode: 229 });
    assert.deepEqual(await requests(), []);
    await box.press('Escape');
    assert.deepEqual(await requests(), [{ type: 'stop' }]);
  });

  it("shows a pull's progress among the first steps, and offers a first task once they are done", async () => {
    const setup = { hasModel: true, sources: [] };
    const offer = page.getByRole('button', { name: /^Try it/ });
    await setStatus({ setup: { ...setup, sandbox: { state: 'preparing', text: 'Pulling node', done: 1, total: 4 } } });
    const bar = page.getByRole('progressbar', { name: 'Pulling node' });
    assert.deepEqual(
      [await bar.getAttribute('value'), await bar.getAttribute('max'), await offer.count()],
      ['1', '4', 0],
    );
    await setStatus({ setup: { ...setup, sandbox: { state: 'ready', text: 'The sandbox is ready.' } } });
    await offer.click();
    assert.equal(await page.getByRole('img', { name: 'Completed' }).count(), 2);
    assert.match(JSON.stringify(await requests()), /"type":"send","text":"Find one small bug/);
  });

  it('puts a message that could not be sent before what was typed since', async () => {
    await setStatus({});
    await page.getByRole('textbox').fill('second');
    await tell({ type: 'unsent', text: 'first' });
    await page.locator('[data-draft^=first]').waitFor();
    assert.equal(await page.getByRole('textbox').inputValue(), 'first\nsecond');
  });

  it('gives each problem its message, its next step and the buttons that fit', async () => {
    const expected = {
      no_key: ['Set API Key', 'Choose Model'],
      key_rejected: ['Set API Key', 'Retry'],
      engine_missing: ['Retry', 'Work Without Docker'],
      engine_denied: ['Retry', 'Troubleshoot'],
      image_missing: ['Open Settings', 'Retry'],
      limit: ['Continue', 'Open Settings'],
      from_a_later_version: ['Retry'],
    };
    await setStatus({});
    for (const [code, buttons] of Object.entries(expected)) {
      const problem = {
        code,
        message: `Cause of ${code}.`,
        nextStep: 'Run `this` (in a terminal: belay that --flag).',
      };
      await show(said('go'), { type: 'turn_ended', outcome: 'failed', problem });
      const card = page.getByRole('alert').filter({ hasText: `Cause of ${code}.Run this.` });
      await card.waitFor();
      assert.deepEqual(await card.getByRole('button').allTextContents(), buttons);
    }
    await page.getByRole('button', { name: 'Retry' }).click();
    assert.deepEqual(await requests(), [{ type: 'send' }]);
  });

  it('shows the cost, and extends a limit with one click', async () => {
    const tokens = { inputTokens: 9, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 1 };
    await setStatus({ cost: { ...tokens, requests: 2, usd: 4.5, unpricedRequests: 0, estimatedRequests: 1 } });
    const extension = { scope: 'day', measure: 'usd', by: 2.5 } as const;
    const problem = { code: 'limit', message: 'Reached.', nextStep: 'Extend it.', extension };
    await show(said('go'), { type: 'turn_ended', outcome: 'limit', problem });
    await page.getByRole('button', { name: 'Extend by $2.50' }).click();
    assert.deepEqual(await requests(), [{ type: 'extend_limit' }]);
    await page.getByText('about $4.50').waitFor();
  });

  it('keeps hostile Markdown as text, even without the help of a content policy', async () => {
    await setStatus({});
    await show(replied(hostileMarkdown('http://127.0.0.1:1')));
    await page.getByText('Use Array<string>').waitFor();
    const elements = await page.locator('.markdown :not(p)').evaluateAll((all) => all.map((each) => each.localName));
    const links = await page.locator('.markdown a').evaluateAll((all) => all.map((link) => link.getAttribute('href')));
    assert.deepEqual(new Set(elements), new Set(['a']));
    assert.deepEqual(
      links.filter((href) => !/^https?:/.test(href ?? '')),
      [],
    );
    assert.equal(await page.getByText('the manual').getAttribute('title'), 'https://example.invalid/manual');
    assert.equal(await page.title(), '');
  });

  it('scrolls to a call in an earlier page, and opens it', async () => {
    const log = logOf(
      Array.from({ length: 200 }, (_, n) => [replied('Next.', `c${n}`), resulted(`c${n}`, `output ${n}.`)]).flat(),
    );
    await setStatus({});
    await tell({ type: 'session', sessionId: 's', damage: [], events: log.slice(200), hasEarlier: true });
    await tell({ type: 'earlier', events: log.slice(0, 200), hasEarlier: false });
    await tell({ type: 'reveal', reply: 101, block: 1 });
    await page.getByLabel('Scroll to the end').waitFor();
    const { y } = (await page.locator('.revealed').getByText('output 50.').boundingBox())!;
    assert.ok(y > 0 && y < 300, `The call is at ${y}.`);
  });

  it('shows a huge review in one line, which opens the Changes view, and decides on all of it', async () => {
    const review = reviewOf(20_000, { canCommit: true });
    review.files[5000]!.clash = 'Windows reserves this name.';
    const button = (name: string | RegExp) => page.getByRole('button', { name, exact: true });
    await setStatus({});
    await show(said('go'));
    await tell({ type: 'changes', changes: panelChanges(review, 7) });
    const summary = button(/^Needs attention: 20,000 files/);
    assert.match((await summary.getAttribute('title'))!, /file-5000.js: Windows reserves this name/);
    await summary.click();
    for (const name of ['Review', 'Accept All', 'Reject All', 'More Ways to Accept', 'Accept to a New Branch'])
      await button(name).click();
    await button('Accept as Commits').waitFor({ state: 'hidden' });
    assert.deepEqual(await requests(), [
      { type: 'action', action: 'toggle_changes' },
      { type: 'action', action: 'review' },
      { type: 'accept', sessionId: 's', revision: 7 },
      { type: 'reject', sessionId: 's', revision: 7 },
      { type: 'commit', sessionId: 's', series: undefined, toBranch: true },
    ]);
  });

  it('makes the decision that fits the changes the main one', async () => {
    const series = { id: 'x', commits: 2, isBlocked: false };
    const cases: [Partial<PanelChanges>, string, string[]][] = [
      [{ series }, '2 commits, 1 file +2', ['Accept as Commits']],
      [{ series, commitPlaces: { head: false, branch: true } }, '2 commits, 1 file +2', ['Accept to a New Branch']],
      [{ series, operation: 'merge' }, '2 commits, 1 file +2', ['Accept All']],
      [{ series: { ...series, isBlocked: true }, flagged: 1 }, '2 commits, 1 file, 1 flagged +2', ['Accept All']],
      [{ branchSwitch: { from: 'a', to: 'b' } }, 'Paused, 1 file +2', ['Move Session to This Branch']],
      [{ files: 0, linesAdded: 0, conflicts: 1 }, '1 conflict', []],
    ];
    await setStatus({});
    for (const [differences, summary, main] of cases) {
      await show(said('go'));
      await page.getByLabel('Pending changes').waitFor({ state: 'detached' });
      await tell({
        type: 'changes',
        changes: { ...panelChanges(reviewOf(1, { canCommit: true }), 1), ...differences },
      });
      assert.equal((await page.locator('.pending .parts').textContent())!.trim(), summary);
      const buttons = page.locator('.pending .primary:not(.menu-button)');
      assert.deepEqual(await buttons.evaluateAll((all) => all.map((each) => each.ariaLabel)), main);
    }
  });

  it('shows all that a consent grants, and where that cannot fit, has Allow only past the last item', async () => {
    const ask = async (count: number) => {
      const items = Array.from({ length: count }, (_, at) => ({
        grant: `${at}`,
        text: `Copy your file ${at} into the sandbox, where commands can read it`,
      }));
      const question = { id: count, kind: 'project', question: 'Set up the sandbox as this project asks?', items };
      await setStatus({ activity: 'running', question: { ...question, choices: ['project', 'deny'] } });
      await page.getByText(`file ${count - 1} `).waitFor();
    };
    const inView = () =>
      page.evaluate<boolean[]>(`[...document.querySelectorAll('.question :is(li, .primary)')].map((each) => {
        const { left, top, bottom } = each.getBoundingClientRect();
        return [top + 2, bottom - 2].every((y) => each.contains(document.elementFromPoint(left + 5, y)));
      })`);
    await page.addStyleTag({ content: 'body { font: 13px/1.5 sans-serif }' });
    await show(said('go'));
    await tell({ type: 'changes', changes: panelChanges(reviewOf(20), 1) });
    for (const width of [250, 300]) {
      await page.setViewportSize({ width, height: 600 });
      await ask(6);
      assert.deepEqual(await inView(), Array(7).fill(true));
      await ask(40);
      assert.equal((await inView()).at(-1), false);
      await page.getByRole('button', { name: 'Allow for This Project' }).scrollIntoViewIfNeeded();
      assert.deepEqual((await inView()).slice(-2), [true, true]);
    }
  });

  it('shows four choices in a short view', async () => {
    await page.addStyleTag({ content: 'body { font: 13px/1.5 sans-serif }' });
    await page.setViewportSize({ width: 250, height: 400 });
    const options = [1, 2, 3, 4].map((number) => `The currency of the customer's locale, as in table ${number}`);
    const question = 'Which currency should the cart use by default for international customers?';
    await show(said('go'));
    await tell({ type: 'changes', changes: panelChanges(reviewOf(3), 1) });
    await setStatus({ activity: 'running', agentQuestion: { id: 1, question, options } });
    const last = (await page.getByRole('button', { name: 'table 4' }).boundingBox())!;
    assert.ok(last.y + last.height <= (await page.getByLabel('Your answer').boundingBox())!.y);
  });

  it('folds a long message, notice or past error, and a run of decisions, and opens each', async () => {
    const long = 'A line of it.\n'.repeat(30);
    const problem = { code: 'provider_failed', message: long, nextStep: '' };
    const cases: [EventBody[], string][] = [
      [[said(long)], 'Show More'],
      [[{ type: 'notice', level: 'warning', text: long }], 'Show More'],
      [[{ type: 'turn_ended', outcome: 'failed', problem }, { type: 'turn_started' }], 'Show More'],
      [Array(12).fill(rejected()), '11 earlier decisions'],
    ];
    const height = async () => (await page.locator('.items').boundingBox())!.height;
    await setStatus({});
    for (const [index, [bodies, name]] of cases.entries()) {
      const events = logOf([said('Short'), ...bodies]);
      await tell({ type: 'session', sessionId: `s${index}`, damage: [], events, hasEarlier: false });
      const button = page.getByRole('button', { name, expanded: false });
      await button.waitFor();
      assert.ok((await height()) < 250, name);
      await button.click();
      await page.getByRole('button', { expanded: true }).waitFor();
      assert.ok((await height()) > 300, name);
    }
  });

  it('shows a message that waits below the reply that is streaming', async () => {
    await show(said('go'), said('Also this'));
    await setStatus({ activity: 'running', waiting: [2] });
    await stream('Streaming');
    await page.getByText('Streaming').waitFor();
    assert.match(await page.getByRole('log').innerText(), /go[^]*Streaming[^]*Also this/);
  });

  it('words a next step for the buttons below it', async () => {
    const nextStep = 'Run "Belay: Free Disk Space", then continue the session.';
    await setStatus({});
    await show(said('go'), {
      type: 'turn_ended',
      outcome: 'failed',
      problem: { code: 'store_failed', message: 'Full.', nextStep },
    });
    await page.getByText('Click Free Disk Space, then retry.').waitFor();
  });

  it('cuts no answer, and moves one that was not sent to the composer', async () => {
    const ask = (id: number) =>
      setStatus({ activity: 'running', agentQuestion: { id, question: `Question ${id}?`, options: [] } });
    const own = page.getByRole('textbox', { name: 'Your answer' });
    const long = 'x'.repeat(MAX_ANSWER_CHARACTERS + 1);
    await show(said('go'));
    await ask(1);
    await own.fill(long);
    await own.press('Enter');
    assert.deepEqual(await requests(), [{ type: 'send', text: long }]);
    await ask(2);
    await page.getByText('Question 2?').waitFor();
    await own.fill('Half an ans');
    await setStatus({});
    await page.locator('[data-draft="Half an ans"]').waitFor();
  });

  it('counts down to a retry in one row, which folds once the model answers', async () => {
    await page.clock.install({ time: 0 });
    await page.clock.pauseAt(1000);
    const retry = (attempt: number): EventBody => ({ type: 'retry', attempt, delayMs: 4000, reason: 'It is busy.' });
    await setStatus({ activity: 'running' });
    await show(said('go'), retry(1), retry(2), retry(3));
    for (const text of ['Retrying in 3 s', 'Retrying in 2 s', 'Retrying in 1 s', 'Retrying…']) {
      await page.getByRole('timer').getByText(text).waitFor();
      await page.clock.runFor(1000);
    }
    assert.equal(await page.getByText('It is busy.').count(), 1);
    await stream('Here');
    await page.getByText('Retried the request 3 times').waitFor();
  });

  it('opens a folded run of reads to show a call that is asked for', async () => {
    await setStatus({});
    const reads = ['a', 'b'].map((path) => called('read', { path }, path));
    await show(replyOf(...reads), resulted('a', 'Text of a'), { ...resulted('b'), status: 'error' } as EventBody);
    await page.getByRole('button', { name: 'Read 2 files 1 failed', expanded: false }).waitFor();
    await tell({ type: 'reveal', reply: 1, block: 0 });
    await page.locator('.revealed button:focus').waitFor();
    await page.getByText('Text of a').waitFor();
  });

  it('stops saying that the key was rejected once another is saved', async () => {
    const problem = { code: 'key_rejected', message: 'The key was rejected.', nextStep: 'Set another.' };
    await show(said('go'), { type: 'turn_ended', outcome: 'failed', problem });
    await setStatus({ keySavedAt: -1 });
    await page.getByText('The key was rejected.').waitFor();
    await setStatus({ keySavedAt: 1 });
    await page.getByText('The key was rejected.').waitFor({ state: 'detached' });
    await page.getByRole('alert').filter({ hasText: 'The new API key is saved.' }).getByRole('button').click();
    assert.deepEqual(await requests(), [{ type: 'send' }]);
  });

  it('labels each figure of the meter, however narrow the panel', async () => {
    const tokens = { inputTokens: 9, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 1 };
    await setStatus({
      cost: { ...tokens, requests: 2, usd: 0.0192, unpricedRequests: 0, estimatedRequests: 0 },
      gauges: { context: { used: 50, window: 200 }, budget: { scope: 'day', measure: 'usd', used: 90, limit: 100 } },
    });
    await page.getByRole('button', { name: 'Context 25% Cost $0.0192 Daily limit 90%' }).waitFor();
  });

  it('takes a double click, or a held Enter, as one press', async () => {
    await setStatus({});
    await show(said('go'));
    await tell({ type: 'changes', changes: panelChanges(reviewOf(2), 1) });
    await page.getByRole('button', { name: 'Accept All' }).dblclick();
    for (let repeats = 0; repeats < 3; repeats++) await page.keyboard.down('Enter');
    assert.deepEqual(await requests(), Array(2).fill({ type: 'accept', sessionId: 's', revision: 1 }));
  });

  it('shows how far the first copy is, and can both send and stop meanwhile', async () => {
    await setStatus({ activity: 'running' });
    await show(said('go'));
    await tell({
      type: 'updates',
      updates: [{ type: 'progress', progress: { label: 'Reading the project', done: 5, total: 20 } }],
    });
    assert.equal(await page.getByRole('progressbar').evaluate((bar) => bar.getAttribute('value')), '5');
    await page.getByRole('textbox').fill('also this');
    await page.getByRole('button', { name: 'Send' }).click();
    await page.getByRole('button', { name: 'Stop' }).click();
    assert.deepEqual(await requests(), [{ type: 'send', text: 'also this' }, { type: 'stop' }]);
  });

  it('follows a reply until the user scrolls up, and again on request', async () => {
    const atEnd = () =>
      page.waitForFunction(`(({ scrollHeight, clientHeight, scrollTop }) =>
        scrollTop > 0 && scrollHeight - clientHeight - scrollTop < 2)(document.querySelector('.scroller'))`);
    await setStatus({ activity: 'running' });
    await show(said('go'));
    await stream('line\n\n'.repeat(100));
    await atEnd();

    await page.getByRole('log').evaluate((log) => log.scrollTo(0, 40));
    await page.getByLabel('Scroll to the end').waitFor();
    await stream(`${'line\n\n'.repeat(100)}last`);
    await page.getByText('last').waitFor();
    await page.evaluate('new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))');
    assert.equal(await page.getByRole('log').evaluate((log) => log.scrollTop), 40);

    await page.getByLabel('Scroll to the end').click();
    await page.getByLabel('Scroll to the end').waitFor({ state: 'detached' });
    await stream(`${'\n\nline'.repeat(100)} final`);
    await page.getByText('final').waitFor();
    await atEnd();
  });
});
