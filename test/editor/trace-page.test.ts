import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import axe from 'axe-core';
import { chromium, type Browser, type Page } from 'playwright-core';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { TimelineFeed } from '../../src/editor/trace/timeline-feed';
import { inspect } from '../../src/harness/analysis/inspect/inspect';
import type { Timeline } from '../../src/harness/protocol/timeline';
import type { TraceMessage, TraceRequest } from '../../src/harness/protocol/trace-messages';
import { busySession, longSession, timelineFrom } from '../harness/analysis/timeline/stories';
import { tempFolder, writeFiles } from '../support/folders';
import { call, endScenarios, say, scenario, TEST_KEY } from '../support/scenario';

describe('the trace', () => {
  const dist = join(__dirname, '../../dist');
  let browser: Browser;
  let page: Page;

  const row = (name: string | RegExp) => page.getByRole('treeitem', { name });
  const button = (name: string) => page.getByRole('button', { name, exact: true });
  const tell = (message: TraceMessage) =>
    page.evaluate(`window.postMessage(JSON.parse(${JSON.stringify(JSON.stringify(message))}), '*')`);

  async function assertAccessible() {
    await page.evaluate(`window.axe || (() => { ${axe.source} })()`);
    const { violations } = await page.evaluate<axe.AxeResults>(`axe.run({ resultTypes: ['violations'] })`);
    const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
    assert.deepEqual(
      serious.map(({ id, nodes }) => `${id}: ${nodes[0]!.html}`),
      [],
    );
  }

  /** The tab's built page, with the test as its host and the export's colours as its theme. */
  async function openTab(timeline: Timeline) {
    const feed = new TimelineFeed();
    const requests: TraceRequest[] = [];
    await page.exposeFunction('toHost', async (request: TraceRequest) => {
      if (request.type === 'ready') await tell(feed.update('s', timeline));
      else if (request.type === 'ask')
        await tell({ type: 'answer', id: request.id, values: feed.answer(request.question) });
      else requests.push(request);
    });
    await page.setContent('<!doctype html><html lang="en"><title>Belay</title>');
    await page.evaluate('void (window.acquireVsCodeApi = () => ({ postMessage: toHost }))');
    await page.addStyleTag({ path: join(dist, 'trace.css') });
    await page.addStyleTag({ content: /:root\{.*?\}/.exec(readFileSync(join(dist, 'trace-export.css'), 'utf8'))![0] });
    await page.addScriptTag({ path: join(dist, 'trace.js') });
    return { feed, requests };
  }

  before(async () => {
    const [executablePath] = await requirePrograms('chromium');
    browser = await chromium.launch({ executablePath });
  });
  after(() => browser?.close());
  beforeEach(async () => (page = await browser.newPage({ viewport: { width: 1200, height: 700 } })));
  afterEach(() => Promise.all([page.close(), endScenarios()]));

  it('folds, filters, searches and inspects by keyboard', async () => {
    const { requests } = await openTab(busySession());
    const tree = page.getByRole('tree');
    await row('bash grep total').click();
    await page.getByRole('region', { name: 'Details' }).getByText('a needle').waitFor();
    await assertAccessible();
    await tree.press('ArrowLeft');
    await tree.press('ArrowLeft');
    await row('bash grep total').waitFor({ state: 'detached' });
    await tree.press('ArrowUp');
    await tree.press('Enter');
    await button('Close').press('Enter');
    await tree.and(page.locator(':focus')).waitFor();

    await page.getByRole('searchbox').fill('NEEDLE');
    await page.getByText('1 of 17 rows').waitFor();
    await row('bash grep total').waitFor();
    await button('Failed').press('Enter');
    await button('Show All').press('Enter');
    await button('Failed').press('Enter');
    await page.getByText('3 of 17 rows').waitFor();
    assert.deepEqual(requests, [{ type: 'select', step: 2 }]);

    await page.setViewportSize({ width: 250, height: 600 });
    assert.equal(await page.locator('.timeline').evaluate((box) => box.scrollWidth), 250);

    const steps = [1, 2].map((step) => ({ step, title: `make ${step}`, tokens: 3200 }));
    await tell({ type: 'trace', trace: { sessionId: 's', steps, inspection: inspect(longSession(2).events, {}, 2) } });
    await page.getByRole('heading', { name: 'Step 2' }).waitFor();
    await assertAccessible();
  });

  it('draws a screenful of 5,000 steps, and follows the end until the user scrolls up', async () => {
    const s = longSession(5000);
    s.request(0);
    const live = () => timelineFrom(s.events, [], s.now());
    const { feed } = await openTab(live());
    await row('Request for step 5001').waitFor();
    assert.ok((await page.evaluate<number>(`document.querySelectorAll('*').length`)) < 1000);
    for (let more = 0; more < 30; more++) s.step(5, 'More.');
    await tell(feed.update('s', live()));
    await row('Step 5030').waitFor();

    const tree = page.getByRole('tree');
    await tree.evaluate((list) => (list.scrollTop = 0));
    await row('A long task.').waitFor();
    s.step(5, 'Last.');
    await tell(feed.update('s', live()));
    await page.getByText('5,031').waitFor();
    assert.equal(await tree.evaluate((list) => list.scrollTop), 0);
  });

  it('exports a real session as a page that holds no secret, runs none of its text and loads nothing', async () => {
    const password = 'pw"Zq81\\kT4mX9v';
    const token = `ghp_${'a1B2'.repeat(9)}`;
    const hostile = `</script><script>window.ran = 1</script><!--<img src="http://127.0.0.1:9/x" onerror="window.ran = 1">`;
    const root = tempFolder();
    writeFiles(root, { 'a.txt': `${hostile}\n` });
    // The last key lies across the end of its row's title.
    const script = [
      { ...call('agent', { task: 'Read it' }), text: `${hostile} ${TEST_KEY}` },
      { ...call('read', { path: 'a.txt' }), text: token },
      say(`Child saw ${TEST_KEY}`),
      call('search', { pattern: password }),
      say(`${'x'.repeat(137)} ${TEST_KEY}`),
    ];
    const { cli, flags } = await scenario(root, { sandbox: 'local', script });
    const run = await cli('run', hostile, '--subagents', ...flags);
    assert.equal(run.status, 0, run.stderr);
    writeFiles(root, { '.env': `DB_PASSWORD='${password}'\n`, '.belay/config.json': '{"include":[".env"]}' });

    const file = join(tempFolder(), 'new/folder/trace.html');
    const [saved, refused, events, table] = await Promise.all([
      cli('trace', 'last', '--html', file),
      cli('trace', 'last', '--html', join(root, 'a.txt/such.html')),
      cli('trace', 'last', '--json'),
      cli('trace', 'last', '--timeline'),
    ]);
    assert.deepEqual([saved.status, saved.stdout, refused.status], [0, `${file}\n`, 2]);
    assert.match(refused.stderr, /could not write the trace/);
    assert.match(events.stdout, /"type":"reply".*Child saw.*"subagent":"a1"/);
    assert.match(table.stdout, /Subagent a1[^]* {6}read a\.txt[^]*^3 steps; model /m);
    const html = readFileSync(file, 'utf8');
    for (const part of [TEST_KEY.slice(0, 12), token, 'Zq81', 'kT4mX9v'])
      assert.deepEqual([part, events.stdout.includes(part), html.includes(part)], [part, true, false]);

    const noise: string[] = [];
    page.on('request', (request) => noise.push(request.url()));
    page.on('console', (message) => noise.push(message.text()));
    page.on('pageerror', (error) => noise.push(error.message));
    await page.goto(pathToFileURL(file).href);
    assert.equal(await page.getByRole('heading', { level: 1 }).textContent(), hostile);
    const details = page.getByRole('region', { name: 'Details' });
    await row(/^read a.txt/).click();
    await details.getByText(hostile).waitFor();
    for (const [name, marker] of [
      [/^Step 2: Child saw/, '[redacted:github-key-'],
      [/^Step 3/, '[redacted:DB_PASSWORD]'],
    ] as const) {
      await row(name).click();
      await button('Show Request').click();
      assert.ok(JSON.stringify(JSON.parse((await details.locator('pre').textContent())!).messages).includes(marker));
    }
    assert.deepEqual(noise, [pathToFileURL(file).href]);
    await assertAccessible();
    await page.emulateMedia({ colorScheme: 'dark' });
    await assertAccessible();

    // Its policy refuses even a script that did get in.
    await page.evaluate(
      `void document.body.append(Object.assign(document.createElement('script'), { text: 'window.ran = 1' }))`,
    );
    assert.deepEqual(await page.evaluate('[window.ran, document.images.length]'), [undefined, 0]);
  });
});
