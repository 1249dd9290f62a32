import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { bash } from '../support/scenario';
import { diffLine, say } from './actions';
import { sharedWindow } from './shared-window';

describe('rules in the editor', () => {
  const window = sharedWindow();

  it('drafts a rule from "Create Rule", opens it as a diff, drafts it again once rejected, and tests it once accepted', async () => {
    const { page, panel, runCommand, screenshot } = window.editor;
    const cli = (...args: string[]) => belay(args, { cwd: window.root, env: window.env });
    window.script.push(bash(`echo 'console.log(subtotal);' >> src/cart.js`), { text: 'It is logged.' });
    await say(window.editor, 'Log the subtotal');
    await panel.getByText('It is logged.').first().waitFor();
    await waitFor(
      'the rejection',
      async () => (await cli('reject', 'last', '--reason', 'We never print')).status === 0,
    );

    const message = 'Library code does not print. Return the value.';
    const draft = { kind: 'pattern', name: 'no-console', paths: ['src'], pattern: 'console\\.log\\(', message };
    window.script.push({ text: JSON.stringify(draft) });
    const button = panel.getByRole('button', { name: 'Create Rule' });
    await button.waitFor();
    await screenshot('out/rules/offer.png');
    await button.click();
    await diffLine(window.editor, 'modified', 'pattern:').waitFor();
    await button.waitFor({ state: 'hidden' });
    await screenshot('out/rules/drafted.png');

    const path = '.belay/rules/no-console.md';
    assert.equal((await cli('reject', 'last', path)).status, 0);
    await runCommand('View: Close All Editors');
    window.script.push({ text: JSON.stringify(draft) });
    await button.click();
    await diffLine(window.editor, 'modified', 'pattern:').waitFor();
    await button.waitFor({ state: 'hidden' });

    assert.equal((await cli('accept', 'last', path)).status, 0);
    assert.match(readFileSync(join(window.root, path), 'utf8'), /console\.log\(subtotal\);/);
    await runCommand('Belay: Test Rules');
    await page.locator('.view-line', { hasText: /passes\sits\sexamples/ }).waitFor();
  });
});
