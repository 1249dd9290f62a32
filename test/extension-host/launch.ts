// Runs the tests of this folder inside a real extension host: code-server's, or with --desktop, desktop VS Code's.
// The window has a copy of the sample project open, and Belay is pointed at the test engine and an empty store.
import { copyFileSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { cachePath } from '../../scripts/rig/cache.mjs';
import { prepareProfile } from '../../scripts/rig/code-server.mjs';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { startEditor } from '../support/editor';
import { testEngine } from '../support/engine';
import { sampleProject, tempFolder } from '../support/folders';

const root = join(__dirname, '../..');
const modelExtension = join(__dirname, 'model-extension');
const testsPath = join(__dirname, 'runner.cjs');
// As deep in the checkout as the sources are, so that their paths from __dirname still hold.
const bundle = join(root, 'out/extension-host/tests.cjs');
const reportFolder = tempFolder();
const countsFile = join(reportFolder, 'counts.json');
const outputFile = join(reportFolder, 'output.txt');

async function main(): Promise<void> {
  await bundleTests();
  const { dockerHost, image } = await testEngine();
  const window = {
    folder: sampleProject(),
    settings: { 'belay.image': image },
    env: {
      DOCKER_HOST: dockerHost,
      BELAY_HOME: tempFolder(),
      BELAY_SETUP_SERVERS: 'none',
      BELAY_TEST_DOCKER_HOST: dockerHost,
      BELAY_TEST_BUNDLE: bundle,
      BELAY_TEST_REPORT_FOLDER: reportFolder,
    },
  };
  try {
    await (process.argv.includes('--desktop') ? runOnDesktop(window) : runInBrowser(window));
  } finally {
    if (existsSync(outputFile)) console.log(readFileSync(outputFile, 'utf8'));
  }
  if (process.env.BELAY_TEST_COUNTS) copyFileSync(countsFile, process.env.BELAY_TEST_COUNTS);
  const { passed, failed } = JSON.parse(readFileSync(countsFile, 'utf8'));
  if (failed > 0 || passed === 0) process.exitCode = 1;
}

async function bundleTests(): Promise<void> {
  const files = readdirSync(__dirname, { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('.test.ts'),
  );
  const contents = files.sort().map((name) => `import ${JSON.stringify(`./${name}`)};`);
  await build({
    stdin: { contents: contents.join('\n'), resolveDir: __dirname },
    outfile: bundle,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'cjs',
    logLevel: 'warning',
  });
}

interface TestWindow {
  folder: string;
  settings: Record<string, unknown>;
  env: Record<string, string>;
}

async function runInBrowser(window: TestWindow): Promise<void> {
  // A window in the browser takes only one extension under development, so the other is installed.
  const vsix = join(tempFolder(), 'models.vsix');
  const { createVSIX } = await import('@vscode/vsce');
  await createVSIX({
    cwd: modelExtension,
    packagePath: vsix,
    dependencies: false,
    allowMissingRepository: true,
    skipLicense: true,
  });
  const editor = await startEditor({ ...window, vsix, developmentPath: root, testsPath });
  try {
    await waitFor('the extension host to start the tests', () => existsSync(outputFile), 120);
    await waitFor('the extension host to finish the tests', () => existsSync(countsFile), 600);
  } finally {
    await editor.close();
  }
}

async function runOnDesktop({ folder, settings, env }: TestWindow): Promise<void> {
  const { runTests } = await import('@vscode/test-electron');
  await runTests({
    cachePath: cachePath('vscode'),
    extensionDevelopmentPath: [root, modelExtension],
    extensionTestsPath: testsPath,
    extensionTestsEnv: env,
    launchArgs: [folder, ...prepareProfile(tempFolder(), settings)],
  });
}

main().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
