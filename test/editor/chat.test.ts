import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { AxeResults } from 'axe-core';
import type { Page } from 'playwright-core';
import type { HostMessage } from '../../src/harness/protocol/panel-messages';
import { say } from './actions';
import { fullPage, itsDiff, otherPages, otherStatus } from './full-page';
import { sharedWindow } from './shared-window';

describe('the chat', () => {
  const window = sharedWindow();

  it('shows what sed changed, colours code, and opens links at their line and only in the project', async () => {
    const { panel, page } = window.editor;
    window.script.push(
      { calls: [{ name: 'bash', args: { command: "sed -i '1i // Amounts are cents.' src/cart.js" } }] },
      { text: 'See `cart.js:3`, [the manifest](package.json#L2) and `../other/a.js:1`.\n\n```js\nconst a = 1;\n```' },
    );
    await say(window.editor, 'Add a comment');
    await panel.locator('.mini-diff .added', { hasText: '+// Amounts are cents.' }).waitFor();
    await panel.locator('.hljs-keyword', { hasText: 'const' }).waitFor();
    await panel.locator('.meter', { hasText: 'Context 120 tokens' }).waitFor();
    for (const [name, tab, line] of [
      ['cart.js:3', 'cart.js (Proposed)', 3],
      ['the manifest', 'package.json', 2],
    ] as const) {
      await panel.getByRole('button', { name }).click();
      await page.locator('.tab.active', { hasText: tab }).waitFor();
      await page.locator('.statusbar').getByText(`Ln ${line},`).waitFor();
    }
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await panel.getByRole('button', { name: 'Copy code' }).press('Enter');
    await panel.getByRole('button', { name: 'Copied' }).waitFor();
    assert.equal(await page.evaluate('navigator.clipboard.readText()'), 'const a = 1;');
    await panel.getByRole('button', { name: '../other/a.js:1' }).press('Enter');
    await page.locator('.notification-list-item', { hasText: 'is outside the project' }).waitFor();
    await window.editor.screenshot('out/chat.png');
  });

  it('has no serious finding of axe in three themes, and fits 250 by 480 pixels, with everything on the page', async () => {
    const { editor } = window;
    const page = await barePage(editor.page);
    const tell = (message: HostMessage) => page.evaluate((data) => globalThis.postMessage(data, '*'), message);
    const findings: string[] = [];
    try {
      await editor.runCommand('Preferences: Color Theme');
      for (const [theme, kind] of [
        ['Light Modern', 'vscode-light'],
        ['Dark High Contrast', 'vscode-high-contrast'],
        ['Dark Modern', 'vscode-dark'],
      ] as const) {
        // The picker previews a theme, and Escape takes it back.
        await editor.page.locator('.quick-input-box input').fill(theme);
        await editor.panel.locator(`body[data-vscode-theme-name$="${theme}"]`).waitFor();
        const colours = await editor.panel.locator('html').getAttribute('style');
        await page.evaluate(`document.documentElement.style = ${JSON.stringify(colours)};
          document.documentElement.style.background = 'var(--vscode-sideBar-background)';
          document.body.className = '${kind}'`);
        for (const message of fullPage) await tell(message);
        await page.setViewportSize({ width: 250, height: 480 });
        for (const control of [page.getByRole('button', { name: 'Deny' }), page.locator('.meter')]) {
          const { x, y, width, height } = (await control.boundingBox())!;
          assert.ok(x + width <= 250 && y + height <= 480, `${String(control)} is out of view.`);
        }
        await page.screenshot({ path: `out/panel-${kind}-small.png` });
        await page.setViewportSize({ width: 400, height: 1700 });
        await tell(itsDiff);
        await page.locator('.hljs-keyword').first().waitFor();
        findings.push(...(await seriousFindings(page)).map((finding) => `${theme}: ${finding}`));
        await tell({ type: 'status', status: otherStatus });
        await page.evaluate(`document.querySelectorAll('details').forEach((each) => (each.open = true))`);
        findings.push(...(await seriousFindings(page)).map((finding) => `${theme}, unfolded: ${finding}`));
        await page.screenshot({ path: `out/panel-${kind}.png` });
        await page.evaluate(`document.querySelectorAll('details').forEach((each) => (each.open = false))`);
        for (const [name, messages] of Object.entries(otherPages)) {
          for (const message of messages) await tell(message);
          for (const width of [250, 700]) {
            await page.setViewportSize({ width, height: 700 });
            const found = [...(await seriousFindings(page)), ...(await page.evaluate<string[]>(CUT_OFF))];
            findings.push(...found.map((finding) => `${theme}, ${name}, ${width} px: ${finding}`));
            await page.screenshot({ path: `out/screens/panel-${name}-${kind}-${width}.png` });
          }
        }
        for (const message of otherPages.question!) await tell(message);
        await page.setViewportSize({ width: 250, height: 480 });
        for (const control of [page.getByLabel('Your answer'), page.getByRole('button', { name: 'Accept All' })])
          assert.ok(await control.evaluate(isOnTop), `${String(control)} is cut off.`);
        await page.screenshot({ path: `out/screens/panel-question-${kind}-short.png` });
        for (const message of fullPage) await tell(message);
        await tell({ type: 'status', status: otherStatus });
      }
      assert.equal(await page.getByText('The user edited a file.').count(), 0);
      assert.equal(
        await page.locator('.failure:not(.past) .message').textContent(),
        'The provider refused the request.',
      );
      assert.deepEqual(findings, []);
    } finally {
      await page.close();
      await editor.page.keyboard.press('Escape');
    }
  });
});

/** Names the controls and tray lines that reach past the page's side, or past any side of a box of the dock that clips. */
const CUT_OFF = `[...document.querySelectorAll('button, input, select, textarea, summary, .pending .parts > :not(.counts), .parts > :first-child')]
  .filter((control) => control.checkVisibility())
  .filter((control) => {
    const { left, right, top, bottom } = control.getBoundingClientRect();
    const boxes = ['.dock', '.tray', '.problem', '.parts'].map((box) => control.closest('.dock') && control.closest(box));
    const isOutside = (box) => left < box.left - 1 || right > box.right + 1 || top < box.top - 1 || bottom > box.bottom + 1;
    const overflows = control.matches('.button') && control.scrollWidth > control.clientWidth;
    return left < 0 || right > innerWidth || overflows || boxes.some((box) => box && isOutside(box.getBoundingClientRect()));
  })
  .map((control) => \`\${control.ariaLabel ?? control.textContent} is cut off\`)
  .concat([...document.querySelectorAll('.tray > *')].flatMap((line) => line.offsetHeight > (line.matches('.pending') ? 52 : 30) ? \`\${line.ariaLabel} has a line too many\` : []))`;

/** Runs in the page. Whether the top and the bottom of a control are in view without scrolling. */
function isOnTop(control: HTMLElement): boolean {
  const { x, y, width, height } = control.getBoundingClientRect();
  return [y + 1, y + height - 1].every((at) =>
    control.contains(control.ownerDocument.elementFromPoint(x + width / 2, at)),
  );
}

/** The built page beside the editor, with the test as its host. Every request is answered from the build. */
async function barePage(beside: Page): Promise<Page> {
  const page = await beside.context().browser()!.newPage();
  const body = `<!doctype html><html lang="en"><meta charset="utf-8"><title>Belay</title>
    <link rel="stylesheet" href="panel.css"><script defer src="panel.js"></script>
    <script>window.acquireVsCodeApi = () => ({ postMessage() {} })</script>`;
  await page.route('**', (route) => {
    const { pathname } = new URL(route.request().url());
    return route.fulfill(
      pathname === '/' ? { body, contentType: 'text/html' } : { path: join(__dirname, '../../dist', pathname) },
    );
  });
  await page.goto('http://localhost/');
  await page.evaluate(readFileSync(require.resolve('axe-core/axe.min.js'), 'utf8'));
  return page;
}

async function seriousFindings(page: Page): Promise<string[]> {
  const { violations } = await page.evaluate<AxeResults>(`axe.run({ resultTypes: ['violations'] })`);
  return violations
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .flatMap(({ id, nodes }) => nodes.map(({ target, any }) => `${id} at ${target.join()} ${any[0]?.message ?? ''}`));
}
