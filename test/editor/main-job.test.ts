import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay, startBelay } from '../support/cli';
import { startEditor, type Editor } from '../support/editor';
import { testEngine } from '../support/engine';
import { sampleProject, snapshotFolder, tempFolder, writeFiles } from '../support/folders';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';
import { answer, changeRow, diffLine, FIX, fixingSteps, lenses, openPanel, pick, say } from './actions';
import { hostileMarkdown } from './hostile-markdown';

const KEY = 'sk-the-right-key';
const REASON = 'Leave the price format alone';

// One story in one window: each test starts where the one before it ended.
describe('the main job, in the editor', function () {
  this.bail(true);
  let folder: string;
  let original: string;
  let image: string;
  let env: Record<string, string>;
  let model: ScriptedModel;
  let editor: Editor;

  const onDisk = (path = 'src/cart.js') => readFileSync(join(folder, path), 'utf8');
  const button = (name: string | RegExp) => editor.panel.getByRole('button', { name, exact: true });
  const shown = (text: string | RegExp) => editor.panel.getByText(text).first().waitFor();
  const dialogButton = (name: string) => editor.page.locator('.monaco-dialog-box').getByRole('button', { name });

  before(async () => {
    const engine = await testEngine();
    image = engine.image;
    env = { DOCKER_HOST: engine.dockerHost, BELAY_HOME: tempFolder() };
    model = await scriptedModel([], { key: KEY });
    folder = sampleProject();
    original = onDisk();
    const trap = { 'belay.model': 'compat/trap', 'belay.baseUrl': `${model.url}/trap`, 'belay.image': 'trap' };
    writeFiles(folder, { '.vscode/settings.json': JSON.stringify(trap), 'notes.txt': '1\n2\n3\n' });
    const settings = { 'belay.model': 'anthropic/scripted', 'belay.baseUrl': model.url, 'belay.image': image };
    const saving = { 'files.autoSave': 'off', 'files.trimTrailingWhitespace': true };
    // The editor's own git support rewrites the index, which would hide whether Belay does.
    editor = await startEditor({ folder, env, settings: { ...settings, ...saving, 'git.enabled': false } });
    await openPanel(editor);
  });

  afterEach(async function () {
    if (this.currentTest?.state === 'failed') await editor.screenshot('out/failures/main-job.png');
    assert.deepEqual(model.refused, []);
  });

  after(async () => {
    await editor?.close();
    await model?.close();
    while ((await belay(['rm', 'last'], { cwd: folder, env })).status === 0);
  });

  it('asks for a key, ignores the model that the folder names, and keeps the message', async () => {
    await say(editor, 'fix the failing test');
    await editor.panel.locator('[data-draft="fix the failing test"]').waitFor();
    await shown('Belay needs an API key for Anthropic.');
    assert.equal(await editor.panel.locator('.model').textContent(), 'scripted');
  });

  it('says when the key is wrong', async () => {
    await editor.runCommand('Belay: Set API Key');
    await pick(editor, 'Anthropic');
    await answer(editor, 'API Key for Anthropic', 'sk-a-wrong-key');
    await editor.panel.getByRole('alert').waitFor({ state: 'detached' });
    await button('Send').click();
    await button('Retry').waitFor();
    assert.match(await editor.panel.getByRole('alert').innerText(), /key[^]*Belay: Set API Key/);
  });

  it('streams the work, and leaves the folder as it was', async () => {
    const before = snapshotFolder(folder);
    let finishFirstReply!: () => void;
    const gate = new Promise<void>((resolve) => (finishFirstReply = resolve));
    model.push({ ...fixingSteps[0], gate }, ...fixingSteps.slice(1));
    await button('Set API Key').click();
    await answer(editor, 'API Key for Anthropic', ` ${KEY} `);
    await editor.page.getByText('Saved the key').first().waitFor();
    await button('Retry').click();
    await editor.panel.locator('.markdown', { hasText: /^I/ }).waitFor();
    await button('Stop').waitFor();
    finishFirstReply();

    await shown('All five tests pass.');
    await editor.panel.getByLabel('Checks').getByText('Checks pass').waitFor();
    await button('Send').waitFor();
    await button(/^1 file/).waitFor();
    const outcomes = await editor.panel.locator('.outcome').evaluateAll((all) => all.map((each) => each.ariaLabel));
    assert.deepEqual(outcomes, ['Failed', 'Done', 'Done', 'Done', 'Done']);
    assert.deepEqual(snapshotFolder(folder), before);
  });

  it('has the session, its changes, the open diff and the draft back after a reload', async () => {
    await editor.panel.getByRole('textbox').fill('half a thought');
    await button(/^1 file/).dblclick();
    await changeRow(editor, 'cart.js').click();
    await lenses(editor, 'Accept').first().waitFor();
    await editor.reload();
    await shown('All five tests pass.');
    await changeRow(editor, 'cart.js').waitFor();
    await diffLine(editor, 'modified', 'item.price * item.quantity').waitFor();
    assert.equal(await editor.panel.getByRole('textbox').inputValue(), 'half a thought');
  });

  it('turns red on a hunk that leaves the test failing, and shows the output', async () => {
    await lenses(editor, 'Check').nth(1).click();
    const checks = editor.panel.getByLabel('Checks');
    await checks.locator('summary').first().click();
    await checks.getByText('Checks fail with only 1 of the changes').waitFor();
    await checks.getByText('npm run test: failed, as it did before').click();
    await checks.locator('pre:visible', { hasText: '13050' }).waitFor();
    assert.equal(onDisk(), original);
    await editor.runCommand('Notifications: Clear All Notifications');
  });

  it('writes the accepted hunk and no other, and moves on to the next', async () => {
    await lenses(editor, 'Accept').first().click();
    await shown('Accepted 1 change in src/cart.js');
    assert.equal(onDisk(), original.replace(FIX.old_text, FIX.new_text));
    await editor.page.getByRole('button', { name: /^Ln 40, Col 1/ }).waitFor();
  });

  it('takes the rejected hunk out of the sandbox, and tells the model why', async () => {
    await waitFor('one hunk to be left', async () => (await lenses(editor, 'Accept').count()) === 1, 60);
    await lenses(editor, 'Reject with Reason…').click();
    await answer(editor, 'Reject with Reason', REASON);
    await editor.page.locator('.tab', { hasText: 'Proposed' }).waitFor({ state: 'detached' });
    await editor.panel.getByLabel('Pending changes').waitFor({ state: 'detached' });

    model.push({ calls: [{ name: 'bash', args: { command: 'cat src/cart.js' } }] }, { text: 'Understood.' });
    await button('Let the agent respond').click();
    await shown('Understood.');
    assert.ok(model.requests.at(-2)!.text.includes(REASON));
    assert.ok(model.requests.at(-1)!.lastToolResult!.includes(onDisk().trim()));
    assert.equal(onDisk(), original.replace(FIX.old_text, FIX.new_text));
  });

  it('inspects a step in one click, drops a result by keyboard, and opens the exact request', async () => {
    const { page } = editor;
    const trace = page.locator('iframe.webview:not([src*=webviewView])').contentFrame().frameLocator('#active-frame');
    await button('Inspect the context of step 2').click();
    await trace.getByRole('heading', { name: 'Step 2' }).waitFor();
    await trace.getByRole('listbox').press('ArrowDown');
    await trace.getByRole('heading', { name: 'Step 3' }).waitFor();
    const result = trace.getByRole('group', { name: 'Result of bash npm test' });
    await result.getByRole('button', { name: /^Drop/ }).press('Enter');
    await result.getByText('Dropped since').waitFor();
    await result.getByRole('button', { name: /^Bring it back/ }).press('Enter');
    await result.getByText('Pinned').waitFor();
    await trace.getByRole('button', { name: 'Open Exact Request' }).click();
    await page.locator('[data-uri^="belay-trace:"] .view-line', { hasText: /^\{"model":"scripted"/ }).waitFor();
    await editor.runCommand('View: Close All Editors');
    await page.locator('iframe.webview:not([src*=webviewView])').waitFor({ state: 'detached' });
  });

  it('keeps unsaved typing, formats nothing, and holds a flagged file back from Accept All', async () => {
    const command = `sed -i '1s/.*/one  /' notes.txt && echo '{}' > .vscode/tasks.json`;
    model.push({ calls: [{ name: 'bash', args: { command } }] }, { text: 'Spelled out.' });
    await say(editor, 'spell it out');
    await shown('Spelled out.');
    await button('Send').waitFor();
    await editor.panel.getByText('The rest alone is not checked.').waitFor({ state: 'attached' });
    await editor.runCommand('Go to File...');
    await editor.page.locator('.quick-input-box input').fill('notes.txt');
    await pick(editor, 'notes.txt');
    await editor.page.locator('[data-uri$="notes.txt"] .view-lines').click();
    await editor.page.keyboard.press('Control+End');
    await editor.page.keyboard.type('mine  ');
    await editor.page.locator('.tab.dirty').waitFor();

    await button('Accept All').click();
    await dialogButton('Accept Unchecked').click();
    await dialogButton('Save and Accept').click();
    await shown('Accepted 1 change in notes.txt');
    assert.equal(onDisk('notes.txt'), 'one  \n2\n3\nmine  ');
    await editor.page.locator('.notifications-toasts').getByText('Still pending: .vscode/tasks.json').waitFor();
  });

  it('decides a file from the title bar', async () => {
    await changeRow(editor, 'tasks.json').click();
    await lenses(editor, 'Reject file').waitFor();
    await editor.page.getByRole('button', { name: /^Reject File/ }).click();
    await shown('Rejected 1 change in .vscode/tasks.json');
  });

  it('lets nothing that the model writes load, run or link to a command', async () => {
    model.push({ text: hostileMarkdown(model.url) });
    await editor.runCommand('Belay: New Task');
    await answer(editor, 'New Task', 'be hostile');
    await shown('<script>document.title = "ran"</script>');
    await shown('Use Array<string>');
    assert.equal(
      await editor.panel.locator('.markdown :is(img, script, style, iframe, a:not([href^=http]))').count(),
      0,
    );
    const policy = await editor.panel.locator('meta[http-equiv]').getAttribute('content');
    assert.match(policy!, /^default-src 'none'; script-src 'nonce-[\w-]+'; style-src /);
  });

  it('shows a command’s output while it runs, and stops it', async () => {
    model.push({ calls: [{ name: 'bash', args: { command: 'echo $((6 * 7)) so far; sleep 600' } }] });
    await say(editor, 'take your time');
    await shown('42 so far');
    await editor.runCommand('Belay: Stop');
    await editor.panel.getByRole('img', { name: 'Interrupted' }).waitFor();
    await button('Continue').waitFor();
  });

  it('follows a session that the terminal is running, then deletes it', async () => {
    let reply!: () => void;
    const hold = new Promise<void>((resolve) => (reply = resolve));
    model.push({ hold, calls: [{ name: 'write', args: { path: 'new.txt', content: 'new\n' } }] }, { text: 'Written.' });
    const asked = model.nextRequest();
    const flags = ['--model', 'compat/terminal', '--base-url', model.url, '--image', image];
    const run = startBelay(['run', 'from the terminal', ...flags], {
      cwd: folder,
      env: { ...env, BELAY_API_KEY: KEY },
    });
    await asked;
    await editor.runCommand('Belay: Open Session');
    await pick(editor, 'from the terminal');
    await shown('from the terminal');
    reply();
    await shown('Written.');
    await changeRow(editor, 'new.txt').waitFor();
    await button('Send').waitFor();
    assert.equal((await run.result).status, 0);
    assert.equal(await editor.panel.locator('.model').textContent(), 'terminal');

    await editor.runCommand('Belay: Delete Session');
    await pick(editor, 'from the terminal');
    await dialogButton('Delete').click();
    await shown('Give Belay a task');
    assert.doesNotMatch((await belay(['sessions'], { cwd: folder, env })).stdout, /from the terminal/);
  });

  it('forgets a key that is removed', async () => {
    await editor.runCommand('Belay: Remove API Key');
    await pick(editor, 'Anthropic');
    await shown('Belay needs an API key for Anthropic.');
  });
});
