import assert from 'node:assert/strict';
import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { testEngine } from '../support/engine';
import { git, writeFiles } from '../support/folders';
import { CONVENTION, greeter, greetingCases, isProposer, proposal } from '../support/tuning';
import { answer, inTab, pick, sidePanel } from './actions';
import { sharedWindow } from './shared-window';

describe('evals, in the editor', () => {
  const window = sharedWindow();
  const start = () =>
    window.editor.page.locator('.monaco-dialog-box').getByRole('button', { name: 'Allow and Start' }).click();
  const toast = (text: string) => window.editor.page.locator('.notification-toast', { hasText: text });
  after(() => rmSync(join(window.env.BELAY_HOME, 'config.json'), { force: true }));

  it('makes a case of a commit, runs it, and leads from the report to a trace', async () => {
    const { editor, root } = window;
    writeFiles(root, {
      'two.cjs': 'module.exports = 2;\n',
      'two.test.cjs': "require('assert').equal(require('./two.cjs'), 2);\n",
    });
    git(root, 'add', '.');
    git(root, 'commit', '--quiet', '-m', 'Add the number two');
    try {
      await editor.runCommand('Belay: Make Eval Cases from History…');
      await answer(editor, '(1/3)', '1');
      await answer(editor, '(2/3)', 'node {tests}');
      await answer(editor, '(3/3)', 'mined');
      await start();
      await toast('Made 1 case').getByRole('button', { name: 'Run Evals' }).click();
      assert.match(readdirSync(join(root, 'mined')).join(), /^[\d-]+add-the-number-two-\w{7}$/);
      await answer(editor, 'Run Evals (1/2)', 'mined');
      await answer(editor, 'Run Evals (2/2)', 'compat/scripted');
      await start();
      await (
        await inTab(editor, 'Belay eval: mined')
      )
        .getByRole('row', { name: /add-the-number-two-\w+ 0\/3/ })
        .waitFor();
    } finally {
      git(root, 'reset', '--hard', '--quiet', 'HEAD~');
    }

    await editor.runCommand('View: Close All Editors');
    await editor.runCommand('Belay: Open Eval Report…');
    await pick(editor, 'mined');
    const report = await inTab(editor, 'Belay eval: mined');
    await report.locator('summary').first().click();
    await editor.screenshot('out/screens/eval-report.png');
    await report.getByRole('link', { name: 'Show Trace' }).first().click();
    await editor.page.getByRole('tab', { name: 'Trace' }).waitFor();
    await (await inTab(editor, 'Step 1: Done.')).getByText('Step 1: Done.').waitFor();
    await editor.runCommand('View: Close All Editors');
  });

  it('tunes under a cap that it has shown, and ends in a pending change', async () => {
    const { editor, root, env, script } = window;
    writeFiles(root, greetingCases((await testEngine()).image, ['ada', 'bob']));
    writeFiles(env.BELAY_HOME, { 'config.json': '{ "prices": { "compat/scripted": { "input": 1, "output": 1 } } }' });
    script.push(
      ...Array(20).fill((request) =>
        isProposer(request) ? proposal('Say it.', { 'AGENTS.md': CONVENTION }) : greeter(request),
      ),
    );
    await editor.runCommand('Belay: Tune Instructions…');
    await answer(editor, 'Tune Instructions (1/2)', '.belay/evals');
    await answer(editor, 'Tune Instructions (2/2)', '5');
    await editor.page.locator('.monaco-dialog-box').getByText('for at most $5.00').waitFor();
    await start();
    await toast('Tuning has changes').getByRole('button', { name: 'Review' }).click();
    const panel = await sidePanel(editor);
    await panel.getByText(/After: 100% \(95% interval: 21% to 100%\)/).waitFor();
    await editor.page
      .locator('.view-line', { hasText: /exclamation\smark/ })
      .first()
      .waitFor();
    await editor.screenshot('out/screens/tuned.png');
  });
});
