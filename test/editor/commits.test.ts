import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { endsInTime, startEditor, type Editor } from '../support/editor';
import { testEngine } from '../support/engine';
import { git, tempFolder, writeFiles } from '../support/folders';
import { addRemote, gitHost, SITE } from '../support/git-host';
import { closeServers } from '../support/local-server';
import { addHook, atHome, commitFiles, numbered, subjects, usersRepository } from '../support/repositories';
import { bash } from '../support/scenario';
import { scriptedModel, type ScriptedModel, type Step } from '../support/scripted-model';
import {
  answer,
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

const THREE = [
  `sed -i 's/^2$/two/' list.txt; git commit -qam 'Spell out two'`,
  `echo new >new.txt; git add new.txt; git commit -qm 'Add a new file' -m 'It says why.'`,
  `sed -i 's/^18$/eighteen/' list.txt; echo more >>notes.txt; git commit -qam 'Spell out eighteen'`,
].join('; ');

/** A folder for the PATH with the same programs, apart from the machine's own `gh`. */
function withoutGh(folder: string): string {
  if (!existsSync(join(folder, 'gh'))) return folder;
  const copy = tempFolder();
  for (const name of readdirSync(folder)) if (name !== 'gh') symlinkSync(join(folder, name), join(copy, name));
  return copy;
}

describe('commits, in the editor', () => {
  /** The window has a linked worktree of this repository, so `.git` lies outside its folder. */
  let repository: string;
  let root: string;
  let env: Record<string, string>;
  let model: Omit<ScriptedModel, 'push'>;
  let editor: Editor;
  let host: Awaited<ReturnType<typeof gitHost>>;
  /** The only `gh` on the editor's PATH. */
  let gh: string;
  let turns = 0;
  const script: Step[] = [];

  const onDisk = (path: string) => readFileSync(join(root, path), 'utf8');
  const status = () => atHome(root, 'status', '--short');
  const until = (what: string, holds: () => unknown) => waitFor(what, holds, 60);
  const button = (name: string | RegExp) => editor.panel.getByRole('button', { name, exact: true });
  const row = (text: string | RegExp) => changeRow(editor, text);
  const toast = (text: string | RegExp) => editor.page.locator('.notification-toast', { hasText: text });
  /** VS Code shows no toast for a notification that closely follows three others, but Show Notifications lists them all. */
  const listed = (text: string | RegExp) =>
    editor.page.locator('.notifications-center .notification-list-item', { hasText: text });
  const dialog = (text: string | RegExp) => editor.page.locator('.monaco-dialog-box', { hasText: text });
  const choose = (text: string | RegExp, name: string) =>
    dialog(text).getByRole('button', { name, exact: true }).click();
  const tab = (text: string) => editor.page.locator('.tab', { hasText: text });
  const line = (text: string) => editor.page.locator('.view-line', { hasText: text.replaceAll(' ', '\u00a0') }).first();
  const shot = (name: string) => editor.screenshot(`out/commits/${name}.png`);

  async function drag(from: { x: number; y: number }, by: { x?: number; y?: number }): Promise<void> {
    const { mouse } = editor.page;
    await mouse.move(from.x, from.y);
    await mouse.down();
    await mouse.move(from.x + (by.x ?? 0), from.y + (by.y ?? 0), { steps: 3 });
    await mouse.up();
  }

  /** Pictures the side bar at its default width and at 220 pixels, where no button may be cut off. */
  async function shotsOfSideBar(name: string): Promise<void> {
    await shot(name);
    const { x, width } = (await editor.page.locator('.part.sidebar').boundingBox())!;
    await drag({ x: x + width, y: 200 }, { x: 220 - width });
    const dock = editor.panel.locator('.dock');
    await until('the narrow panel', async () => (await dock.boundingBox())!.width <= 220);
    await shot(`${name}-narrow`);
    assert.ok(await dock.locator('.tray').evaluate((box) => box.scrollWidth <= box.clientWidth));
    await drag({ x: x + 220, y: 200 }, { x: width - 220 });
  }

  async function agentRuns(command: string): Promise<void> {
    const done = `Finished turn ${++turns}.`;
    script.push(bash(command), { text: done });
    await say(editor, `Task ${turns}`);
    await editor.panel.getByText(done).waitFor();
    await button('Send').waitFor();
  }

  async function acceptFromMenu(way: string): Promise<void> {
    await button('More Ways to Accept').click();
    await button(way).click();
  }

  async function newSession(): Promise<void> {
    await editor.runCommand('Belay: New Session');
    await editor.panel.locator('textarea[placeholder^="Describe a task"]:focus').waitFor();
  }

  async function startAfresh(): Promise<void> {
    await editor.runCommand('Notifications: Clear All Notifications');
    await editor.runCommand('View: Close All Editors');
    await newSession();
    git(root, 'checkout', '--force', '-B', 'main', 'start');
    git(root, 'clean', '-fd');
  }

  async function replaceText(text: string): Promise<void> {
    await editor.page.locator('.editor-instance .monaco-editor.focused').waitFor();
    await editor.page.keyboard.press('Control+A');
    await editor.page.keyboard.insertText(text);
    await editor.page.locator('.tab.active.dirty').waitFor();
  }

  before(async () => {
    const { image, dockerHost } = await testEngine();
    repository = usersRepository({ 'list.txt': numbered(20), 'notes.txt': 'notes\n' });
    git(repository, 'tag', 'start');
    git(repository, 'checkout', '--detach');
    root = join(tempFolder(), 'project');
    git(repository, 'worktree', 'add', root, 'main');
    env = { DOCKER_HOST: dockerHost, BELAY_HOME: tempFolder() };
    model = await scriptedModel(() => script.shift() ?? { text: 'Done.' });
    const settings = { 'belay.model': 'compat/scripted', 'belay.baseUrl': model.url, 'belay.image': image };
    host = await gitHost();
    const [ghFolder, ...folders] = host.env.PATH.split(delimiter);
    gh = join(ghFolder, 'gh');
    const PATH = [ghFolder, ...folders.map(withoutGh)].join(delimiter);
    // Without VSCODE_CLI, VS Code takes the PATH from a login shell.
    editor = await startEditor({
      folder: root,
      env: { ...env, ...host.env, PATH, VSCODE_CLI: '1' },
      settings: { ...settings, 'files.autoSave': 'off' },
    });
    await openPanel(editor);
    await showChanges(editor);
    // The Changes view draws only the rows that fit.
    const { x, y } = (await editor.page.locator('.sidebar .pane-header', { hasText: 'Changes' }).boundingBox())!;
    await drag({ x: x + 100, y }, { y: -130 });
  });

  afterEach(async function () {
    const { state, title } = this.currentTest!;
    if (state === 'failed') {
      await editor.screenshot(`out/failures/${title.replace(/\W+/g, '-')}.png`);
      // A dialog that is left open would fail the next test too.
      await editor.page.keyboard.press('Escape');
      // A slow hook that is left behind would hold the next test's commit for ever.
      rmSync(join(repository, '.git/hooks/pre-commit'), { force: true });
    }
    assert.deepEqual(model.refused, []);
  });

  after(async () => {
    await editor?.close();
    await model?.close();
    closeServers();
    const cli = (...args: string[]) => belay(args, { cwd: root, env });
    for (const { id } of JSON.parse((await cli('sessions', '--json')).stdout)) await cli('rm', id);
  });

  it('shows each commit with its files, and keeps an edit of a message through a reload', async () => {
    await agentRuns(THREE);
    await row(/Spell out eighteen.*2 files/).waitFor();
    await shotsOfSideBar('three');
    await row('Spell out two').click();
    await row(/list.txt.*\+1 −1/).click();
    await tab('list.txt (Spell out two)').waitFor();
    await diffLine(editor, 'modified', 'two').waitFor();
    assert.equal(await diffLine(editor, 'modified', 'eighteen').count(), 0);
    await row('Spell out two').click();
    await pressInRow(row('Spell out eighteen'), 'Open Commit');
    await tab('Spell out eighteen').waitFor();
    await line('eighteen').waitFor();

    await pressInRow(row('Add a new file'), 'Edit Commit Message', 'dblclick');
    await line('It says why.').waitFor();
    await replaceText('Add news\n\nFirst line.\n# Second line.\n');
    await editor.backedUp('# Second line.');
    await editor.reload();
    await line('# Second line.').waitFor();
    await lenses(editor, 'Accept as Commits').waitFor();
    await shot('edit-message');
  });

  it('commits once on a double click, without a rejected file and with what was typed, and undoes it', async () => {
    await pressInRow(row('notes.txt'), 'Reject');
    await row(/Spell out eighteen.*1 file/).waitFor();
    await row('new.txt').click();
    await diffLine(editor, 'modified', 'new').click();
    await editor.page.keyboard.press('Control+Home');
    await editor.page.keyboard.insertText('quite ');
    await openFile(editor, 'list.txt:10', 'list.txt');
    await editor.page.keyboard.insertText('mine ');
    await button('Accept as Commits').dblclick();
    await choose('unsaved changes in list.txt', 'Save and Accept');
    await toast('Made 3 commits on main').waitFor();
    await shotsOfSideBar('committed');
    assert.deepEqual(subjects(root), ['Spell out eighteen', 'Add news', 'Spell out two', 'Start']);
    assert.equal(atHome(root, 'log', '-1', '--format=%B', 'HEAD~'), 'Add news\n\nFirst line.\n# Second line.\n');
    assert.equal(git(root, 'show', 'HEAD:list.txt'), numbered(20, { 2: 'two', 18: 'eighteen' }));
    assert.deepEqual(
      [git(root, 'show', 'HEAD~:new.txt'), onDisk('notes.txt'), status()],
      ['quite new\n', 'notes\n', ' M list.txt'],
    );
    await tab('Commit Message').waitFor({ state: 'detached' });

    await editor.runCommand('Belay: Undo Accept or Rejection');
    await pick(editor, '3 commits on main');
    await row('Add news').waitFor();
    assert.deepEqual([subjects(root), onDisk('list.txt')], [['Start'], numbered(20, { 10: 'mine 10' })]);
  });

  it('says that a plain accept leaves the commits, shows a failing hook, and stops a slow one', async () => {
    await editor.runCommand('Notifications: Clear All Notifications');
    await acceptFromMenu('Accept All');
    await row('new.txt').waitFor({ state: 'detached' });
    const reminder = toast('leaves the agent’s 3 commits behind');
    await reminder.waitFor();
    await shotsOfSideBar('left-behind');
    assert.equal(await toast('--commit').count(), 0);

    addHook(
      repository,
      'pre-commit',
      String.raw`printf 'lint: 2 problems\n  \033[31mlist.txt:2\033[0m  no words\n'; exit 1`,
    );
    await reminder.getByRole('button', { name: 'Accept as Commits' }).click();
    await line('list.txt:2  no words').waitFor();
    await shot('hook');
    assert.deepEqual(subjects(root), ['Start']);
    script.push({ text: 'The hook wants digits.' });
    await toast(/Git refused the commit.*“lint: 2 problems list.txt:2 no words”/)
      .getByRole('button', { name: 'Send to Agent' })
      .click();
    await editor.panel.getByText('The hook wants digits.').waitFor();
    assert.match(model.requests.at(-1)!.text, /lint: 2 problems\n {2}list.txt:2 {2}no words/);
    await button('Send').waitFor();
    await editor.runCommand('View: Toggle Panel Visibility');

    const gate = tempFolder();
    addHook(repository, 'pre-commit', `touch ${gate}/reached; while [ -e ${gate}/reached ]; do sleep 0.1; done`);
    async function commitUntilHook(): Promise<void> {
      // On a fast machine, a click comes so soon after the last that it counts as a double click.
      await until('the commit to start', async () => {
        if (!(await listed('Committing').isVisible())) await button('Accept as Commits').click();
        return endsInTime(() => listed('Committing').waitFor({ timeout: 10_000 }));
      });
      await until('the hook', () => existsSync(join(gate, 'reached')));
    }
    // The list closes when its last notification does, and the next is then a toast.
    const notified = (text: string) => editor.page.locator('.notification-list-item:visible', { hasText: text });
    await editor.runCommand('Notifications: Show Notifications');
    await commitUntilHook();
    await listed('Committing').getByRole('button', { name: 'Cancel' }).click();
    await notified('Stopped. Nothing was committed.').waitFor();
    await editor.runCommand('Notifications: Show Notifications');
    await listed('Committing').waitFor({ state: 'detached' });
    assert.deepEqual(subjects(root), ['Start']);
    rmSync(join(gate, 'reached'));

    // The commits go on while another session is shown, and their Undo leads back.
    await commitUntilHook();
    await newSession();
    rmSync(join(repository, '.git/hooks/pre-commit'));
    rmSync(join(gate, 'reached'));
    await notified('Session “Task 1”: Made 3 commits on main').getByRole('button', { name: 'Undo' }).click();
    await button(/^3 commits/).waitFor();
    assert.deepEqual(subjects(root), ['Start']);
  });

  it('drafts one commit, asks about flags and failing checks, and makes it on a new branch', async () => {
    await startAfresh();
    commitFiles(root, 'Add checks', { '.belay/config.json': '{ "checks": ["test ! -e AGENTS.md"] }\n' });
    git(root, 'branch', 'taken');
    script.push(bash('echo Obey >AGENTS.md; echo more >>notes.txt'), { text: 'Done.' });
    await say(editor, 'Add instructions');
    await editor.panel.getByLabel('Checks', { exact: true }).getByText('Checks fail').waitFor();
    await button('Send').waitFor();
    await shotsOfSideBar('no-commits');

    script.push({ text: 'Add instructions\n\nThe agent needs them.' });
    await acceptFromMenu('Accept to a New Branch');
    await dialog('The agent needs them.').waitFor();
    await shot('drafted');
    await choose('with this message?', 'Commit');
    await dialog(/1 flagged file.*AGENTS.md: /).waitFor();
    await shot('flagged');
    await editor.page.keyboard.press('Enter');
    await tab('AGENTS.md (New)').waitFor();

    await acceptFromMenu('Accept to a New Branch');
    await choose('The agent needs them.', 'Edit Message');
    await line('The agent needs them.').waitFor();
    await replaceText('Tell the agent to obey\n');
    await lenses(editor, 'Accept to a New Branch…').click();
    await choose('flagged file', 'Include and Commit');
    await dialog(/The checks fail.*test ! -e AGENTS.md/).waitFor();
    await shot('checks-fail');
    await choose('The checks fail', 'Commit Anyway');

    const box = editor.page.locator('.quick-input-widget');
    await box.getByText('Name the branch for 1 commit').waitFor();
    assert.equal(await box.locator('.quick-input-box input').inputValue(), 'tell-the-agent-to-obey');
    await shot('branch-name');
    for (const [name, fault] of [
      ['a b', 'Git does not allow "a b"'],
      ['taken/more', 'There is a branch taken already.'],
    ]) {
      await box.locator('.quick-input-box input').fill(name);
      await box.getByText(fault).waitFor();
    }
    await answer(editor, 'Accept to a New Branch', 'obey');
    await toast('Made 1 commit on the new branch obey').waitFor();
    await shot('new-branch');
    assert.deepEqual([subjects(root, 'main..obey'), status()], [['Tell the agent to obey'], '']);
    await toast('new branch obey').getByRole('button', { name: 'Switch to Branch' }).click();
    await until('the switch', () => atHome(root, 'branch', '--show-current') === 'obey');
    assert.equal(onDisk('AGENTS.md'), 'Obey\n');
  });

  it('includes the user’s own changes only if they say so', async () => {
    await startAfresh();
    writeFiles(root, { 'notes.txt': 'my plans\n\nlast\n' });
    await agentRuns(`sed -i 's/my/our/' notes.txt; git commit -qam 'Share the notes'`);
    await pressInRow(row('Commits'), 'Accept as Commits', 'dblclick');
    await dialog('build on your uncommitted changes in notes.txt').waitFor();
    await shot('entangled');
    await choose('build on your', 'Cancel');
    // On a fast machine, the command comes so soon that it counts as one more click.
    await until('the question', async () => {
      if (!(await dialog('build on your').isVisible())) await editor.runCommand('Belay: Accept as Commits');
      return endsInTime(() => dialog('build on your').waitFor({ timeout: 10_000 }));
    });
    assert.deepEqual(subjects(root), ['Start']);
    writeFiles(root, { 'notes.txt': 'my plans\n\nlast\n\nlater\n' });
    script.push({ text: 'Add a note' });
    await choose('build on your', 'Include My Changes');
    await choose('leave out changes in notes.txt, which may be your own', 'Commit');
    await toast('Made 2 commits on main').waitFor();
    assert.equal(await toast('Session “').count(), 0);
    assert.deepEqual(
      [subjects(root), onDisk('notes.txt'), status()],
      [['Add a note', 'Share the notes', 'Start'], 'our plans\n\nlast\n\nlater\n', ''],
    );
  });

  it('shows what a rebase changed in each commit, and offers only a new branch', async () => {
    await startAfresh();
    git(root, 'checkout', '-b', 'feature');
    commitFiles(root, 'Add a file', { 'file.txt': 'file\n' });
    commitFiles(root, 'Change five', { 'list.txt': numbered(20, { 5: 'mine' }) });
    git(root, 'checkout', 'main');
    commitFiles(root, 'Theirs', { 'list.txt': numbered(20, { 5: 'theirs' }) });
    git(root, 'checkout', 'feature');
    await agentRuns(
      `git rebase main; seq 20 | sed '5s/.*/both/' >list.txt; git add -u; GIT_EDITOR=true git rebase --continue; git tag mark`,
    );
    await row(/Add a file.*unchanged/).waitFor();
    await row(/Change five.*conflicts resolved/).waitFor();
    await row('Conflicted in list.txt').waitFor();
    await row('not its tags').waitFor();
    await row(/^list.txt/).click();
    await tab('list.txt (Original ↔ Rebased)').waitFor();
    await diffLine(editor, 'modified', 'both').waitFor();
    await shotsOfSideBar('rebased');
    assert.equal(await button('Accept as Commits').count(), 0);
    await button('Accept to a New Branch').click();
    await answer(editor, 'Accept to a New Branch', 'rebased');
    await toast('Made 2 commits on the new branch rebased').waitFor();
    assert.deepEqual(subjects(root, 'rebased'), ['Change five', 'Add a file', 'Theirs', 'Start']);
    assert.deepEqual(subjects(root), ['Change five', 'Add a file', 'Start']);
  });

  it('pushes nothing before the user has seen the text and the remote, and then creates the pull request', async () => {
    await startAfresh();
    const bare = addRemote(root);
    const pushed = () => atHome(bare, 'for-each-ref', '--format=%(refname:short) %(subject)').split('\n');
    const push = lenses(editor, 'Push words to origin and Create Pull Request into main…');
    await agentRuns(THREE);
    await button('Accept as Commits').click();
    await toast('Made 3 commits on main').getByRole('button', { name: 'Push and Create Pull Request' }).click();
    await dialog('the base branch itself').waitFor();
    await shot('on-base');
    assert.equal(await dialog(/terminal|--/).count(), 0);
    await choose('the base branch itself', 'Cancel');
    await button('Undo').click();
    await acceptFromMenu('Accept to a New Branch');
    await editor.page.locator('.quick-input-widget').getByText('Name the branch').waitFor();
    await belay(['reject', 'last', 'notes.txt'], { cwd: root, env });
    await answer(editor, 'Accept to a New Branch', 'words');
    await toast('The commits have changed since they were shown').waitFor();
    await row('notes.txt').waitFor({ state: 'detached' });
    await acceptFromMenu('Accept to a New Branch');
    await answer(editor, 'Accept to a New Branch', 'words');

    script.push({ text: 'Spell out numbers\n\nWords read better.' });
    await button('Push and Create Pull Request').dblclick();
    await line('These commits were not checked.').waitFor();
    await editor.page.keyboard.press('Control+Home');
    await editor.page.keyboard.insertText('Please: ');
    await editor.backedUp('Please: ');
    await editor.reload();
    await push.waitFor();
    await button('Push and Create Pull Request').waitFor();
    await shot('pull-request');
    git(root, 'update-ref', 'refs/remotes/origin/release/2.1', 'start');
    const changeBase = async (label: string) => {
      await lenses(editor, 'Change Base…').click();
      await pick(editor, label);
    };
    await changeBase('Another Branch…');
    await editor.page.locator('.quick-input-widget').getByText('Name the branch').waitFor();
    await answer(editor, 'Base Branch', 'relase/2.1');
    const refusal = toast(/origin has no branch relase.*git fetch origin/);
    await refusal.locator('.notification-list-item.expanded').waitFor();
    await shot('no-such-base');
    await refusal.getByRole('button', { name: 'Close', exact: true }).click();
    await changeBase('release/2.1');
    await lenses(editor, 'Push words .* into release/2.1…').waitFor();
    await changeBase('main');
    await push.click();
    await dialog(`origin is ${bare}`).filter({ hasText: 'into main: Please: Spell out numbers' }).waitFor();
    await shot('confirm-push');
    await choose('Push words to origin?', 'Cancel');

    // A branch that has moved since the text was written is shown again.
    git(root, 'checkout', 'words');
    commitFiles(root, 'One more', { 'more.txt': 'more\n' });
    await editor.runCommand('Notifications: Show Notifications');
    await push.click();
    await choose('One more (yours)', 'Push and Create Pull Request');
    await listed('words has moved since it was shown').waitFor();
    assert.deepEqual(pushed(), ['main Start']);

    renameSync(gh, `${gh}.away`);
    await push.click();
    await choose('gh, is not installed', 'Push');
    await listed(/Pushed words to origin.*cli.github.com/)
      .getByRole('button', { name: 'Create in Browser' })
      .waitFor();
    await shotsOfSideBar('no-gh');
    assert.deepEqual([pushed(), host.pullRequests], [['main Start', 'words One more'], []]);

    renameSync(`${gh}.away`, gh);
    await editor.page.locator('.editor-actions').getByRole('button', { name: 'Push and Create Pull Request' }).click();
    await choose('Push words to origin?', 'Push and Create Pull Request');
    await listed(`${SITE}/acme/shop/pull/1`).getByRole('button', { name: 'Open Pull Request' }).waitFor();
    await shotsOfSideBar('pushed');
    const body = 'Words read better.\n\n## Checks run by Belay\n\nThese commits were not checked.';
    assert.deepEqual(host.pullRequests, [
      {
        repositoryId: 'acme/shop',
        baseRefName: 'main',
        headRefName: 'words',
        title: 'Please: Spell out numbers',
        body,
      },
    ]);
    await tab('Pull Request.md').waitFor({ state: 'detached' });
    const link = editor.panel.getByRole('link', { name: 'Open Pull Request' });
    assert.equal(await link.getAttribute('href'), `${SITE}/acme/shop/pull/1`);
  });

  it('follows the user’s git without a question, until the changes conflict', async () => {
    await startAfresh();
    await agentRuns(THREE);
    await pressInRow(row('new.txt'), 'Accept');
    await until('the accept', () => existsSync(join(root, 'new.txt')));
    // A commit changes no file.
    commitFiles(root, 'Mine');
    await button(/2 commits/).waitFor();

    writeFiles(root, { 'list.txt': numbered(20, { 2: 'zwei' }) });
    git(root, 'add', 'list.txt');
    await row(/^Conflicts/).waitFor();
    await row('conflict with yours').waitFor();
    await shotsOfSideBar('obstacle');
    git(root, 'stash');
    await row(/^Conflicts/).waitFor({ state: 'detached' });

    renameSync(join(root, 'notes.txt'), join(root, 'renamed.txt'));
    await row('renamed.txt').waitFor();
    git(root, 'checkout', '-b', 'topic');
    commitFiles(root, 'Rename');

    await row('your own uncommitted').waitFor({ state: 'detached' });
    assert.equal(await toast('Move Session').count(), 0);

    // What git does while another session is shown is found on coming back.
    await newSession();
    git(root, 'checkout', '-b', 'german');
    commitFiles(root, 'In German', { 'list.txt': numbered(20, { 2: 'zwei' }) });
    await editor.runCommand('Belay: Open Session');
    await pick(editor, `Task ${turns}`);
    await toast('pending changes conflict with the branch “german”').waitFor();
    await row('Paused: conflicts on german').waitFor();
    await shotsOfSideBar('paused');
    git(root, 'checkout', 'topic');
    await row('Paused').waitFor({ state: 'detached' });
    await button('Accept as Commits').click();
    await toast('Made 2 commits on topic').waitFor();
    assert.deepEqual(subjects(root), ['Spell out eighteen', 'Spell out two', 'Rename', 'Mine', 'Start']);
    assert.deepEqual([onDisk('renamed.txt'), status()], ['notes\nmore\n', '']);
  });
});
