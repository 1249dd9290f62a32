import assert from 'node:assert/strict';
import { writeFiles } from '../support/folders';
import { bash } from '../support/scenario';
import { changeRow, pressInRow, say, showChanges } from './actions';
import { sharedWindow } from './shared-window';

describe("the sandbox's setup and the user's own, in the editor", () => {
  const window = sharedWindow();
  const button = (name: string) => window.editor.panel.getByRole('button', { name, exact: true });

  it('offers the install command after an accept, and Set Up Checks where there are no checks', async () => {
    const { editor, model, root, script } = window;
    writeFiles(root, { '.belay/config.json': '{ "setup": false, "checks": false }', 'core/Cargo.toml': '' });
    script.push(bash('printf "[dependencies]\\na = \\"1\\"\\n" >core/Cargo.toml; touch note.txt'));
    await say(editor, 'Add a dependency');
    await button('Set Up Checks').click();
    await editor.panel.getByText("Belay's plan for the sandbox").first().waitFor();
    await editor.panel.getByText('Done.', { exact: true }).nth(1).waitFor();
    assert.match(JSON.stringify(model.requests.at(-1)), /core\/ \(Rust\)/);
    await button('Set Up Checks').waitFor();
    await editor.screenshot('out/screens/set-up-sandbox.png');

    await button('Accept All').click();
    const toast = editor.page.locator('.notification-list-item', { hasText: 'run in core: cargo fetch' });
    await toast.getByRole('button', { name: 'Put in Terminal' }).click();
    await editor.page
      .locator('.xterm-rows')
      .getByText(/core\W+cargo\sfetch/)
      .first()
      .waitFor();
    await editor.runCommand('Terminal: Kill All Terminals');
  });

  it('leads from a proposed config, through its accept, to checks that pass', async () => {
    const { editor, root, script } = window;
    writeFiles(root, { '.belay/config.json': '{ "setup": false, "checks": ["no-such-program"] }' });
    script.push(bash(`touch new.txt; echo '{ "setup": false, "checks": ["true"] }' >.belay/config.json`));
    await say(editor, 'Make the tests run');
    const advice = editor.panel.locator('.checks').getByText('applies once you accept it');
    await advice.waitFor({ state: 'attached' });
    await button('Stop').waitFor({ state: 'hidden' });
    await editor.panel.locator('.checks summary').first().click();
    await advice.waitFor();
    assert.equal(await button('Set Up Checks').count(), 0);
    await editor.screenshot('out/screens/proposed-config.png');

    await showChanges(editor);
    await pressInRow(changeRow(editor, 'config.json'), 'Accept');
    await button('Run Checks').click();
    await editor.panel.locator('.checks').getByText('Checks pass').waitFor();
  });
});
