// `npm run screenshots`: pictures each state of a real run in three themes, and renews docs/images.
import { copyFileSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  card,
  changeRow,
  FIX,
  fixingSteps,
  lenses,
  openFile,
  openPanel,
  pick,
  say,
  showChanges,
} from '../test/editor/actions';
import { belay } from '../test/support/cli';
import { startEditor, type Editor } from '../test/support/editor';
import { testEngine } from '../test/support/engine';
import { git, sampleProject, tempFolder } from '../test/support/folders';
import { call, gate } from '../test/support/scenario';
import { scriptedModel, type ScriptedModel } from '../test/support/scripted-model';
import { animate } from './animation';

/** The side bar's widths. */
const [NARROW, WIDE] = [250, 420];
const IMAGES = join(__dirname, '../docs/images');
const SCREENS = join(__dirname, '../out/screens');
/** Each theme's name, and the class that it gives a webview. */
const THEMES = {
  light: ['Light Modern', 'vscode-light'],
  contrast: ['Dark High Contrast', 'vscode-high-contrast'],
  dark: ['Dark Modern', 'vscode-dark'],
};

async function main(): Promise<void> {
  const { dockerHost, image } = await testEngine();
  const folder = join(tempFolder(), 'cart');
  renameSync(sampleProject(), folder);
  const env = { DOCKER_HOST: dockerHost, BELAY_HOME: tempFolder() };
  const model = await scriptedModel();
  const settings = {
    'belay.model': 'compat/scripted-demo',
    'belay.baseUrl': model.url,
    'belay.image': image,
    'workbench.colorTheme': 'Dark Modern',
    'breadcrumbs.enabled': false,
    'diffEditor.renderSideBySide': false,
    'diffEditor.hideUnchangedRegions.enabled': true,
    'diffEditor.hideUnchangedRegions.contextLineCount': 6,
  };
  const editor = await startEditor({ folder, env, settings });
  try {
    await editor.page.setViewportSize({ width: 1280, height: 800 });
    await openPanel(editor);
    await resize(editor, WIDE);
    await stage(editor, model, folder);
    copyFileSync(join(SCREENS, 'trace-light.png'), join(IMAGES, 'trace.png'));
    // The animation comes last, because a first session's panel shows the engine's address.
    await editor.runCommand('View: Close All Editors');
    await editor.runCommand('Belay: New Session');
    await editor.panel.locator('textarea[placeholder^="Describe a task"]:focus').waitFor();
    await animate(editor, model, join(IMAGES, 'review.gif'));
  } finally {
    await editor.close();
    await model.close();
    while ((await belay(['rm', 'last'], { cwd: folder, env })).status === 0);
  }
}

async function stage(editor: Editor, model: ScriptedModel, folder: string): Promise<void> {
  const { page, panel } = editor;
  await picture(editor, 'empty');

  model.push(...fixingSteps);
  await say(editor, 'Fix the failing test');
  await panel.getByText('Checks pass').first().waitFor();
  await panel.getByRole('button', { name: 'Review', exact: true }).click();
  await card(editor, 'item.quantity').waitFor();
  await picture(editor, 'inline');
  await showChanges(editor);
  await changeRow(editor, 'cart.js').click();
  await lenses(editor, 'Accept').nth(1).waitFor();
  await picture(editor, 'diff');
  await editor.runCommand('Belay: Hide Changes');

  const source = join(folder, 'src/cart.js');
  writeFileSync(source, readFileSync(source, 'utf8').replace(FIX.old_text, 'sum + Number(item.price),'));
  git(folder, 'add', '.');
  await editor.runCommand('View: Close All Editors');
  await openFile(editor, 'src/cart.js:12', 'cart.js');
  await card(editor, 'Conflict').waitFor();
  await picture(editor, 'conflict');
  git(folder, 'reset', '--hard', '--quiet');
  await card(editor, 'Conflict').waitFor({ state: 'detached' });

  const items = [
    { text: 'Find the callers of formatPrice', status: 'done' },
    { text: 'Add a currency argument', status: 'active' },
  ];
  const streaming = gate();
  model.push(
    {
      ...call('todo', { items }),
      text: 'It is in `src/cart.js:12`:\n\n```js\nconst price = formatPrice(1250); // cents\n```',
    },
    call('ask_user', { question: 'Which currency is the default?', choices: ['USD', 'EUR'] }),
    { text: 'Dollars stay the default.', gate: streaming.opened, fault: 'cut' },
    { status: 402, body: { error: { message: 'Insufficient credits.' } } },
  );
  await say(editor, 'Support other currencies');
  await panel.getByRole('button', { name: 'USD' }).waitFor();
  await picture(editor, 'question');
  await panel.getByRole('button', { name: 'USD' }).click();
  await panel.getByText(/^Dollars/).waitFor();
  await picture(editor, 'streaming');
  streaming.open();
  await panel.getByRole('button', { name: 'Retry' }).waitFor();
  await picture(editor, 'error');
  model.push(call('todo', { items: [] }), { text: '`formatPrice` can take a currency, with dollars as the default.' });
  await panel.getByRole('button', { name: 'Retry' }).click();
  await panel.getByText('can take a currency').waitFor();

  await editor.runCommand('Belay: Show Trace');
  const trace = page.locator('iframe.webview:not([src*=webviewView])').contentFrame().frameLocator('#active-frame');
  await trace.getByText('npm test').first().waitFor();
  await picture(editor, 'trace');
}

async function picture(editor: Editor, state: string): Promise<void> {
  const panel = editor.page.locator('iframe.webview[src*=webviewView]').contentFrame().frameLocator('#active-frame');
  for (const [name, [theme, className]] of Object.entries(THEMES)) {
    await editor.runCommand('Preferences: Color Theme');
    await editor.page.locator('.quick-input-box input[placeholder*="Color Theme"]').fill(theme);
    await pick(editor, new RegExp(`^${theme}`));
    await panel.locator(`body.${className}`).waitFor();
    for (const width of [NARROW, WIDE]) {
      await resize(editor, width);
      await editor.screenshot(join(SCREENS, `${state}-${name}${width === NARROW ? '-narrow' : ''}.png`));
    }
  }
}

async function resize({ page }: Editor, width: number): Promise<void> {
  const sideBar = (await page.locator('.part.sidebar').boundingBox())!;
  await page.mouse.move(sideBar.x + sideBar.width + 1, 400);
  await page.mouse.down();
  await page.mouse.move(sideBar.x + width + 1, 400, { steps: 4 });
  await page.mouse.up();
  await page.mouse.move(250, 15);
}

main().catch((error: unknown) => {
  console.error(error);
  process.exitCode = 1;
});
