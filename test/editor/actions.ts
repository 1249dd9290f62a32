import type { FrameLocator, Locator } from 'playwright-core';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { endsInTime, type Editor } from '../support/editor';
import type { Step } from '../support/scripted-model';

export const FIX = { old_text: 'sum + item.price,', new_text: 'sum + item.price * item.quantity,' };
const EXTRA = {
  old_text: "  return '$' + (cents / 100).toFixed(2);",
  new_text: "  return (cents / 100).toLocaleString('en-US', { style: 'currency', currency: 'USD' });",
};

/** A model that mends the sample project's failing test, and also makes a change that nobody asked for. */
export const fixingSteps: Step[] = [
  { text: 'I’ll run the tests to see what fails.', calls: [{ name: 'bash', args: { command: 'npm test' } }] },
  { calls: [{ name: 'read', args: { path: 'src/cart.js' } }] },
  {
    reasoning: 'The test expects 13050 and gets 12350, so two of the three units of chalk are missing.',
    text: '`subtotal` adds each price once and ignores the quantity.',
    calls: [
      { name: 'edit', args: { path: 'src/cart.js', ...FIX } },
      { name: 'edit', args: { path: 'src/cart.js', ...EXTRA } },
      { name: 'bash', args: { command: 'npm test' } },
    ],
  },
  {
    text: 'All five tests pass.\n\n- `subtotal` now multiplies each price by its quantity.\n- `formatPrice` now groups thousands, as in **$1,250.00**.',
  },
];

export async function openPanel({ page, panel }: Editor): Promise<void> {
  await page.locator('.activitybar').getByRole('tab', { name: 'Belay' }).click();
  await panel.getByRole('textbox').waitFor();
}

export async function say({ panel }: Editor, text: string): Promise<void> {
  await panel.getByRole('button', { name: 'Send', exact: true }).waitFor();
  await panel.getByRole('textbox').fill(text);
  await panel.getByRole('textbox').press('Enter');
}

/** Types into the input box or picker with this title, and confirms. */
export async function answer({ page }: Editor, title: string, text: string): Promise<void> {
  const box = page.locator('.quick-input-widget', { has: page.locator('.quick-input-title', { hasText: title }) });
  await box.locator('.quick-input-box input').fill(text);
  await box.locator('.quick-input-box input').press('Enter');
}

export async function pick({ page }: Editor, text: string | RegExp): Promise<void> {
  // A pointer that rests on one row opens a hover, which covers the next.
  await page.mouse.move(0, 0);
  await page.locator('.quick-input-list .monaco-list-row', { hasText: text }).first().click();
}

/** A row shows its buttons only under the pointer, and moves away when a row above it comes or goes. */
export async function pressInRow(row: Locator, name: string, how: 'click' | 'dblclick' = 'click'): Promise<void> {
  await waitFor(`${name} to show in its row`, async () => {
    await row.hover();
    return endsInTime(() => row.getByRole('button', { name })[how]({ timeout: 5000 }));
  });
}

/** `place` may end in a line. The picker closes when anything takes the focus, so it is opened until it has served. */
export async function openFile({ page }: Editor, place: string, name: string): Promise<void> {
  const briefly = { timeout: 5000 };
  await waitFor(`${name} to open`, () =>
    endsInTime(async () => {
      await page.keyboard.press('F1');
      await page.locator('.quick-input-box input').fill(place, briefly);
      await page.locator('.quick-input-list .monaco-list-row', { hasText: name }).first().click(briefly);
      await page.locator('.tab.active', { hasText: name }).waitFor(briefly);
      await page.locator('.editor-instance .monaco-editor.focused').waitFor(briefly);
    }),
  );
}

/** The buttons with this title above the hunks of the open diff. */
export function lenses({ page }: Editor, title: string): Locator {
  return page.locator('.codelens-decoration a:visible', { hasText: new RegExp(`^\\s*${title}$`) });
}

export function diffLine({ page }: Editor, side: 'original' | 'modified', text: string): Locator {
  return page.locator(`.monaco-diff-editor .editor.${side} .view-lines:not(.line-delete) > .view-line`, {
    hasText: text,
  });
}

/** The card in the user's own editor that has this text. A conflict's code has no-break spaces. */
export function card({ page }: Editor, text: string): Locator {
  const pattern = text.replace(/[^\w ]/g, '\\$&').replaceAll(' ', '\\s');
  return page.locator('.review-widget', { hasText: new RegExp(pattern) });
}

/** Opens the Changes view, which from then on shows whenever something waits. */
export async function showChanges(editor: Editor): Promise<void> {
  await editor.runCommand('Belay: Show Changes');
  await editor.page.locator('.sidebar .pane-header', { hasText: 'Changes' }).waitFor();
}

export function changeRow({ page }: Editor, text: string | RegExp): Locator {
  return page.locator('.sidebar .monaco-list-row', { hasText: text }).first();
}

/** The panel's page while another webview may be open too, which `editor.panel` cannot tell apart. */
export function sidePanel(editor: Editor): Promise<FrameLocator> {
  return webviewWith(editor, '.dock');
}

/** The page in an editor tab: one of figures, or one that shows `text`. */
export function inTab(editor: Editor, text?: string): Promise<FrameLocator> {
  return webviewWith(editor, text === undefined ? 'main > h1' : `text=${text}`);
}

async function webviewWith({ page }: Editor, selector: string): Promise<FrameLocator> {
  let found: FrameLocator | undefined;
  const isFound = async () => {
    for (const name of await page
      .locator('iframe.webview:visible')
      .evaluateAll((all) => all.map((each: any) => each.name))) {
      const frame = page.frameLocator(`iframe.webview[name="${name}"]`).frameLocator('#active-frame');
      if (
        (await frame
          .locator(selector)
          .count()
          .catch(() => 0)) > 0
      )
        found = frame;
    }
    return found !== undefined;
  };
  await waitFor(`a webview with ${selector}`, isFound, 60);
  return found!;
}
