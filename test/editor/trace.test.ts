import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { tempFolder } from '../support/folders';
import { call, gate } from '../support/scenario';
import { answer, say } from './actions';
import { sharedWindow } from './shared-window';

describe('the trace tab', () => {
  const window = sharedWindow();

  it('follows a running session, opens the inspector, and exports', async () => {
    const { editor, script } = window;
    const { page } = editor;
    const held = gate();
    script.push({ ...call('read', { path: 'src/cart.js' }), hold: held.opened }, { text: 'It adds prices.' });
    await say(editor, 'What does the cart do?');
    await editor.runCommand('Belay: Show Trace');
    const tab = page.locator('iframe.webview:not([src*=webviewView])');
    const trace = tab.contentFrame().frameLocator('#active-frame');
    await trace.getByRole('treeitem', { name: /Request for step 1.*running/ }).waitFor();
    held.open();
    await trace.getByRole('treeitem', { name: 'Turn ended: done' }).waitFor();

    await trace.getByRole('searchbox').fill('item.price');
    await trace.getByText(/^1 of \d+ rows$/).waitFor();
    await trace.getByRole('treeitem', { name: 'read src/cart.js' }).click();
    await trace.getByRole('tree').press('Enter');
    await trace.getByRole('heading', { name: 'Step 1' }).waitFor();
    await trace.getByRole('button', { name: 'Timeline' }).click();
    await trace.getByRole('region', { name: 'Details' }).getByText('item.price').waitFor();

    const file = join(tempFolder(), 'trace.html');
    await trace.getByRole('button', { name: 'Export…' }).click();
    await page.locator('.quick-input-list .monaco-list-row').first().waitFor();
    await answer(editor, 'Export Trace', file);
    // The editor's file dialog ignores Enter while it lists a folder.
    await waitFor('the dialog to take the name', async () => {
      const isOpen = await page.locator('.quick-input-title', { hasText: 'Export Trace' }).isVisible();
      if (isOpen) await page.keyboard.press('Enter');
      return !isOpen;
    });
    await page.locator('.notification-toast', { hasText: 'Known secrets are redacted' }).waitFor();
    assert.match(readFileSync(file, 'utf8'), /Step 2: It adds prices\./);
    await editor.runCommand('Notifications: Clear All Notifications');
    await editor.runCommand('View: Close All Editors');
    await tab.waitFor({ state: 'detached' });
  });
});
