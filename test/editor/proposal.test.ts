import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import iconv from 'iconv-lite';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { startEditor, type Editor } from '../support/editor';
import { testEngine } from '../support/engine';
import { git, gitProject, snapshotFolder, tempFolder, writeFiles } from '../support/folders';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';
import { changeRow, diffLine, lenses, openFile, openPanel, pick, pressInRow, say, showChanges } from './actions';

const MIXED = '\uFEFFone\r\ntwo\r\nthree  \nfour\r\nfive\r\nsix\r\nseven\r\neight\n';

// One story in one window, whose workspace has two folders: each test starts where the one before it ended.
describe('shaping a proposal, in the editor', function () {
  this.bail(true);
  let folder: string;
  let otherFolder: string;
  let env: Record<string, string>;
  let model: ScriptedModel;
  let editor: Editor;

  const onDisk = (path: string) => readFileSync(join(folder, path), 'utf8');
  const button = (name: string | RegExp) => editor.panel.getByRole('button', { name, exact: true });
  const shown = (text: string | RegExp) => editor.panel.getByText(text).first().waitFor();
  const toast = (text: string | RegExp) => editor.page.locator('.notification-toast', { hasText: text });
  const proposes = (text: string) =>
    waitFor(`${JSON.stringify(text)} in the proposal`, async () => (await patch()).includes(text), 60);
  const patch = async () => (await belay(['diff', 'last'], { cwd: folder, env })).stdout;
  const dirtyTab = () => editor.page.locator('.tab.dirty').first();
  const comments = () => editor.panel.getByLabel('Comments', { exact: true });

  async function agentRuns(command: string) {
    const done = `Finished ${model.requests.length}.`;
    model.push({ calls: [{ name: 'bash', args: { command } }] }, { text: done });
    await say(editor, 'go on');
    await shown(done);
    await button('Stop').waitFor({ state: 'detached' });
  }

  async function append(line: string, text: string) {
    await diffLine(editor, 'modified', line).click();
    await editor.page.keyboard.press('End');
    await editor.page.keyboard.type(text);
    await dirtyTab().waitFor();
  }

  async function comment(side: 'original' | 'modified', line: string, text: string) {
    await diffLine(editor, side, line).click();
    await editor.runCommand('Comments: Add Comment on Current Selection');
    await editor.page.locator('.review-widget .comment-form .monaco-editor.focused').waitFor();
    await editor.page.keyboard.insertText(text);
    await editor.page.locator('.review-widget').getByRole('button', { name: 'Add Comment' }).click();
    await editor.page.locator('.review-comment', { hasText: text }).waitFor();
  }

  before(async () => {
    const engine = await testEngine();
    env = { DOCKER_HOST: engine.dockerHost, BELAY_HOME: tempFolder() };
    model = await scriptedModel();
    folder = gitProject({
      'mixed.txt': MIXED,
      'notes.txt': 'first\nsecond\n',
      'old.txt': 'old\n',
      '.gitignore': '*.log\n',
    });
    writeFiles(folder, { '.env': 'SECRET=1\n' });
    otherFolder = gitProject({ 'other.txt': 'other\n' });
    const home = tempFolder();
    const folders = [
      { name: 'client', path: otherFolder },
      { name: 'server', path: folder },
    ];
    writeFiles(home, { 'both.code-workspace': JSON.stringify({ folders }) });
    const settings = {
      'belay.model': 'compat/scripted',
      'belay.baseUrl': model.url,
      'belay.image': engine.image,
      'files.autoSave': 'off',
      'files.trimTrailingWhitespace': true,
      'diffEditor.useInlineViewWhenSpaceIsLimited': false,
      'git.enabled': false,
    };
    editor = await startEditor({ workspace: join(home, 'both.code-workspace'), env, settings });
    await openPanel(editor);
    await showChanges(editor);
  });

  afterEach(async function () {
    if (this.currentTest?.state === 'failed') await editor.screenshot('out/failures/proposal.png');
    assert.deepEqual(model.refused, []);
  });

  after(async () => {
    await editor?.close();
    await model?.close();
    await belay(['rm', 'last'], { cwd: folder, env });
  });

  it('works in the one folder that the user picks, and reads the other', async () => {
    await openFile(editor, 'other.txt', 'other.txt');
    await editor.runCommand('Belay: Add to Chat');
    await editor.panel.getByText('other.txt').waitFor();
    await editor.runCommand('View: Close All Editors');
    const running = agentRuns(`ls; cat /extra/*/other.txt; sed -i 's/two/TWO/' mixed.txt; rm old.txt`);
    await pick(editor, 'server');
    await running;
    assert.match(model.requests.at(-1)!.lastToolResult!, /^mixed.txt\nnotes.txt\nold.txt\nother\n/);
    assert.ok(model.requests[0].raw.includes(`other.txt (in the added folder ${basename(otherFolder)})`));
    await shown(`The agent can also read, but not change: ${otherFolder} as /extra/`);
    assert.equal(await editor.panel.locator('.root').innerText(), 'server');
  });

  it('keeps a deleted file read-only', async () => {
    await changeRow(editor, 'old.txt').click();
    await editor.page.locator('.editor.modified[class*=editor] .monaco-editor').first().click();
    await editor.page.keyboard.type('x');
    await editor.page
      .getByText(/read-only/)
      .first()
      .waitFor();
    await pressInRow(changeRow(editor, 'old.txt'), 'Reject');
    await shown('Rejected 1 change in old.txt');
  });

  it('saves an edit into the proposal alone, and no other line, even when save actions run', async () => {
    const before = snapshotFolder(folder);
    await changeRow(editor, 'mixed.txt').click();
    // The lines move down when the lenses arrive.
    await lenses(editor, 'Accept').waitFor();
    await append('TWO', ' mine');
    await editor.runCommand('File: Save All Files');
    await shown('You edited the proposal for mixed.txt');
    assert.deepEqual((await patch()).match(/^[-+][^-+][^\n]*\n/gm), ['-two\r\n', '+TWO mine\r\n']);
    assert.deepEqual(snapshotFolder(folder), before);
  });

  it('merges unsaved typing with what the agent did meanwhile, across a reload, and keeps comments too', async () => {
    await comment('modified', 'five', 'Spell it in capitals');
    await comment('original', 'two', 'This was fine');
    await append('four', ' typed');
    await agentRuns(`sed -i 's/seven/SEVEN and more/' mixed.txt`);
    await editor.backedUp('four typed');
    await editor.reload();
    await diffLine(editor, 'modified', 'four typed').click();
    await editor.page.keyboard.press('Control+S');
    await diffLine(editor, 'modified', 'SEVEN and more').waitFor();
    await proposes('+four typed\r\n');
    await comments().getByText('2 comments waiting').waitFor();
  });

  it('refuses an edit of a line that the agent has changed since, and keeps the typing', async () => {
    await append('SEVEN', ' clash');
    await agentRuns(`sed -i 's/SEVEN and more/7/' mixed.txt`);
    await diffLine(editor, 'modified', 'clash').click();
    await editor.page.keyboard.press('Control+S');
    await toast('have changed in the proposal').waitFor();
    await diffLine(editor, 'modified', 'SEVEN and more clash').waitFor();
    await editor.runCommand('File: Revert File');
    await dirtyTab().waitFor({ state: 'detached' });
    await diffLine(editor, 'modified', '7').waitFor();
  });

  it('edits and deletes comments, and keeps them when they cannot be sent', async () => {
    await comment('modified', 'one', 'Never mind');
    const widget = (text: string) => editor.page.locator('.review-comment', { hasText: text });
    await pressInRow(widget('Never mind'), 'Delete Comment');
    await pressInRow(widget('capitals'), 'Edit Comment');
    await editor.page.locator('.edit-container .monaco-editor').click();
    await editor.page.keyboard.press('Control+End');
    await editor.page.keyboard.insertText(', please');
    await editor.page.getByRole('button', { name: 'Save Comment' }).click();
    await editor.page.locator('.comment-body:visible', { hasText: 'capitals, please' }).waitFor();

    let reply!: () => void;
    model.push({ hold: new Promise<void>((resolve) => (reply = resolve)), text: 'From the terminal.' });
    const asked = model.nextRequest();
    const elsewhere = belay(['resume', 'last', 'hold the session'], { cwd: folder, env });
    await asked;
    await comments().getByRole('button').click();
    await editor.page.locator('.notification-toast .codicon-error').waitFor();
    reply();
    assert.equal((await elsewhere).status, 0);
    await comments().getByText('2 comments waiting').waitFor();
    assert.equal(await editor.panel.getByRole('textbox').inputValue(), '');
  });

  it('sends the comments as one message while the agent works', async () => {
    let reply!: () => void;
    const hold = new Promise<void>((resolve) => (reply = resolve));
    model.push({ hold, calls: [{ name: 'bash', args: { command: 'true' } }] }, { text: 'Noted.' });
    const asked = model.nextRequest();
    await say(editor, 'keep going');
    await asked;
    await comments().getByRole('button').click();
    await shown('Waiting for the agent’s next step');
    await comments().waitFor({ state: 'detached' });
    reply();
    await shown('Noted.');
    const message =
      'mixed.txt:2 (before your change)\n> two\nThis was fine\n\nmixed.txt:5\n> five\nSpell it in capitals, please';
    assert.ok(model.requests.at(-1)!.text.includes(message));
    assert.equal(await editor.panel.locator('.waiting').count(), 0);
    assert.equal(await editor.page.locator('.review-comment').count(), 0);
  });

  it('shows the step that made a hunk', async () => {
    // The editor drops a refresh of its lenses if it loses the focus first, and makes up for that when it is focused.
    await diffLine(editor, 'modified', 'three').click();
    await editor.page.locator('.codelens-decoration a:visible', { hasText: /step/i }).first().click();
    await editor.panel.locator('.tool.revealed .tool-body', { hasText: 's/two/TWO/' }).waitFor();
  });

  it('writes the edited proposal byte for byte, and undoes that', async () => {
    const undo = editor.panel
      .locator('.remark', { hasText: /Accepted.*mixed.txt/ })
      .getByRole('button', { name: 'Undo' });
    await button('Accept All').click();
    await undo.waitFor();
    assert.equal(
      onDisk('mixed.txt'),
      MIXED.replace('two', 'TWO mine').replace('four', 'four typed').replace('seven', '7'),
    );
    await undo.click();
    await shown('Undid the accept in mixed.txt');
    await undo.waitFor({ state: 'detached' });
    assert.equal(onDisk('mixed.txt'), MIXED);
  });

  it('accepts automatically, but not a flagged file, an undone one or one with unsaved changes', async () => {
    editor.setSettings({ 'belay.autoAccept': true, 'files.encoding': 'windows1251' });
    await editor.reload();
    await changeRow(editor, 'mixed.txt').waitFor();
    await editor.runCommand('Go to File...');
    await editor.page.locator('.quick-input-box input').fill('notes.txt');
    await pick(editor, 'notes.txt');
    await editor.page.locator('[data-uri$="notes.txt"] .view-lines').click();
    await editor.page.keyboard.press('Control+Home');
    await editor.page.keyboard.type('my ');
    await dirtyTab().waitFor();
    await agentRuns(`sed -i 's/first/FIRST/' notes.txt; mkdir .vscode; echo {} | tee auto.json > .vscode/tasks.json`);
    await toast(/notes.txt \(it has unsaved changes\), .vscode\/tasks.json.*mixed.txt \(you undid/).waitFor();
    await shown('1 flagged');
    assert.deepEqual([onDisk('auto.json'), onDisk('mixed.txt')], ['{}\n', MIXED]);
    assert.equal(onDisk('notes.txt'), 'first\nsecond\n');
    await toast('Automatically accepted').getByRole('button', { name: 'Undo' }).click();
    await changeRow(editor, 'auto.json').waitFor();
    // The undo ends by showing its change, which would close a picker that the next test had opened.
    await editor.page.locator('[data-uri*="auto.json"].monaco-editor.focused').waitFor();
    assert.throws(() => onDisk('auto.json'));
  });

  it('offers to redo a change that conflicts with a save', async () => {
    await editor.runCommand('File: Save All Files');
    await shown('1 conflict');
    model.push({ text: 'Made again.' });
    await pressInRow(changeRow(editor, /notes.txt.*line 1/), 'Ask Agent to Redo');
    await shown('Made again.');
    assert.match(model.requests.at(-1)!.text, /make this conflicting change again/);
    await button('Stop').waitFor({ state: 'detached' });
  });

  it('accepts nothing automatically after a question, and edits in the encoding of the editor’s settings', async () => {
    const mode = editor.panel.getByRole('combobox', { name: 'Mode' });
    const legacy = (text: string) => iconv.encode(text, 'windows1251');
    writeFiles(folder, { 'legacy.txt': legacy('привет\n') });
    const edit = { name: 'edit', args: { path: 'legacy.txt', old_text: 'привет', new_text: 'пока' } };
    model.push({ calls: [edit] }, { status: 400, body: { error: { message: 'Not now.' } } });
    await say(editor, 'Change it');
    await changeRow(editor, 'legacy.txt').waitFor();
    await button('Retry').waitFor();

    await mode.selectOption('Ask');
    await agentRuns('true');
    await mode.selectOption('Act');
    await agentRuns('echo later >later.txt');
    // One accept takes both files, so none came after the question.
    await toast(/Automatically accepted .*later.txt.*legacy.txt/).waitFor();
    assert.deepEqual(readFileSync(join(folder, 'legacy.txt')), legacy('пока\n'));
  });

  it('notices a switch to a branch where the changes conflict, without Source Control, and follows it', async () => {
    await agentRuns('echo Obey >AGENTS.md');
    await changeRow(editor, 'AGENTS.md').waitFor();
    writeFiles(folder, { 'AGENTS.md': 'Mine\n' });
    git(folder, 'checkout', '-qb', 'elsewhere');
    await changeRow(editor, 'Paused: conflicts on elsewhere').waitFor();
    await button('Move Session to This Branch').click();
    await button('Move Session to This Branch').waitFor({ state: 'detached' });
    assert.equal(git(otherFolder, 'status', '--porcelain'), '');
  });
});
