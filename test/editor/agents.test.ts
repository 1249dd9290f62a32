import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { writeFiles } from '../support/folders';
import { png } from '../support/images';
import { EVERYTHING } from '../support/mcp';
import { call, say as reply } from '../support/scenario';
import { answer, pick, say } from './actions';
import { sharedWindow } from './shared-window';

describe('subagents, policy and MCP, in the editor', () => {
  const window = sharedWindow();
  const configure = (config: object) => writeFiles(window.env.BELAY_HOME, { 'config.json': JSON.stringify(config) });
  const shown = (text: string) => window.editor.page.locator('.view-line', { hasText: text }).first().waitFor();
  async function turn(task: string, last: string): Promise<void> {
    const { editor, script } = window;
    script.push(reply(last));
    await say(editor, task);
    await editor.panel.getByText(last).waitFor();
    await editor.panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
  }
  after(() => rmSync(join(window.env.BELAY_HOME, 'config.json'), { force: true }));

  it('keeps the first request within 8,000 bytes, and shows an image in its card', async () => {
    const { editor, script, model, root } = window;
    writeFiles(root, { 'shot.png': png(320, 120) });
    const first = model.nextRequest();
    script.push(call('read', { path: 'shot.png' }));
    await turn('Look', 'It is black.');
    const { raw } = await first;
    assert.match(raw, /"analyze"[^]*"ask_user"/);
    assert.ok(Buffer.byteLength(raw) <= 8000, `${Buffer.byteLength(raw)} bytes`);
    await editor.panel.locator('.tool canvas[width="320"]').waitFor();
  });

  it("nests a subagent, and takes the answer to its rule's question in place", async () => {
    const { editor, script, model } = window;
    configure({ subagents: true, permissions: { ask: ['read(cart.js)'] } });
    script.push(call('agent', { task: 'Find the subtotal', role: 'explorer' }), call('read', { path: 'src/cart.js' }));
    script.push(reply('It is in **cart.js**.'));
    const ended = turn('Delegate', 'The explorer found it.');
    const question = editor.panel.getByRole('alert', { name: 'Question' });
    await question.getByText('read "src/cart.js"').waitFor();
    await question.getByText('Allow this call of subagent a1?').waitFor();
    await question.getByRole('button', { name: 'Allow Once' }).click();
    await ended;
    assert.match(model.requests.at(-2)!.lastToolResult!, /item\.price/);
    await editor.panel.locator('.subagent summary', { hasText: 'done' }).click();
    await editor.panel.locator('.subagent strong', { hasText: 'cart.js' }).waitFor();
  });

  it('compacts, and answers in the chosen role', async () => {
    const { editor, script, model } = window;
    script.push(reply('The subtotal was found.'));
    await editor.runCommand('Belay: Compact Context…');
    await answer(editor, 'Compact Context', 'the cart');
    await editor.panel.getByText(/compacted/i).waitFor();
    assert.match(model.requests.at(-1)!.text, /the cart/);

    await editor.runCommand('Belay: Choose Role');
    await pick(editor, 'reviewer');
    const role = editor.panel.getByRole('button', { name: 'Role: reviewer' });
    await role.waitFor();
    await turn('Review', 'Nothing to review.');
    assert.match(model.requests.at(-1)!.text, /Your role is reviewer[^]*The subtotal was found/);
    await editor.screenshot('out/role.png');
    await role.click();
    await pick(editor, 'The usual agent');
    await role.waitFor({ state: 'detached' });
  });

  it("opens the instructions, the config and an MCP server's prompt", async () => {
    const { editor, root } = window;
    writeFiles(root, { 'AGENTS.md': 'Count in cents.\n' });
    await editor.runCommand('Belay: Show Instructions');
    await shown('AGENTS.md');

    configure({ mcpServers: { everything: { command: process.execPath, args: [EVERYTHING], host: true } } });
    await editor.runCommand('Belay: Open Your Config File');
    await shown('mcpServers');
    await editor.runCommand('Belay: MCP Servers');
    await pick(editor, 'on your machine');
    await pick(editor, 'Use a Prompt');
    await pick(editor, 'simple-prompt');
    await shown('simple prompt');
    await editor.page.getByRole('button', { name: 'Send to Belay' }).click();
    await editor.panel.getByText('Done.', { exact: true }).waitFor();
    await editor.page.locator('.tab.dirty').waitFor({ state: 'detached' });
    assert.match(window.model.requests.at(-1)!.text, /simple prompt/);
    await editor.panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
  });
});
