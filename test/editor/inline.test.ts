import assert from 'node:assert/strict';
import { readFileSync, watch } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { writeFiles } from '../support/folders';
import { answer, card, changeRow, diffLine, lenses, openFile, pick, pressInRow, say, showChanges } from './actions';
import { sharedWindow } from './shared-window';

const numbered = (count: number) => Array.from({ length: count }, (_, index) => `line ${index + 1}\n`).join('');

// One session: each test leaves nothing pending for the next.
describe("review in the user's own editor", function () {
  const window = sharedWindow();
  let turns = 0;
  const page = () => window.editor.page;
  const press = (key: string) => page().keyboard.press(key);
  const onDisk = (path: string) => readFileSync(join(window.root, path), 'utf8');
  const until = (path: string, text: string) =>
    waitFor(`${path} to change`, async () => onDisk(path) === text, 30).catch(() => assert.equal(onDisk(path), text));
  const patch = async () => (await belay(['diff', 'last'], { cwd: window.root, env: window.env })).stdout;
  const changedLines = async () => (await patch()).match(/^[-+](?![-+]{2} ).*/gm) ?? [];
  const shot = (name: string) => window.editor.screenshot(`out/review/${name}.png`);
  const pressOn = (text: string, name: string, how: 'click' | 'dblclick' = 'click') =>
    card(window.editor, text).getByRole('button', { name, exact: true })[how]();
  const nothingWaits = () => window.editor.panel.getByLabel('Pending changes').waitFor({ state: 'detached' });

  async function cursorAt(tab: string, line: number) {
    await page().locator('.tab.active .label-name').getByText(tab, { exact: true }).waitFor();
    await page().locator('.statusbar').getByText(`Ln ${line},`).waitFor();
  }

  async function agentRuns(command: string, files: Record<string, string> = {}) {
    writeFiles(window.root, files);
    const done = `Finished turn ${++turns}.`;
    window.script.push({ calls: [{ name: 'bash', args: { command } }] }, { text: done });
    await say(window.editor, 'go on');
    await window.editor.panel.getByText(done).waitFor();
    await window.editor.panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
    await window.editor.panel.getByLabel('Pending changes').waitFor();
  }

  async function rejectRest() {
    await belay(['reject', 'last'], { cwd: window.root, env: window.env });
    await nothingWaits();
  }

  afterEach(async () => {
    assert.deepEqual(await page().locator('.notification-list-item:has(.codicon-error)').allInnerTexts(), []);
    await window.editor.runCommand('View: Close All Editors');
  });

  it('shows each change in place, and decides and steps on by key, while the buffer has only accepted text', async () => {
    await agentRuns(`sed -i -e '2s/.*/two\\nand a half/' -e '6d' -e '10a ten' a.txt; sed -i '3s/.*/three/' b.txt`, {
      'a.txt': numbered(12),
      'b.txt': numbered(4),
    });
    await press('Alt+Shift+J');
    await cursorAt('a.txt', 2);
    assert.match(await card(window.editor, 'Change 1 of 3').innerText(), /-\sline\s2\s+\+\stwo\s+\+\sand\sa\shalf/);
    assert.equal(await page().locator('.view-line', { hasText: 'half' }).count(), 0);
    assert.equal(await page().locator('.tab.dirty, .part.panel:visible').count(), 0);
    await shot('inline');
    for (const [key, name, line] of [
      ['Alt+K', 'b.txt', 3],
      ['Alt+J', 'a.txt', 2],
      ['Alt+Y', 'a.txt', 7],
      ['Alt+N', 'a.txt', 12],
      ['Alt+Y', 'b.txt', 3],
    ] as const) {
      await press(key);
      await cursorAt(name, line);
    }
    await press('Alt+N');
    await nothingWaits();
    await page().locator('.review-widget').waitFor({ state: 'detached' });
    const accepted = numbered(12).replace('line 2\n', 'two\nand a half\n').replace('line 10\n', '$&ten\n');
    assert.deepEqual([onDisk('a.txt'), onDisk('b.txt')], [accepted, numbered(4)]);
  });

  it('takes a double click as one, follows typing, and keeps a comment across a reload', async () => {
    await agentRuns(`sed -i -e '1s/.*/first/' -e '3s/.*/third/' -e '5s/.*/fifth/' c.txt`, { 'c.txt': numbered(6) });
    await openFile(window.editor, 'c.txt', 'c.txt');
    await pressOn('+ first', 'Accept', 'dblclick');
    await cursorAt('c.txt', 3);
    await card(window.editor, 'Change 2 of 2').waitFor();
    assert.equal(onDisk('c.txt'), numbered(6).replace('line 1', 'first'));

    await press('Alt+Shift+M');
    await answer(window.editor, 'Comment for the Agent', 'Use a digit');
    await card(window.editor, '+ third').getByText('Use a digit').waitFor();
    await window.editor.reload();
    await card(window.editor, '+ third').getByText('Use a digit').waitFor();
    await shot('inline-comment');
    const asked = window.model.nextRequest();
    await pressOn('+ third', 'Send Comments');
    assert.match((await asked).text, /c\.txt:3\n> third\nUse a digit/);
    await window.editor.panel.getByText('Done.').waitFor();

    await page().locator('.view-line', { hasText: 'first' }).click();
    await press('Control+Home');
    await page().keyboard.type('mine\n');
    await pressOn('+ fifth', 'Accept');
    await page().locator('.monaco-dialog-box').getByRole('button', { name: 'Save and Accept' }).click();
    await until('c.txt', `mine\n${numbered(6).replace('line 1', 'first').replace('line 5', 'fifth')}`);

    await card(window.editor, 'fifth').waitFor({ state: 'detached' });
    await cursorAt('c.txt', 4);
    await press('Alt+M');
    await answer(window.editor, 'Reject with Reason', 'Not this one');
    await window.editor.panel
      .getByText(/Not this one/)
      .first()
      .waitFor();
    await nothingWaits();
  });

  it('leaves the keys with a user who is typing when a card appears', async () => {
    writeFiles(window.root, { 'typed.txt': numbered(4) });
    let reply!: () => void;
    const hold = new Promise<void>((resolve) => (reply = resolve));
    window.script.push({ hold, calls: [{ name: 'bash', args: { command: `sed -i '3s/.*/late/' typed.txt` } }] });
    const asked = window.model.nextRequest();
    await say(window.editor, 'go on');
    await asked;
    await openFile(window.editor, 'typed.txt', 'typed.txt');
    await page().keyboard.type('before ');
    reply();
    await card(window.editor, '+ late').waitFor();
    await page().keyboard.type('after ');
    await press('Control+S');
    await until('typed.txt', `before after ${numbered(4)}`);
    await pressOn('+ late', 'Comment…');
    await answer(window.editor, 'Comment for the Agent', 'Never mind');
    await pressInRow(page().locator('.review-comment', { hasText: 'Never mind' }), 'Delete Comment');
    await page().locator('.review-comment', { hasText: 'Never mind' }).waitFor({ state: 'detached' });
    await pressOn('+ late', 'Reject');
    await nothingWaits();
  });

  it('shows what the agent wrote as text, whatever it holds', async () => {
    const lines = ['</code></pre><img src=x> &amp;', '', '```', '[run](command:belay.acceptAll) $(check) \\$(x) **b**'];
    await agentRuns(`cat >>markup.txt <<'END'\n${lines.join('\n')}\nEND`, { 'markup.txt': 'first\n' });
    await press('Alt+Shift+J');
    const body = card(window.editor, 'acceptAll').locator('.comment-body');
    assert.deepEqual(
      (await body.innerText()).replaceAll('\u00a0', ' ').trim().split(/ *\n/),
      lines.map((line) => `+ ${line}`.trim()),
    );
    assert.equal(await body.locator('img, a, strong, .codicon').count(), 0);
    await rejectRest();
  });

  it('decides on no change whose card is folded, and shows it instead', async () => {
    await agentRuns(`sed -i '2s/.*/folded/' d.txt`, { 'd.txt': numbered(3) });
    await press('Alt+Shift+J');
    await cursorAt('d.txt', 2);
    await pressOn('folded', 'Collapse');
    await card(window.editor, 'folded').waitFor({ state: 'hidden' });
    await page()
      .locator('.view-line', { hasText: /line\s2/ })
      .click();
    await press('Alt+Y');
    await card(window.editor, 'folded').waitFor();
    assert.equal(onDisk('d.txt'), numbered(3));
    await rejectRest();
  });

  it('accepts the lines that are picked on a card, and rejects those that are selected in the diff', async () => {
    await agentRuns(`sed -i '1a alpha\\nbeta\\ngamma' e.txt`, { 'e.txt': numbered(2) });
    await press('Alt+Shift+J');
    await pressOn('+ alpha', 'Accept Some Lines…');
    await pick(window.editor, 'alpha');
    await shot('lines');
    await page().locator('.quick-input-widget').getByRole('button', { name: 'OK' }).click();
    await until('e.txt', 'line 1\nalpha\nline 2\n');
    await card(window.editor, '+ alpha').waitFor({ state: 'detached' });
    await pressOn('+ beta', 'Open Diff');
    await cursorAt('e.txt (Proposed)', 3);
    await page().locator('.editor.modified .monaco-editor.focused').waitFor();
    await press('Shift+ArrowDown');
    await page().locator('.statusbar').getByText('selected)').waitFor();
    await press('Alt+N');
    await waitFor('the rejection', async () => (await changedLines()).length < 2, 30);
    assert.deepEqual(await changedLines(), ['+gamma']);
    await rejectRest();
    // The decision came from the terminal.
    await page().locator('.tab', { hasText: 'Proposed' }).waitFor({ state: 'detached' });
  });

  it('folds a lockfile, and shows of a viewed file only what has changed since', async () => {
    await agentRuns(`sed -i '2s/.*/early/' f.txt g.txt; echo '{}' > package-lock.json`, {
      'f.txt': numbered(8),
      'g.txt': numbered(3),
    });
    await showChanges(window.editor);
    await changeRow(window.editor, 'Generated files').waitFor();
    assert.equal(await changeRow(window.editor, 'package-lock').count(), 0);
    await window.editor.runCommand('Belay: Review Changes');
    await cursorAt('f.txt', 2);
    await press('Alt+Shift+V');
    await cursorAt('g.txt', 2);
    await changeRow(window.editor, 'f.txt').getByRole('checkbox', { checked: true }).waitFor();
    await changeRow(window.editor, 'g.txt').getByRole('checkbox').click();
    await changeRow(window.editor, 'g.txt').getByRole('checkbox', { checked: true }).waitFor();

    await agentRuns(`sed -i '7s/.*/late/' f.txt`);
    await changeRow(window.editor, /f\.txt.*changed since viewed/).click();
    await cursorAt('f.txt (Since Viewed)', 7);
    await diffLine(window.editor, 'modified', 'late').waitFor();
    await shot('since-viewed');
    await window.editor.runCommand('Belay: Review All Files Together');
    await page().locator('.tab.active', { hasText: 'without 2 viewed or generated files' }).waitFor();
    await window.editor.runCommand('Belay: Hide Changes');
    await rejectRest();
  });

  it('has the keys work in Review All, without leaving it', async () => {
    await agentRuns(`sed -i -e '2s/.*/two/' -e '6s/.*/six/' h.txt; rm i.txt; echo new > j.txt`, {
      'h.txt': numbered(8),
      'i.txt': 'bye\n',
    });
    await window.editor.runCommand('Belay: Review All Files Together');
    const focusIn = (name: string) =>
      page().locator('.multiDiffEntry', { hasText: name }).locator('.modified .monaco-editor.focused').waitFor();
    await lenses(window.editor, 'Accept').nth(1).waitFor();
    await shot('all-keys');
    await page().locator('.modified .view-line', { hasText: 'two' }).click();
    for (const [key, line] of [
      ['Alt+J', 6],
      ['Alt+K', 2],
      ['Alt+Y', 6],
    ] as const) {
      await press(key);
      await page().locator('.statusbar').getByText(`Ln ${line},`).waitFor();
    }
    await press('Alt+N');
    await focusIn('i.txt');
    await press('Alt+N');
    await focusIn('j.txt');
    assert.equal(await page().locator('.tab').count(), 1);
    await press('Alt+Y');
    await page().locator('.tab').waitFor({ state: 'detached' });
    assert.deepEqual(['h.txt', 'i.txt', 'j.txt'].map(onDisk), [numbered(8).replace('line 2', 'two'), 'bye\n', 'new\n']);
  });

  it("shows a conflict's two sides in place, and keeps mine, uses the agent's or merges by hand", async () => {
    const withLines = (...[one, two, three]: string[]) =>
      numbered(9).replace('line 1', one).replace('line 4', two).replace('line 7', three);
    await agentRuns(`sed -i -E 's/line ([147])/theirs \\1/' k.txt`, { 'k.txt': numbered(9) });
    writeFiles(window.root, { 'k.txt': withLines('mine 1', 'mine 4', 'mine 7') });
    await agentRuns('true');
    await openFile(window.editor, 'k.txt', 'k.txt');
    assert.match(await card(window.editor, 'theirs 1').innerText(), /Mine\s+-\smine\s1\s+Agent’s\s+\+\stheirs\s1/);
    await shot('inline-conflict');
    await pressOn('theirs 1', 'Keep Mine', 'dblclick');
    await cursorAt('k.txt', 4);
    await press('Alt+Y');
    await until('k.txt', withLines('mine 1', 'theirs 4', 'mine 7'));
    await cursorAt('k.txt', 7);
    await press('Alt+Shift+U');
    await pick(window.editor, /agent.s/i);
    await card(window.editor, 'theirs 4').getByText('Conflict').waitFor();
    assert.deepEqual([onDisk('k.txt'), await changedLines()], [withLines('mine 1', 'mine 4', 'mine 7'), []]);
    await pressOn('theirs 4', 'Keep Mine');
    await card(window.editor, 'theirs 4').waitFor({ state: 'detached' });

    await window.editor.runCommand('Belay: Merge by Hand');
    await pick(window.editor, 'theirs 7');
    await cursorAt('k.txt (Agent’s ↔ Mine)', 7);
    await page().locator('.editor.modified .monaco-editor.focused').waitFor();
    await page().keyboard.insertText('theirs and ');
    await page().locator('.tab.dirty').first().waitFor();
    await shot('merging');
    assert.deepEqual(await changedLines(), []);
    await pressOn('Merging', 'Mark as Resolved');
    await nothingWaits();
    await page().locator('.tab', { hasText: 'Mine' }).waitFor({ state: 'detached' });
    assert.equal(onDisk('k.txt'), withLines('mine 1', 'mine 4', 'theirs and mine 7'));
  });

  it('has the new lines of a long change in view, and asks for another look at one that the agent has just made', async () => {
    await agentRuns(`sed -i -e '11,90c short' -e '95s/.*/once/' l.txt`, { 'l.txt': numbered(100) });
    await press('Alt+Shift+J');
    await cursorAt('l.txt', 11);
    const { y } = (await card(window.editor, 'the red lines 11 to 90').getByText('short').boundingBox())!;
    assert.ok(y > 0 && y < page().viewportSize()!.height / 2);

    let reply!: () => void;
    const hold = new Promise<void>((resolve) => (reply = resolve));
    window.script.push({ hold, calls: [{ name: 'bash', args: { command: `sed -i s/once/twice/ l.txt` } }] });
    await say(window.editor, 'go on');
    await page()
      .locator('.view-line', { hasText: /line\s11$/ })
      .click();
    await press('Alt+J');
    await cursorAt('l.txt', 95);
    reply();
    await card(window.editor, '+ twice').waitFor();
    await press('Alt+Y');
    await page().locator('.notification-list-item', { hasText: 'has just changed' }).waitFor();
    assert.equal(onDisk('l.txt'), numbered(100));
    await window.editor.runCommand('Notifications: Clear All Notifications');
    await window.editor.panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
    await rejectRest();
  });

  it('keeps an accept and the typing that follows it at once', async () => {
    await agentRuns(`sed -i 's/10/20/' m.txt`, { 'm.txt': 'first\nlimit = 10\n' });
    await press('Alt+Shift+J');
    await cursorAt('m.txt', 2);
    await card(window.editor, 'limit = 20').getByRole('button', { name: 'Accept', exact: true }).waitFor();
    const written = new Promise((resolve) => {
      const watcher = watch(window.root, (_, name) => name === 'm.txt' && resolve(watcher.close()));
    });
    await press('Alt+Y');
    await written;
    await page().keyboard.insertText('mine');
    await page()
      .locator('.view-lines', { hasText: 'mine' })
      .filter({ hasText: /limit\s=\s20/ })
      .waitFor();
    await press('Control+S');
    await waitFor('the save', () => onDisk('m.txt').includes('mine'), 60);
    assert.equal(onDisk('m.txt').replace('mine', ''), 'first\nlimit = 20\n');
  });
});
