import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { chromium, type Browser } from 'playwright-core';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { gitProject } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { answerConsents, bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

/** Vite and what it needs, from Belay's own node_modules, since no test contacts a registry. */
function viteArchive(): Buffer {
  const packages = ['vite5', 'rollup', '@rollup', 'postcss', 'nanoid', 'picocolors', 'source-map-js'];
  const cwd = join(__dirname, '../../node_modules');
  return execFileSync('tar', ['-c', ...packages], { cwd, maxBuffer: Infinity });
}

describe('previewing a port', () => {
  let browser: Browser | undefined;
  afterEach(endScenarios);
  afterEach(closeServers);
  after(() => browser?.close());

  it('shows a Vite page change in the browser as the agent edits it, without a reload', async () => {
    const root = gitProject({
      '.gitignore': 'node_modules\n.vite\n',
      'vite.tar': viteArchive(),
      'index.html': '<h1></h1><script type="module" src="/main.js"></script>\n',
      'main.js': "document.querySelector('h1').textContent = 'Before';\nimport.meta.hot.accept();\n",
    });
    const { create, act, read } = await scenario(root, { canAsk: true });
    const session = await create();
    const asked = answerConsents(session, 'once');
    await act(
      session,
      bash('mkdir node_modules && tar -xf vite.tar -C node_modules'),
      call('bash', { command: 'node node_modules/vite5/bin/vite.js', background: true }),
    );
    await waitFor("Vite's port", () => session.ports.length > 0, 60);
    assert.deepEqual(session.ports, [5173]);
    const { url } = await session.execute({ type: 'preview', port: 5173 });

    const [executablePath] = await requirePrograms('chromium');
    browser = await chromium.launch({ executablePath });
    const page = await browser.newPage();
    const connected = page.waitForEvent('console', (message) => message.text() === '[vite] connected.');
    await Promise.all([connected, page.goto(url)]);
    await page.getByText('Before').waitFor();
    await page.evaluate('window.untouched = true');

    await act(session, call('edit', { path: 'main.js', old_text: 'Before', new_text: 'After' }));
    await page.getByText('After').waitFor();
    assert.equal(await page.evaluate('window.untouched'), true);
    assert.deepEqual(asked, []);
    assert.deepEqual(
      (await session.review()).files.map(({ path }) => path),
      ['main.js'],
    );
    assert.match(read('main.js'), /Before/);
  });

  it('takes another number when the user has that one, and the same once it is free', async () => {
    const { port } = await listening(createServer(), '127.0.0.1');
    const { create, act, model, cli, flags } = await scenario(gitProject({ 'index.html': 'inside' }));
    const session = await create();
    const { url } = await session.execute({ type: 'preview', port });
    assert.notEqual(new URL(url).port, String(port));
    await assert.rejects(fetch(url));

    await act(
      session,
      call('bash', { command: `echo $$ >/tmp/server.pid; exec python3 -m http.server ${port}`, background: true }),
    );
    await waitFor('the port to open', () => session.ports.includes(port), 60);
    assert.equal(await (await fetch(url)).text(), 'inside');
    assert.deepEqual(await session.execute({ type: 'preview', port }), { url });
    assert.equal(eventsOf(session.events, 'preview_opened').length, 1);
    await act(session, bash('kill $(cat /tmp/server.pid)'));
    await waitFor('the port to close', () => session.ports.length === 0, 60);

    closeServers();
    model.push(say('Hello.'));
    const run = await cli('run', 'go', ...flags, '--preview', String(port));
    assert.deepEqual([run.status, run.stderr.includes(`is at http://localhost:${port}/`)], [0, true]);
    assert.match((await cli('resume', 'last', '--preview', '70000')).stderr, /--preview cannot be "70000"/);
  });
});
