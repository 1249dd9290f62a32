import assert from 'node:assert/strict';
import { existsSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { endsInTime, startEditor, type Editor } from '../support/editor';
import { testEngine } from '../support/engine';
import { git, gitProject, tempFolder, writeFiles } from '../support/folders';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';
import {
  answer,
  card,
  changeRow,
  diffLine,
  lenses,
  openFile,
  openPanel,
  pick,
  pressInRow,
  say,
  showChanges,
} from './actions';

const numbered = (count: number) => Array.from({ length: count }, (_, index) => `line ${index + 1}\n`).join('');
const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le');
const picture = (path: string) => readFileSync(join(__dirname, '../..', path));

// One session in one window: each test leaves nothing pending for the next.
describe('review, in the editor', function () {
  let folder: string;
  let env: Record<string, string>;
  let model: ScriptedModel;
  let editor: Editor;
  let turns = 0;

  const onDisk = (path: string, encoding: BufferEncoding = 'utf8') => readFileSync(join(folder, path), encoding);
  const until = (path: string, text: string) =>
    waitFor(`${path} to change`, async () => onDisk(path) === text, 30).catch(() => assert.equal(onDisk(path), text));
  const press = (key: string) => editor.page.keyboard.press(key);
  const row = (text: string | RegExp) => changeRow(editor, text);
  const tab = (text: string) => editor.page.locator('.tab.active', { hasText: text }).waitFor();
  const shot = (name: string) => editor.screenshot(`out/review/${name}.png`);
  const confirm = (name: string) => editor.page.locator('.monaco-dialog-box').getByRole('button', { name }).click();

  async function cursorAt(name: string, line: number) {
    await tab(name);
    await editor.page.locator('.statusbar').getByText(`Ln ${line},`).waitFor();
  }

  /** Keys reach the proposal only once its editor has the focus, which the tab and the status bar do not show. */
  async function typeAtEnd(line: string, text: string) {
    const cursorAfter = (typed: string) =>
      editor.page
        .locator('.statusbar')
        .getByText(new RegExp(`, Col ${typed.length + 1}\\b`))
        .waitFor();
    // The lenses push the line down when they appear, and a click at that moment misses it.
    await lenses(editor, 'Accept.*').first().waitFor();
    await diffLine(editor, 'modified', line).click();
    await editor.page.locator('.editor.modified .monaco-editor.focused').waitFor();
    await press('End');
    await cursorAfter(line);
    await editor.page.keyboard.insertText(text);
    await cursorAfter(line + text);
    await editor.page.locator('.tab.dirty').waitFor();
  }

  /** A second Undo soon after the first counts as a double click, and a tab that closes takes the picker's focus. */
  async function askToUndo() {
    const picker = editor.page.locator('.quick-input-title:visible', { hasText: 'Undo Accept or Rejection' });
    await waitFor('the list of decisions', async () => {
      if (!(await picker.isVisible())) await press('Alt+Shift+U');
      return endsInTime(() => picker.waitFor({ timeout: 5000 }));
    });
  }

  async function turn(name: string, args: Record<string, unknown>) {
    const done = `Finished turn ${++turns}.`;
    model.push({ calls: [{ name, args }] }, { text: done });
    await say(editor, 'go on');
    await editor.panel.getByText(done).waitFor();
    await editor.panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
  }
  const agentRuns = (command: string) => turn('bash', { command });

  async function openOwn(name: string) {
    await openFile(editor, name, name);
    await editor.page.locator(`.focused[data-uri^="vscode-remote"][data-uri$="${name}"]`).waitFor();
  }

  before(async () => {
    const { image, dockerHost } = await testEngine();
    env = { DOCKER_HOST: dockerHost, BELAY_HOME: tempFolder() };
    model = await scriptedModel([]);
    folder = gitProject({
      ...{ 'a.txt': numbered(12), 'b.txt': numbered(6), 'long.txt': numbered(300), 'old.txt': numbered(20) },
      ...{ 'notes.txt': '1\n2\n3\n', 'code.js': '// start\n', 'two.ini': numbered(5), 'clash.txt': numbered(3) },
      ...{ 'gone.txt': 'bye\n', 'run.sh': 'true\n', 'data.bin': Buffer.from([0, 1, 2]), '.gitignore': '*.log\n' },
      'latin.txt': Buffer.from('Le café est très bon, et la crème brûlée aussi.\nold\n', 'latin1'),
      '.editorconfig': '[latin.txt]\ncharset = latin1\n',
      'auto.bat': numbered(8),
      'list.json': '[\n1,\n2,\n3\n]\n',
      'wide.txt': utf16('wide ü\nold\n'),
      'gone.png': picture('media/icon.png'),
      'logo.png': picture('media/icon.png'),
      '.env': 'SECRET=1\n',
    });
    const settings = { 'belay.model': 'compat/scripted', 'belay.baseUrl': model.url, 'belay.image': image };
    const saving = {
      'editor.formatOnSave': true,
      'files.trimTrailingWhitespace': true,
      'files.autoSave': 'afterDelay',
      '[bat]': { 'files.autoSave': 'onFocusChange' },
    };
    // Long enough that typing is still unsaved when a test comes to decide, but at once for one kind of file.
    const delay = { 'files.autoSaveDelay': 600_000, '[ini]': { 'files.autoSaveDelay': 1 } };
    editor = await startEditor({ folder, env, settings: { ...settings, ...saving, ...delay, 'git.enabled': false } });
    await openPanel(editor);
    await showChanges(editor);
    await editor.page.getByText('Nothing to review.').waitFor();
    await shot('empty');
  });

  afterEach(async function () {
    if (this.currentTest?.state === 'failed') await editor.screenshot(`out/failures/review-${turns}.png`);
    assert.deepEqual(await editor.page.locator('.notification-list-item:has(.codicon-error)').allInnerTexts(), []);
    assert.deepEqual(model.refused, []);
  });

  after(async () => {
    await editor?.close();
    await model?.close();
    await belay(['rm', 'last'], { cwd: folder, env });
  });

  it('goes on by keyboard in the diff', async () => {
    await agentRuns(
      `sed -i -e '2s/.*/two\\nand a half/' -e '6s/.*/six\\nmore/' -e '10s/.*/ten/' a.txt; sed -i '3s/.*/three/' b.txt`,
    );
    await row('a.txt').click();
    await cursorAt('a.txt', 2);
    await lenses(editor, 'Step 1').first().waitFor();
    await editor.page.locator('.editor.modified .monaco-editor.focused').waitFor();
    await shot('diff');
    for (const [key, name, line] of [
      ['Alt+K', 'b.txt', 3],
      ['Alt+J', 'a.txt', 2],
      ['Alt+Y', 'a.txt', 7],
      ['Alt+N', 'a.txt', 11],
      ['Alt+Y', 'b.txt', 3],
    ] as const) {
      await press(key);
      await cursorAt(name, line);
    }
    await press('Alt+M');
    await answer(editor, 'Reject with Reason', 'Keep the digit');
    await editor.page.locator('.tab').waitFor({ state: 'detached' });
    const first = numbered(12).replace('line 2\n', 'two\nand a half\n');
    assert.deepEqual([onDisk('a.txt'), onDisk('b.txt')], [first.replace('line 10', 'ten'), numbered(6)]);

    await askToUndo();
    await answer(editor, 'Undo Accept or Rejection', '');
    await cursorAt('b.txt', 3);
    await press('Alt+M');
    await answer(editor, 'Reject with Reason', 'Keep the digit');
    await editor.page.locator('.tab').waitFor({ state: 'detached' });
    await askToUndo();
    await pick(editor, /a\.txt\s*accept/);
    await cursorAt('a.txt', 11);
    assert.equal(onDisk('a.txt'), first);
    await press('Alt+Shift+N');
    await row('a.txt').waitFor({ state: 'detached' });
  });

  it('takes quick presses for the hunks on the screen, and for no other', async () => {
    await agentRuns(`sed -i -E 's/^line (2|5|8|250)$/&\\nadded/' long.txt`);
    assert.ok(model.requests.at(-1)!.text.includes('Keep the digit'));
    await row('long.txt').click();
    await cursorAt('long.txt', 3);
    await lenses(editor, 'Accept').first().waitFor();
    // All in one task of the page, so that every press is made before anything new can be drawn.
    await editor.page.evaluate(`for (let count = 0; count < 6; count++) document.activeElement.dispatchEvent(
      new KeyboardEvent('keydown', { key: 'y', code: 'KeyY', keyCode: 89, altKey: true, bubbles: true }))`);
    await cursorAt('long.txt', 254);
    await press('Alt+N');
    await row('long.txt').waitFor({ state: 'detached' });
    assert.equal(onDisk('long.txt'), numbered(300).replace(/^line [258]$/gm, '$&\nadded'));
  });

  it('marks the user’s own editor, and keeps their unsaved typing through an accept and its undo', async () => {
    await agentRuns(`sed -i '2s/.*/two/' notes.txt`);
    await openOwn('notes.txt');
    await press('Control+End');
    await editor.page.keyboard.type('mine  ');
    await press('Control+Home');
    await editor.page.keyboard.type('a\nb\n');
    const top = async (selector: string) => (await editor.page.locator(selector).first().boundingBox())?.y;
    const isOnItsLine = async () =>
      (await top('.comment-range-glyph.comment-thread, .comment-range-glyph.comment-thread-unresolved')) ===
      (await top('.view-line:text-is("2"), .view-line:has(:text-is("2"))'));
    await waitFor('the card to follow its line', isOnItsLine, 30);
    await shot('marks');
    await card(editor, '+ two').getByRole('button', { name: 'Open Diff' }).click();
    await cursorAt('notes.txt (Proposed)', 2);
    await press('Alt+Y');
    await confirm('Save and Accept');
    await until('notes.txt', 'a\nb\n1\ntwo\n3\nmine  ');

    await editor.page.locator('.tab', { hasText: 'Proposed' }).waitFor({ state: 'detached' });
    await editor.page.locator('.view-line', { hasText: 'two' }).click();
    await press('Control+End');
    await editor.page.keyboard.type('too');
    await askToUndo();
    await answer(editor, 'Undo Accept or Rejection', 'notes');
    await confirm('Save and Undo');
    await until('notes.txt', 'a\nb\n1\n2\n3\nmine  too');
    await pressInRow(row('notes.txt'), 'Reject');
    await row('notes.txt').waitFor({ state: 'detached' });
  });

  it('accepts a hunk that an automatic save has just moved, and one hunk for a double click', async () => {
    await agentRuns(`sed -i -e '4a same' -e '6a same' auto.bat`);
    await openOwn('auto.bat');
    await card(editor, 'Change 1 of 2').getByRole('button', { name: 'Open Diff' }).click();
    await lenses(editor, 'Accept').nth(1).waitFor();
    await editor.page.locator('.tab', { hasText: 'Proposed' }).dblclick();
    await editor.page.locator('.tab', { hasText: 'auto.bat', hasNotText: 'Proposed' }).click();
    await editor.page.locator('[data-uri^="vscode-remote"][data-uri$="auto.bat"] .view-lines').click();
    await press('Control+Home');
    await editor.page.keyboard.type('a\nb\n');
    await editor.page.locator('.tab', { hasText: 'Proposed' }).click();
    await lenses(editor, 'Accept').first().dblclick();
    const accepted = `a\nb\n${numbered(8).replace('line 4\n', '$&same\n')}`;
    await until('auto.bat', accepted);
    await lenses(editor, 'Accept').nth(1).waitFor({ state: 'detached' });
    await pressInRow(row(/auto\.bat\s*\+1/), 'Reject');
    await row('auto.bat').waitFor({ state: 'detached' });
    assert.equal(onDisk('auto.bat'), accepted);
  });

  it('says that a hunk waits as a conflict when the typing that it saved is on the same lines', async () => {
    await agentRuns(`sed -i '1s/.*/theirs/' b.txt`);
    await openOwn('b.txt');
    await press('Control+Home');
    await editor.page.keyboard.type('mine ');
    await pressInRow(row('b.txt'), 'Accept');
    await confirm('Save and Accept');
    await editor.page.locator('.notification-list-item', { hasText: 'now waits as a conflict' }).waitFor();
    assert.match(onDisk('b.txt'), /^mine line 1\n/);
    await editor.runCommand('Notifications: Clear All Notifications');
    await pressInRow(row('b.txt'), 'Keep Mine');
    await row('b.txt').waitFor({ state: 'detached' });
  });

  it('writes exactly the accepted bytes, and tells the model when the user’s own save reformats them', async () => {
    await agentRuns(`echo "let s='a'  " >> code.js`);
    await openOwn('code.js');
    await card(editor, 'let s').getByRole('button', { name: 'Accept', exact: true }).click();
    await until('code.js', "// start\nlet s='a'  \n");
    await editor.page.locator('.view-line', { hasText: "s='a'" }).click();
    await press('Control+S');
    await waitFor('the save to tidy the line', async () => /^\/\/ start\nlet s ?= ?'a'\n$/.test(onDisk('code.js')), 30);
    await agentRuns('cat code.js');
    assert.ok(model.requests.at(-1)!.lastToolResult!.includes(onDisk('code.js').trim()));
    const notes = (await belay(['trace', 'last'], { cwd: folder, env })).stdout;
    assert.match(notes, /user[^\n]*changed[^]{0,200}code\.js/i);
  });

  it('changes nothing until a decision, even when the diff is closed or an edit fails', async () => {
    await agentRuns(`sed -i -e '1s/.*/first/' -e '5s/.*/last/' two.ini`);
    await turn('edit', { path: 'two.ini', old_text: 'absent', new_text: 'x' });
    await row('two.ini').click();
    await tab('two.ini');
    await editor.runCommand('View: Close All Editors');
    assert.equal(onDisk('two.ini'), numbered(5));
    await row('two.ini').click();
    await cursorAt('two.ini', 1);
    await diffLine(editor, 'modified', 'first').click();
    await press('Alt+Y');
    await cursorAt('two.ini', 5);
    await press('Alt+N');
    await row('two.ini').waitFor({ state: 'detached' });
    await agentRuns('cat two.ini');
    assert.equal(onDisk('two.ini'), numbered(5).replace('line 1', 'first'));
    assert.ok(model.requests.at(-1)!.lastToolResult!.includes(onDisk('two.ini').trim()));
    assert.match(model.requests.at(-1)!.text, /rejected[^]*\+last/);
  });

  it('spells out hidden text in the diff, the Changes view and the panel', async () => {
    await turn('write', { path: 'hid\u200bden.txt', content: 'is\u200bAdmin\u{e0041}\n' });
    await row('Its name holds a hidden character: hid\\u200bden.txt').waitFor();
    assert.doesNotMatch((await editor.panel.locator('body').textContent())!, /[\u200b\u{e0041}]/u);
    await row('hid\\u200bden.txt').click();
    await tab('hid\\u200bden.txt');
    const drawn = () =>
      editor.page
        .locator('.editor.modified .view-line span')
        .evaluateAll((spans) => spans.map((span) => getComputedStyle(span, '::before').content).join());
    await waitFor('both escapes', async () => /u200b.*u\{e0041\}/.test(await drawn()), 30);
    await shot('hidden');
    await lenses(editor, 'Reject file').click();
    await row('den.txt').waitFor({ state: 'detached' });
  });

  it('saves an edit of the proposal, unformatted, before it accepts the hunk', async () => {
    await agentRuns(`sed -i '2s/.*/theirs/' b.txt`);
    await row('b.txt').click();
    await cursorAt('b.txt', 2);
    await typeAtEnd('theirs', ' and mine ');
    await lenses(editor, 'Accept').click();
    await until('b.txt', `mine ${numbered(6).replace('line 2', 'theirs and mine ')}`);
  });

  it('asks before a save that runs formatters takes in changes to other lines', async () => {
    await agentRuns(`printf 'one\\nsame\\ntwo\\nsame\\n' > saved.txt`);
    await row('saved.txt').click();
    await cursorAt('saved.txt', 1);
    await typeAtEnd('one', ' typed');
    // The editor does not say who made a change, so this stands for any formatter's.
    await press('Control+H');
    await editor.page.locator('.find-widget.visible .find-part textarea').fill('same');
    await editor.page.locator('.find-widget.visible .replace-part textarea').fill('other');
    await press('Control+Alt+Enter');
    await diffLine(editor, 'modified', 'other').first().waitFor();
    await press('Escape');
    await editor.runCommand('File: Save All Files');
    await confirm('Save Only My Typing');
    await diffLine(editor, 'modified', 'same').first().waitFor();
    await editor.runCommand('View: Close All Editors');
    await editor.panel.getByRole('button', { name: 'Accept All' }).click();
    await row('saved.txt').waitFor({ state: 'detached' });
    assert.equal(onDisk('saved.txt'), 'one typed\nsame\ntwo\nsame\n');
  });

  it('asks before half of a change breaks a JSON file, and undoes a rejection from the panel', async () => {
    await agentRuns(`sed -i 's/1/[1/; s/3/3]/' list.json`);
    await row('list.json').click();
    await cursorAt('list.json', 2);
    await press('Alt+N');
    await confirm('Reject Whole File');
    await row('list.json').waitFor({ state: 'detached' });
    const rejection = editor.panel.locator('.remark', { hasText: 'Rejected 2 changes in list.json' });
    await rejection.getByRole('button', { name: 'Undo' }).click();
    await editor.panel.getByText('Undid the rejection in list.json').waitFor();
    await cursorAt('list.json', 2);
    await press('Alt+Y');
    await editor.page.locator('.monaco-dialog-box', { hasText: 'would not be valid JSON' }).waitFor();
    assert.equal(onDisk('list.json'), '[\n1,\n2,\n3\n]\n');
    await confirm('Accept Whole File');
    await until('list.json', '[\n[1,\n2,\n3]\n]\n');
  });

  it('opens each kind of change in a form that can be decided', async () => {
    const dot = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
    await agentRuns(
      [
        `mkdir .vscode; echo '{}' > .vscode/tasks.json; printf '\\0\\1\\2\\3' > data.bin; rm gone.txt gone.png`,
        `LC_ALL=C sed -i s/old/new/ latin.txt; ln -s a.txt link; echo ${dot} | base64 -d > logo.png`,
        `mv old.txt moved.txt; sed -i '1s/.*/moved/' moved.txt; chmod +x run.sh; printf 'x\\0\\n\\0' >> wide.txt`,
      ].join('; '),
    );
    await row('tasks.json').waitFor();
    await editor.runCommand('Belay: Review All Files Together');
    await editor.page.locator('.multiDiffEntry', { hasText: 'data.bin' }).waitFor();
    await shot('all');
    await editor.runCommand('View: Close All Editors');
    await row('tasks.json').click();
    for (const [name, text] of [
      ['tasks.json (New)', '{}'],
      ['data.bin', '4 bytes'],
      ['gone.png (Deleted)', ''],
      ['gone.txt (Deleted)', ''],
      ['latin.txt', 'crème'],
      ['link (New)', 'a.txt'],
      ['logo.png', ''],
      ['moved.txt (Renamed from old.txt)', 'moved'],
      ['run.sh', 'yes'],
      ['wide.txt', 'ü'],
    ]) {
      await tab(name);
      if (text) await diffLine(editor, 'modified', text).waitFor();
      if (name.includes('.png'))
        await waitFor('two pictures', async () => (await picturesShown(name.slice(0, 4))) === 2, 30);
      else await lenses(editor, 'Accept.*').first().waitFor();
      await shot(name.split(' ')[0]);
      await press('Alt+Shift+Y');
    }
    await row('wide.txt').waitFor({ state: 'detached' });
    await waitFor('the last accept', async () => onDisk('wide.txt', 'utf16le') === '\uFEFFwide ü\nold\nx\n', 30);
    assert.match(onDisk('latin.txt', 'latin1'), /brûlée aussi.\nnew\n$/);
    assert.deepEqual([onDisk('logo.png', 'base64'), onDisk('data.bin', 'hex')], [dot, '00010203']);
    assert.deepEqual([existsSync(join(folder, 'gone.txt')), existsSync(join(folder, 'old.txt'))], [false, false]);
    assert.equal(onDisk('moved.txt'), numbered(20).replace('line 1', 'moved'));
    assert.equal(readlinkSync(join(folder, 'link')), 'a.txt');
    assert.ok(statSync(join(folder, 'run.sh')).mode & 0o100);
  });

  async function picturesShown(name: string) {
    const counts = editor.page
      .frames()
      .map((frame) =>
        frame
          .evaluate(`[...document.images].filter((each) => each.naturalWidth && each.src.includes('${name}')).length`)
          .catch(() => 0),
      );
    return (await Promise.all(counts)).filter(Boolean).length;
  }

  it('shows a conflict beside the user’s lines, and follows the folder to another branch', async () => {
    await agentRuns(`sed -i '2s/.*/theirs/' clash.txt`);
    writeFiles(folder, { 'clash.txt': numbered(3).replace('line 2', 'mine') });
    await turn('write', { path: 'build.log', content: 'noise\n' });
    await row('Left in the sandbox').waitFor();
    await row(/clash.txt.*line 2/).click();
    // VS Code drops its request for lenses when an editor loses the focus, and asks again when it gets it back.
    await diffLine(editor, 'modified', 'theirs').click();
    await diffLine(editor, 'original', 'mine').waitFor();
    await shot('conflict');
    await lenses(editor, 'Use Agent’s').waitFor();
    await agentRuns(`sed -i '2s/.*/theirs/' clash.txt`);
    await pressInRow(row(/clash.txt.*line 2/), 'Keep Mine');
    await row('Conflicts').waitFor({ state: 'detached' });

    writeFiles(folder, { 'clash.txt': numbered(3).replace('line 2', 'other') });
    git(folder, 'checkout', '-b', 'other');
    await row('Paused: conflicts on other').waitFor();
    await editor.page.locator('.notifications-toasts').getByRole('button', { name: 'Move Session' }).waitFor();
    await shot('branch');
    await row('Move Session to This Branch').click();
    await row('Paused').waitFor({ state: 'detached' });
    await row(/clash.txt.*line 2/).click();
    await diffLine(editor, 'modified', 'theirs').click();
    await diffLine(editor, 'original', 'other').waitFor();
    await press('Alt+Y');
    await until('clash.txt', numbered(3).replace('line 2', 'theirs'));
  });
});
