import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Locator } from 'playwright-core';
import { DEFAULT_MAX_STEPS } from '../../src/harness/protocol/settings';
import { belay } from '../support/cli';
import { git, writeFiles } from '../support/folders';
import { png } from '../support/images';
import { bash, call, gate } from '../support/scenario';
import type { Step } from '../support/scripted-model';
import { changeRow, diffLine, lenses, openFile, pick, pressInRow, say, showChanges } from './actions';
import { sharedWindow } from './shared-window';

describe('what the user said or chose, in the editor', function () {
  // A reload of the window is slow on a busy machine.
  this.timeout(300_000);
  const window = sharedWindow();
  const panel = () => window.editor.panel;
  const box = () => panel().getByRole('textbox', { name: 'Message' });
  const button = (name: string | RegExp) => panel().getByRole('button', { name, exact: true });
  const mode = () => panel().getByRole('combobox', { name: 'Mode' });
  const idle = () => button('Stop').waitFor({ state: 'detached' });
  const lastSent = () => window.model.requests.at(-1)!.text;
  const write = call('write', { path: 'new.txt', content: 'new\n' });

  async function logged(type: string): Promise<any[]> {
    const { stdout } = await belay(['trace', 'last', '--json'], { cwd: window.root, env: window.env });
    const events = stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    return events.filter((event) => event.type === type);
  }

  /** Waits for the turn that `start` begins, in which the model makes these steps. */
  async function turn(start: string | (() => Promise<unknown>), ...steps: Step[]): Promise<void> {
    const text = `Finished ${window.model.requests.length}.`;
    window.script.push(...steps, { text });
    await (typeof start === 'string' ? say(window.editor, start) : start());
    await panel().getByText(text).first().waitFor();
    await idle();
  }

  async function pickMode(label: string): Promise<void> {
    await mode().selectOption(label);
    await panel()
      .locator(`.mode[title="${await mode().locator('option:checked').getAttribute('title')}"]`)
      .waitFor();
  }

  async function newSession(): Promise<void> {
    window.script.length = 0;
    await window.editor.runCommand('View: Close All Editors');
    await window.editor.runCommand('Belay: New Session');
    await panel().locator('textarea[placeholder^="Describe a task"]:focus').waitFor();
    await pickMode('Act');
  }
  afterEach(newSession);

  it('keeps the mode through a reload, /new, and the Retry of a task', async () => {
    await pickMode('Ask');
    await window.editor.reload();
    await turn('What is here?', write);
    assert.match(lastSent(), /write is not available in Ask mode/);
    await turn('/new And now?', write);
    assert.match(lastSent(), /And now\?[^]*write is not available in Ask mode/);
    assert.doesNotMatch(lastSent(), /What is here/);

    await newSession();
    await openFile(window.editor, 'src/cart.js', 'cart.js');
    window.script.push({ status: 400, body: { error: { message: 'Not now.' } } });
    await window.editor.runCommand('Belay: Explain');
    await turn(() => button('Retry').click(), write);
    assert.match(lastSent(), /write is not available in Ask mode/);
    assert.equal(await mode().inputValue(), 'act');
  });

  it('keeps a queued message waiting after Stop, and sends it on request in its own mode', async () => {
    await pickMode('Ask');
    const held = gate();
    window.script.push({ hold: held.opened, text: 'Too late.' });
    const asked = window.model.nextRequest();
    await say(window.editor, 'First');
    await asked;
    await box().fill('Queued');
    await box().press('Alt+Enter');
    await panel().getByText('Queued for after this turn').waitFor();
    await button('Stop').click();
    await idle();
    held.open();

    await pickMode('Act');
    await turn('Second');
    await turn('Third');
    await panel().getByText('Queued until you send it').waitFor();
    assert.doesNotMatch(lastSent(), /Queued/);
    await window.editor.screenshot('out/screens/queue.png');
    await turn(() => button('Send now').click(), write);
    assert.match(lastSent(), /Queued[^]*write is not available in Ask mode/);
    assert.equal(await mode().inputValue(), 'act');
  });

  it('moves a half-typed answer to the composer when a reload withdraws the question', async () => {
    window.script.push(call('ask_user', { question: 'Which colour?' }));
    await say(window.editor, 'Paint it');
    await panel().getByRole('textbox', { name: 'Your answer' }).fill('Blue, but not');
    await window.editor.reload();
    await panel().locator('[data-draft^="Blue, but not"]').waitFor();
    await box().fill('');
  });

  it('gives an edited message its mode, its image and its file back', async () => {
    writeFiles(window.root, { 'shot.png': png(40, 30), 'spec.txt': 'As it was.\n' });
    await pickMode('Ask');
    for (const name of ['shot.png', 'spec.txt']) {
      await box().fill(`${await box().inputValue()}@${name}`);
      await panel().getByRole('option', { name }).first().click();
    }
    await turn(() => box().press('Enter'));
    await pickMode('Act');
    await turn('Something else');

    await panel().locator('.user').first().hover();
    await button('Edit this message').first().click();
    await window.editor.page.locator('.monaco-dialog-box').getByRole('button', { name: 'Rewind' }).click();
    await panel().locator('.composer canvas[width="40"]').waitFor();
    await panel().locator('[data-draft^="@shot.png"]').waitFor();
    await window.editor.screenshot('out/screens/edit-message.png');
    await turn('In other words', write);
    assert.match(lastSent(), /In other words[^]*not available in Ask mode/);
    assert.match(lastSent(), /<attachment from="spec.txt">\nAs it was\./);
    assert.ok(window.model.requests.at(-1)!.raw.includes(png(40, 30).toString('base64')));
  });

  it('keeps each edit of a plan: through a question, a second plan and a reload', async () => {
    const { page } = window.editor;
    const type = async (line: string, text: string) => {
      await page.locator('.view-line', { hasText: line }).click();
      await page.keyboard.press('End');
      await page.keyboard.insertText(text);
      await page.locator('.tab.dirty').waitFor();
    };
    await pickMode('Plan');
    window.script.push({ text: '1. Paint' });
    await say(window.editor, 'Plan it');
    await button('Edit').click();
    await type('Paint', ' it blue');
    await turn('Will that take long?');
    assert.match(lastSent(), /edited your plan[^]*1\. Paint it blue/);
    assert.match(await panel().getByRole('region', { name: 'Plan' }).innerText(), /Plan, edited\s+Paint it blue/);

    window.script.push({ text: '1. Paint it blue\n2. Varnish' });
    await say(window.editor, 'Add varnish');
    await type('Varnish', ' twice');
    await window.editor.backedUp('Varnish twice');
    await openFile(window.editor, 'src/cart.js', 'cart.js');
    await window.editor.reload();
    await page.locator('.tab.dirty').waitFor();
    await turn(() => button('Approve').dblclick());
    assert.match(lastSent(), /approved this plan[^]*1\. Paint it blue\n2\. Varnish twice/);
    assert.equal((await logged('turn_started')).length, 4);
  });

  it('approves neither text unasked when a new plan overtakes an unsaved edit', async () => {
    const { page } = window.editor;
    await pickMode('Plan');
    const held = gate();
    window.script.push({ text: '1. Paint' }, { hold: held.opened, text: '1. Paint\n2. Varnish the door' });
    await say(window.editor, 'Plan it');
    await button('Edit').click();
    const line = page.locator('.view-line', { hasText: 'Paint' }).first();
    await line.waitFor();
    const asked = window.model.nextRequest();
    await say(window.editor, 'Add varnish');
    await asked;
    await line.click();
    await page.keyboard.insertText('!');
    held.open();
    await panel().getByText('Varnish the door').waitFor();
    await button('Approve').click();
    await page.locator('.notification-toast', { hasText: 'Plan.md could not be saved' }).waitFor();
    assert.deepEqual(await logged('plan_approved'), []);
    await page.locator('.notification-toast').getByRole('button', { name: 'Overwrite' }).click();
    await page.locator('.tab.dirty').waitFor({ state: 'detached' });
    await window.editor.runCommand('Notifications: Clear All Notifications');
    await turn(() => button('Approve').click());
    assert.match(lastSent(), /approved this plan[^]*1\. Paint!/);
  });

  it('sends a comment with the line that shows it, among equal lines', async () => {
    const { page } = window.editor;
    const prepend = (count: number) => bash(`(seq ${count}; cat twins.txt) >t && mv t twins.txt`);
    await turn('Write it', call('write', { path: 'twins.txt', content: 'same\nbetween\nsame\nend\n' }));
    await button('Review').click();
    await diffLine(window.editor, 'modified', 'same').last().click();
    await window.editor.runCommand('Comments: Add Comment on Current Selection');
    await page.locator('.review-widget .comment-form .monaco-editor.focused').waitFor();
    await page.keyboard.insertText('The second one');
    await page.locator('.review-widget').getByRole('button', { name: 'Add Comment' }).click();
    const comment = page.locator('.review-comment', { hasText: 'The second one' });
    await comment.waitFor();

    await turn('Add two lines', prepend(2));
    await diffLine(window.editor, 'modified', '2').waitFor();
    const top = async (shown: Locator) => (await shown.boundingBox())!.y;
    const [twin, end] = [diffLine(window.editor, 'modified', 'same'), diffLine(window.editor, 'modified', 'end')];
    const twins = await Promise.all((await twin.all()).map(top));
    assert.ok(Math.max(...twins) < (await top(comment)) && (await top(comment)) < (await top(end)));

    await window.editor.runCommand('View: Close All Editors');
    await window.editor.reload();
    await turn('Add three more', prepend(3));
    await turn(() => button('Send to Agent').click());
    assert.match(lastSent(), /twins\.txt:8\n> same\nThe second one/);
  });

  it('holds today’s limits in a session that is reopened, forked or running, and keeps its model', async () => {
    const { editor, env, model } = window;
    const cli = (...args: string[]) => belay(args, { cwd: window.root, env });
    const steps = (count: number) =>
      Array.from({ length: count }, (_, at) => bash(`echo ${model.requests.length} ${at}`));
    const pause = (text: string) => panel().getByRole('alert').filter({ hasText: text }).waitFor();
    /** The meter shows the limit on money, which tells when the editor has read its settings. */
    async function setLimits(maxDailyCost: number | undefined, maxSteps: number | undefined): Promise<void> {
      const field = (name: string) => editor.page.locator(`.setting-item-contents[data-key="belay.${name}"] input`);
      const [cost, count] = [`${maxDailyCost ?? ''}`, `${maxSteps ?? DEFAULT_MAX_STEPS}`];
      if ((await field('maxSteps').inputValue()) !== count) {
        await field('maxSteps').fill(count);
        const state = maxSteps ? 'attached' : 'detached';
        await editor.page.locator('.setting-item-contents.is-configured[data-key="belay.maxSteps"]').waitFor({ state });
      }
      await field('maxDailyCost').fill(cost);
      const budget = maxDailyCost ? `[title*="of $${maxDailyCost}.00 today"]` : ':not([title*="today"])';
      await panel().locator(`.meter${budget}`).waitFor();
    }
    // One reply of the dear model costs over a dollar.
    writeFiles(env.BELAY_HOME, {
      'config.json': JSON.stringify({
        prices: { 'compat/own': { input: 1, output: 1 }, 'compat/dear': { input: 20_000, output: 0 } },
      }),
    });
    try {
      await turn('Start');
      await newSession();
      await editor.runCommand('Preferences: Open Settings (UI)');
      await editor.page.locator('.settings-editor .search-container .monaco-editor.focused').waitFor();
      await editor.page.keyboard.insertText('@id:belay.maxSteps,belay.maxDailyCost');
      await cli('resume', 'last', 'Spend', '--model', 'compat/dear');
      await cli('resume', 'last', 'Go on', '--model', 'compat/own');
      await cli('rename', 'last', 'The old one');
      await editor.runCommand('Belay: Open Session');
      await pick(editor, 'The old one');
      await panel().locator('textarea[placeholder="Send a follow-up"]:focus').waitFor();

      await setLimits(900, 2);
      window.script.push(...steps(2));
      await say(editor, 'Work');
      await pause('2 steps for one turn');

      await setLimits(undefined, undefined);
      await turn('Work on', ...steps(3));
      assert.equal(model.requests.at(-1)!.body.model, 'own');

      await panel().locator('.answer').last().hover();
      await button(/^Fork from step/)
        .last()
        .click();
      await panel().getByText('Forked here').waitFor();
      await turn('In the fork');
      const before = model.requests.length;
      window.script.push(async () => (await setLimits(1, undefined), bash('true')));
      await say(editor, 'Work again');
      await pause('$1.00 for today');
      assert.equal(model.requests.length, before + 1);
      await setLimits(800, undefined);
      await turn('Raised');
    } finally {
      await setLimits(undefined, undefined);
      rmSync(join(env.BELAY_HOME, 'config.json'));
    }
  });

  it('has all that a consent grants in view above Allow', async () => {
    const config = {
      checks: false,
      setup: 'echo ready',
      forward: [5432],
      include: ['.env'],
      allowHosts: ['a.invalid', 'b.invalid'],
    };
    writeFiles(window.root, { '.belay/config.json': JSON.stringify(config), '.env': 'NAME=sample\n' });
    try {
      await say(window.editor, 'Go');
      await button('Allow for This Project').waitFor();
      await window.editor.screenshot('out/screens/consent.png');
      const question = panel().getByRole('alert', { name: 'Question' });
      assert.equal(await question.getByRole('listitem').count(), 5);
      const isCut = (each: any) => each.scrollHeight > each.clientHeight || each.getBoundingClientRect().top < 0;
      assert.deepEqual(
        [await question.evaluate(isCut), await question.getByRole('list').evaluate(isCut)],
        [false, false],
      );
      await turn(() => button('Deny').dblclick());
    } finally {
      git(window.root, 'checkout', '--quiet', '.belay/config.json');
    }
  });

  it('takes a double click as one decision, in the panel, the Changes view and a diff', async () => {
    const { page } = window.editor;
    const names = [...'abcde'].map((letter) => `${letter}.txt`);
    const row = (name: string) => changeRow(window.editor, name);
    const gone = (name: string) => row(name).waitFor({ state: 'detached' });
    await turn('Write them', bash(`for name in ${names.join(' ')}; do echo $name >$name; done`));

    await showChanges(window.editor);
    await pressInRow(row('a.txt'), 'Accept', 'dblclick');
    await gone('a.txt');
    await row('b.txt').click();
    await lenses(window.editor, 'Accept file').dblclick();
    await gone('b.txt');
    await diffLine(window.editor, 'modified', 'c.txt').waitFor();
    await page.locator('.editor-actions').getByRole('button', { name: 'Reject File' }).dblclick();
    await page.locator('.statusbar').getByText('ignored the second click').waitFor();
    await gone('c.txt');
    await window.editor.runCommand('Belay: Hide Changes');
    await turn('Anything else?');

    assert.deepEqual(
      names.filter((name) => existsSync(join(window.root, name))),
      ['a.txt', 'b.txt'],
    );
    assert.deepEqual(
      (await logged('rejected')).map(({ changed }) => changed.paths),
      [['c.txt']],
    );

    const count = async () =>
      JSON.parse((await belay(['sessions', '--json'], { cwd: window.root, env: window.env })).stdout).length;
    const before = await count();
    await panel().locator('.answer').last().hover();
    await button(/^Fork from step/)
      .last()
      .dblclick();
    await panel().getByText('Forked here').waitFor();
    await turn('In the fork');
    assert.equal(await count(), before + 1);
  });
});
