import assert from 'node:assert/strict';
import { startEditor, type Editor } from '../support/editor';
import { gitProject } from '../support/folders';
import { call, endScenarios, say as reply, scenario } from '../support/scenario';
import { openPanel, say } from './actions';

describe('a port in the sandbox, in the editor', () => {
  let editor: Editor | undefined;
  after(() => editor?.close());
  after(endScenarios);

  it('gets a row in the panel, whose button opens the page', async () => {
    const { root, env, model, settings } = await scenario(gitProject({ 'index.html': '<h1>From the sandbox</h1>' }));
    model.push(call('bash', { command: 'python3 -m http.server 8321', background: true }), reply('It is up.'));
    editor = await startEditor({
      folder: root,
      env,
      settings: { 'belay.model': settings.model, 'belay.baseUrl': settings.baseUrl, 'belay.image': settings.image },
    });
    await openPanel(editor);
    await say(editor, 'Serve the page');
    const row = editor.panel.getByRole('region', { name: 'Ports' });
    await row.getByText('Port 8321').waitFor();

    for (const open of [() => row.getByRole('button').click(), () => editor!.runCommand('Belay: Open Preview')]) {
      const [tab] = await Promise.all([editor.page.context().waitForEvent('page'), open()]);
      assert.equal(await tab.getByRole('heading').textContent(), 'From the sandbox');
      await tab.close();
    }
  });
});
