import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeFiles } from '../support/folders';
import { png } from '../support/images';
import { gate } from '../support/scenario';
import { openFile, pressInRow } from './actions';
import { sharedWindow } from './shared-window';

describe('the composer, in the editor', () => {
  const window = sharedWindow();
  const box = () => window.editor.panel.getByRole('textbox');
  const option = (name: string | RegExp) => window.editor.panel.getByRole('option', { name }).first();
  const chip = (label: string) => window.editor.panel.getByRole('button', { name: `Remove ${label}`, exact: true });
  const idle = () => window.editor.panel.getByRole('button', { name: 'Stop' }).waitFor({ state: 'detached' });

  async function mention(query: string, name: string | RegExp): Promise<void> {
    await box().fill(`${await box().inputValue()}@${query}`);
    await option(name).click();
  }
  const transfer = (type: 'paste' | 'drop', name: string, bytes: Buffer) =>
    box().evaluate(
      (target, [type, name, bytes]) => {
        const page = target.ownerDocument.defaultView;
        const data = new page.DataTransfer();
        data.items.add(new page.File([new page.Uint8Array(bytes)], name));
        const Kind = type === 'paste' ? page.ClipboardEvent : page.DragEvent;
        target.dispatchEvent(new Kind(type, { clipboardData: data, dataTransfer: data, bubbles: true }));
      },
      [type, name, [...bytes]] as const,
    );

  it('sends what is mentioned, added and pasted, but no secret, and then what was queued', async () => {
    const { editor, root, model, script } = window;
    const { page, panel } = editor;
    writeFiles(root, {
      '.env': 'TOKEN=in-the-env-file\n',
      'src/broken.js': 'let = = 1;\nexport function findMe() {\n  return 42;\n}\n',
      'deploy.pem': '-----BEGIN PRIVATE KEY-----\nin-the-key-file\n',
      '.belay/skills/tidy/SKILL.md': '---\nname: tidy\ndescription: Tidies up\n---\nTidy.\n',
    });
    await openFile(editor, 'src/broken.js', 'broken.js');
    await page.locator('.view-line', { hasText: 'return' }).click({ clickCount: 3 });
    await editor.runCommand('Belay: Add to Chat');
    await chip('src/broken.js:3').waitFor();
    await page.locator('.squiggly-error').first().waitFor();

    await box().fill('@env');
    await panel.getByText('No match').waitFor();
    await box().clear();
    await mention('findM', /^findMe/);
    await mention('crtjs', /^cart\.js/);
    await mention('test/', /^test\s*$/);
    await mention('prob', /^Problems/);
    await mention('diff', /^Git diff/);
    await mention('deploy', /^deploy/);
    await transfer('paste', 'shot.png', png(40, 30));
    await panel.locator('.composer canvas[width="40"]').waitFor();
    await transfer('drop', 'fake.png', Buffer.from([1, 0, 2]));
    await panel.getByRole('alert').getByText('fake.png cannot be attached').waitFor();
    await box().press('Enter');
    await panel.getByRole('alert').getByText('deploy.pem is withheld as a secret').waitFor();
    await chip('deploy.pem').click();

    const answer = gate();
    script.push(async () => (await answer.opened, { text: 'Seen.' }), { text: 'Tidied.' });
    const first = model.nextRequest();
    await box().press('Enter');
    const { text, raw } = await first;
    const attached = Object.fromEntries(
      [...text.matchAll(/<attachment from="(.*?)">\n(.*?)\n<\/attachment>/gs)].map(([, from, body]) => [from, body]),
    );
    assert.equal(attached['src/broken.js:3'], '  return 42;\n');
    assert.equal(attached['src/broken.js:2-4'], 'export function findMe() {\n  return 42;\n}\n');
    assert.match(attached['src/cart.js'], /^\/\/ All amounts are whole cents/);
    assert.equal(attached['test/'], 'test/cart.test.js');
    assert.match(attached['Problems'], /^src\/broken.js:1:\d+: error: /);
    assert.match(attached['Git diff'], /\+export function findMe/);
    assert.doesNotMatch(raw, /in-the-(env|key)-file/);
    assert.ok(raw.includes(png(40, 30).toString('base64')));
    await panel.locator('.user canvas[width="40"]').waitFor();

    await box().fill('/tidy the cart');
    await box().press('Alt+Enter');
    await panel.getByText('Queued for after this turn').waitFor();
    answer.open();
    await panel.getByText('Tidied.').waitFor();
    assert.match(model.requests.at(-1)!.text, /Seen\..*Use the skill "tidy"\. the cart/s);
    await idle();

    await panel.getByText(/Withheld from the agent as secrets: .*deploy\.pem/).waitFor();
    await editor.runCommand('Belay: Show Changes');
    const row = (text: string | RegExp) => page.locator('.part.sidebar .monaco-list-row', { hasText: text });
    await row('Hidden from the agent').click();
    await pressInRow(row('deploy.pem'), 'Include in Sandbox');
    await editor.runCommand('Belay: Hide Changes');
    await page.getByText('From the next turn on, the sandbox has deploy.pem').first().waitFor();
    assert.deepEqual(JSON.parse(readFileSync(join(root, '.belay/config.json'), 'utf8')).include, ['deploy.pem']);

    await box().fill('/');
    await option(/^\/explain/).waitFor();
    await box().fill('/ne');
    await box().press('Enter');
    await panel.getByText('Tidied.').waitFor({ state: 'detached' });
    assert.equal(await box().inputValue(), '');
  });
});
