// `npm run screenshots`: makes the pictures in docs/images from a real run of the packaged extension.
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { fixingSteps, lenses, openPanel, say } from '../test/editor/actions';
import { belay } from '../test/support/cli';
import { startEditor, type Editor } from '../test/support/editor';
import { testEngine } from '../test/support/engine';
import { sampleProject, tempFolder } from '../test/support/folders';
import { scriptedModel } from '../test/support/scripted-model';

const PANEL_EDGE = 470;

async function main(): Promise<void> {
  const { dockerHost, image } = await testEngine();
  const folder = join(tempFolder(), 'cart');
  renameSync(sampleProject(), folder);
  const env = { DOCKER_HOST: dockerHost, BELAY_HOME: tempFolder() };
  const model = await scriptedModel(fixingSteps);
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
    await stageReview(editor);
    await editor.screenshot(join(__dirname, '../docs/images/review.png'));
  } finally {
    await editor.close();
    await model.close();
    await belay(['rm', 'last'], { cwd: folder, env });
  }
}

async function stageReview(editor: Editor): Promise<void> {
  const { page, panel } = editor;
  await page.setViewportSize({ width: 1360, height: 680 });
  await openPanel(editor);
  const sideBar = (await page.locator('.part.sidebar').boundingBox())!;
  await page.mouse.move(sideBar.x + sideBar.width + 1, 400);
  await page.mouse.down();
  await page.mouse.move(PANEL_EDGE, 400, { steps: 4 });
  await page.mouse.up();

  await say(editor, 'Fix the failing test');
  await panel.getByText('All five tests pass.').waitFor();
  await panel.getByRole('button', { name: 'Review src/cart.js' }).click();
  await lenses(editor, 'Accept').nth(1).waitFor();
  await editor.runCommand('Notifications: Clear All Notifications');
  await page.mouse.move(900, 630);
}

main().catch((error: unknown) => {
  console.error(error);
  process.exitCode = 1;
});
