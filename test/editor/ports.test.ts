import assert from 'node:assert/strict';
import { startEditor, type Editor } from '../support/editor';
import { gitProject } from '../support/folders';
import { call, endScenarios, say as reply, scenario } from '../support/scenario';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';
import { openPanel, say } from './actions';

describe('a port in the sandbox, in the editor', () => {
  let editor: Editor | undefined;
  let model: ScriptedModel | undefined;
  afterEach(async function () {
    if (this.currentTest?.state === 'failed') await editor?.screenshot('out/failures/ports.png');
  });
  after(() => editor?.close());
  after(() => model?.close());
  after(endScenarios);

  it('gets a row in the panel, whose button sends the browser to its preview', async () => {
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
});
