import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { writeFiles } from '../support/folders';
import { testEngine } from '../support/engine';
import { storeLongSession } from '../support/long-log';
import { pick, say } from './actions';
import { sharedWindow } from './shared-window';

describe('a long session', () => {
  const window = sharedWindow();
  const inPanel = <Result>(script: string) =>
    window.editor.panel.locator('body').evaluate((_, text) => (0, eval)(text) as Result, script);
  const recordMessages = () =>
    inPanel(`window.sizes = []; onmessage = ({ data }) => sizes.push(JSON.stringify(data).length); null`);
  after(() => rmSync(join(window.env.BELAY_HOME, 'config.json'), { force: true }));

  it('reaches the page in pages, when its log has 50 MB', async () => {
    const { editor, env, root, model } = window;
    const settings = { model: 'compat/scripted', baseUrl: model.url, image: (await testEngine()).image };
    const id = storeLongSession(env.BELAY_HOME, root, settings, 10_000, 'That was the last module.');
    await recordMessages();
    await editor.runCommand('Belay: Open Session');
    await pick(editor, 'Read every module.');
    await editor.panel.getByText('That was the last module.').waitFor();
    await editor.panel.getByRole('button', { name: 'Show earlier steps' }).click();
    await waitFor('two pages', async () => (await editor.panel.locator('.tool').count()) === 133, 30);
    assert.ok(Math.max(...(await inPanel<number[]>('sizes'))) < 1e6);
    await editor.runCommand('Belay: New Session');
    await editor.panel.getByRole('log').waitFor({ state: 'detached' });
    rmSync(join(env.BELAY_HOME, 'sessions', id), { recursive: true });
  });

  it('gets deltas in batches, has its open question back after a reload, and is stopped by a command', async () => {
    const { editor, env, script } = window;
    writeFiles(env.BELAY_HOME, { 'config.json': JSON.stringify({ permissions: { ask: ['read(cart.js)'] } }) });
    script.push({ text: 'word '.repeat(2000), calls: [{ name: 'read', args: { path: 'src/cart.js' } }] });
    await recordMessages();
    await say(editor, 'Read the cart');
    const question = editor.panel.getByRole('alert', { name: 'Question' });
    await question.waitFor();
    assert.ok((await inPanel<number>('sizes.length')) < 200);

    await editor.runCommand('Developer: Reload Webviews');
    await waitFor('a new page', () => inPanel<boolean>('!window.sizes').catch(() => false), 30);
    await question.getByText('read "src/cart.js"').waitFor();
    await editor.runCommand('Belay: Stop');
    await editor.panel.getByText('Stopped', { exact: true }).waitFor();
    await question.waitFor({ state: 'detached' });
  });
});
