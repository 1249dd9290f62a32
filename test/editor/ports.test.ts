import assert from 'node:assert/strict';
import { startEditor, type Editor } from '../support/editor';
import { gitProject } from '../support/folders';
import { call, endScenarios, say as reply, scenario } from '../support/scenario';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';
import { answer, openPanel, pick, say } from './actions';

describe('ports, tasks and memory, in the editor', () => {
  let editor: Editor | undefined;
  let model: ScriptedModel | undefined;
  afterEach(async function () {
    if (this.currentTest?.state === 'failed') await editor?.screenshot('out/failures/ports.png');
  });
  after(() => editor?.close());
  after(() => model?.close());
  after(endScenarios);

  it('gives a port a row in the panel, whose button sends the browser to its preview', async () => {
    const { root, env, settings } = await scenario(gitProject({ 'index.html': '<h1>From the sandbox</h1>' }));
    // Unlike the scenario's, this model needs no key.
    model = await scriptedModel([]);
    model.push(call('bash', { command: 'python3 -m http.server 8321', background: true }), reply('It is up.'));
    editor = await startEditor({
      folder: root,
      env,
      settings: { 'belay.model': settings.model, 'belay.baseUrl': model.url, 'belay.image': settings.image },
    });
    await openPanel(editor);
    await say(editor, 'Serve the page');
    const row = editor.panel.getByRole('region', { name: 'Ports' });
    await row.getByText('Port 8321').waitFor();

    for (const open of [() => row.getByRole('button').click(), () => editor!.runCommand('Belay: Open Preview')]) {
      const [tab] = await Promise.all([editor.page.context().waitForEvent('page'), open()]);
      // The rig turns code-server's own port proxy off, so this checks where the tab was sent, and what is served there.
      await tab.waitForURL(/\/proxy\/\d+\/$/);
      const shown = await editor.panel.getByText(/is previewed at/).textContent();
      const [, hostPort] = /localhost:(\d+)/.exec(shown ?? '') ?? [];
      assert.equal(new URL(tab.url()).pathname, `/proxy/${hostPort}/`);
      assert.equal(await (await fetch(`http://localhost:${hostPort}/`)).text(), '<h1>From the sandbox</h1>');
      await tab.close();
    }
  });

  // In the window and the session of the test above.
  it('keeps the task list in view, and lets the user undo and edit memory', async () => {
    const { panel, page } = editor!;
    const items = [
      { text: 'Serve', status: 'done' },
      { text: 'Style the page', status: 'active' },
    ];
    const saves = ['A wrong guess', 'The port is 8321'].map((text) => call('memory', { action: 'save', text }));
    model!.push(call('todo', { items }), ...saves, reply('Done.'), reply('Styling must wait.'));
    await say(editor!, 'Go on');
    await panel.getByText('The agent left 1 task open').waitFor();
    const tasks = panel.getByRole('region', { name: 'Tasks' });
    await tasks.getByRole('button', { name: '1 of 2 done 1 left open' }).click();
    await tasks.getByText('Style the page').waitFor();

    const undo = panel.getByRole('button', { name: 'Undo this write to memory' });
    await undo.first().click();
    await panel.getByText('Undone. Deleted from memory').waitFor();
    assert.equal(await undo.count(), 1);

    await editor!.runCommand('Belay: Manage Memory');
    await pick(editor!, 'The port is 8321');
    await pick(editor!, 'Edit');
    await answer(editor!, 'Edit Memory', 'The port is 9000');
    await page.locator('.notification-list-item', { hasText: 'Changed in memory: The port is 9000' }).waitFor();
    await editor!.screenshot('out/tasks-and-memory.png');
  });
});
