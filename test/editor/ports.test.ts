import assert from 'node:assert/strict';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { startEditor, type Editor } from '../support/editor';
import { gitProject } from '../support/folders';
import { call, endScenarios, say as reply, scenario } from '../support/scenario';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';
import { answer, lenses, openPanel, pick, say } from './actions';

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
      settings: {
        'belay.model': settings.model,
        'belay.baseUrl': model.url,
        'belay.image': settings.image,
        'files.autoSave': 'off',
      },
    });
    await openPanel(editor);
    await say(editor, 'Serve the page');
    const row = editor.panel.getByRole('region', { name: 'Ports' });
    await row.getByText('Port 8321').waitFor();

    for (const open of [() => row.getByRole('button').click(), () => editor!.runCommand('Belay: Open Preview')]) {
      const [tab] = await Promise.all([editor.page.context().waitForEvent('page'), open()]);
      await tab.getByRole('heading', { name: 'From the sandbox' }).waitFor();
      // The agent wrote this page, so it must have neither the editor's origin nor its login.
      assert.equal(new URL(tab.url()).hostname, 'localhost');
      assert.deepEqual(await tab.context().cookies(tab.url()), []);
      await tab.close();
    }
  });

  it('keeps a preview when the user starts another session, and says so', async () => {
    const { page, panel } = editor!;
    const [tab] = await Promise.all([page.context().waitForEvent('page'), editor!.runCommand('Belay: Open Preview')]);
    await tab.getByRole('heading').waitFor();
    const url = tab.url();
    await tab.close();
    const answers = () =>
      fetch(url).then(
        ({ ok }) => ok,
        () => false,
      );
    await editor!.runCommand('Belay: New Session');
    const toast = page.locator('.notification-toast', { hasText: 'is still serving your preview of port 8321' });
    await toast.waitFor();
    assert.equal(await answers(), true);
    await toast.getByRole('button', { name: 'Stop Preview' }).click();
    await waitFor('the preview to end', async () => !(await answers()), 60);
    await panel.getByLabel('Recent sessions').getByTitle('Serve the page').click();
    await panel.getByText('It is up.').waitFor();
  });

  it('serves the editor to nobody who lacks the password', async () => {
    const { origin } = new URL(editor!.page.url());
    const login = await fetch(`${origin}/login`, { method: 'POST', body: new URLSearchParams({ password: 'wrong' }) });
    assert.match(await login.text(), /Incorrect password/);
    assert.equal(new URL((await fetch(origin)).url).pathname, '/login');
  });

  // In the window and the session of the first test.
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

  it('plans, asks, carries out the edited plan, and shows the judge on the hunk until it is decided', async () => {
    const { panel, page } = editor!;
    const mode = panel.getByRole('combobox', { name: 'Mode' });
    await mode.selectOption('Plan');
    const questions = [{ question: 'Which colour?', choices: ['Red', '<b>Blue</b>'] }, { question: 'Which font?' }];
    model!.push(...questions.map((args) => call('ask_user', args)), reply('1. Add a style sheet'));
    await say(editor!, 'Plan the styling');
    const question = panel.getByRole('alert', { name: 'The agent asks' });
    await question.waitFor();
    await editor!.runCommand('Developer: Reload Webviews');
    await question.getByRole('button', { name: '<b>Blue</b>' }).hover();
    await editor!.screenshot('out/question.png');
    await question.getByRole('button', { name: 'Red' }).press('2');
    await question.getByText('Which font?').waitFor();
    await question.getByRole('textbox').fill('Serif');
    await question.getByRole('textbox').press('Enter');

    const plan = panel.getByRole('region', { name: 'Plan' });
    await plan.getByRole('button', { name: 'Edit' }).click();
    const lastSent = () => JSON.stringify(model!.requests.at(-1)!.body);
    assert.match(lastSent(), /Plan mode[^]*"content":"<b>Blue<\/b>"[^]*"content":"Serif"/);
    await page.locator('.view-line', { hasText: 'Add a style sheet' }).click();
    await page.keyboard.press('End');
    await page.keyboard.insertText(' named site.css');
    await page.locator('.tab.dirty').waitFor();
    await editor!.screenshot('out/plan.png');
    model!.push(call('todo', { items: [] }), call('write', { path: 'site.css', content: 'h1 {}\n' }), reply('Styled.'));
    await plan.getByRole('button', { name: 'Approve' }).click();
    await panel.getByText('Styled.').waitFor();
    await panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
    assert.match(lastSent(), /approved this plan[^]*Add a style sheet named site\.css/);
    assert.equal(await mode.inputValue(), 'act');

    model!.push(reply(JSON.stringify({ findings: [{ hunk: 1, severity: 'problem', text: 'No **colour** is set.' }] })));
    await editor!.runCommand('Belay: Judge Changes');
    const comment = page.locator('.review-comment:visible', { hasText: 'No **colour** is set.' });
    await comment.waitFor();
    // VS Code drops its request for lenses when the editor loses the focus.
    await lenses(editor!, 'Accept file').waitFor();
    await editor!.screenshot('out/judge.png');
    await editor!.runCommand('Comments: Focus on Comments View');
    const listed = page.locator('.comments-panel .monaco-list-row', { hasText: 'is set.' });
    await listed.waitFor();
    await lenses(editor!, 'Accept file').click();
    await listed.waitFor({ state: 'detached' });
  });
});
