import { spawnSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { chromium, errors, type FrameLocator, type Page } from 'playwright-core';
import { prepareProfile, startCodeServer } from '../../scripts/rig/code-server.mjs';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { tempFolder } from './folders';

/** What `npm run package` builds. */
const packagedVsix = join(__dirname, '../../out/belay.vsix');

export interface EditorOptions {
  /** Left out, the window has no folder open. */
  folder?: string;
  /** A .code-workspace file, in place of `folder`. */
  workspace?: string;
  /** Added to the extension host's environment. By default, BELAY_HOME is a new folder and set-up contacts no preset. */
  env?: Record<string, string | undefined>;
  settings?: Record<string, unknown>;
  /** The package to install: `packagedVsix`, unless there is a `developmentPath`. */
  vsix?: string;
  /** A built extension's folder, loaded as it is. */
  developmentPath?: string;
  /** With `developmentPath`: a module whose `run()` the extension host calls. */
  testsPath?: string;
}

export interface Editor {
  page: Page;
  /** The document of the webview that is showing. It stays valid across reloads. */
  panel: FrameLocator;
  /** Picks a command in the palette by its whole title, such as "Belay: New Task". */
  runCommand(title: string): Promise<void>;
  /** Reloads the window, which starts a new extension host. */
  reload(): Promise<void>;
  /** Resolves once unsaved text would survive a reload: the editor backs it up a while after the last key. */
  backedUp(text: string): Promise<unknown>;
  /** Adds to the user's settings file, which the editor reads at the next reload. */
  setSettings(settings: Record<string, unknown>): void;
  screenshot(file: string): Promise<void>;
  close(): Promise<void>;
}

const PATIENCE_MS = 60_000;

/** Real VS Code with a profile of its own, in a real browser. Starting is slow, so share one across a suite. */
export async function startEditor(options: EditorOptions): Promise<Editor> {
  const [executablePath] = await requirePrograms('chromium');
  const profile = tempFolder();
  const server = await startCodeServer({
    profile,
    settings: { 'workbench.reduceMotion': 'on', 'editor.minimap.enabled': false, ...options.settings },
    env: { BELAY_HOME: tempFolder(), BELAY_SETUP_SERVERS: 'none', ...options.env },
    vsix: options.developmentPath && !options.vsix ? undefined : resolve(options.vsix ?? packagedVsix),
  });
  // Emulating a GPU costs more than drawing without one.
  const launching = chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-software-rasterizer'] });
  const close = () => launching.then((browser) => browser.close()).finally(server.stop);
  try {
    const page = await (await launching).newPage({ viewport: { width: 1440, height: 900 }, reducedMotion: 'reduce' });
    page.setDefaultTimeout(PATIENCE_MS);
    // A page that is leaving may take its dialog along. The rejection would make Mocha drop all later tests.
    page.on('dialog', (dialog) => void dialog.accept().catch(() => undefined));
    await page.goto(`${server.origin}/login?to=/healthz`);
    await page.locator('input[name=password]').fill(server.password);
    await Promise.all([page.waitForURL(`${server.origin}/healthz*`), page.keyboard.press('Enter')]);
    await page.goto(windowAddress(server.origin, options));
    if (!options.testsPath) await workbenchReady(page);
    return {
      page,
      panel: page.locator('iframe.webview:visible').contentFrame().frameLocator('#active-frame'),
      runCommand: (title) => runCommand(page, title),
      async reload() {
        // The command saves the window's state first, which the browser's own reload does not wait for.
        await Promise.all([page.waitForEvent('load'), runCommand(page, 'Developer: Reload Window')]);
        await workbenchReady(page);
      },
      backedUp: (text) => waitFor(`a backup of "${text}"`, () => hasBackup(profile, text), PATIENCE_MS / 1000),
      setSettings: (settings) => void prepareProfile(profile, settings),
      async screenshot(file) {
        mkdirSync(dirname(file), { recursive: true });
        await page.screenshot({ path: file });
      },
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

function hasBackup(profile: string, text: string): boolean {
  return spawnSync('grep', ['-rlF', '--', text, join(profile, 'data')]).stdout.includes('Backups');
}

function windowAddress(origin: string, { folder, workspace, developmentPath, testsPath }: EditorOptions): string {
  const payload = Object.entries({ extensionDevelopmentPath: developmentPath, extensionTestsPath: testsPath }).flatMap(
    ([name, path]) => (path ? [[name, `vscode-remote://${new URL(origin).host}${encodeURI(resolve(path))}`]] : []),
  );
  const window = new URLSearchParams(workspace ? { workspace } : folder ? { folder } : { ew: 'true' })
    .toString()
    .replaceAll('+', '%20');
  return `${origin}/?${window}&payload=${encodeURIComponent(JSON.stringify(payload))}`;
}

async function workbenchReady(page: Page): Promise<void> {
  // VS Code sets this mark once it has read the manifests of the installed extensions.
  await page.waitForFunction(`performance.getEntriesByName('code/didLoadExtensions').length > 0`);
  await page.locator('.monaco-workbench .part.statusbar').waitFor();
}

/** False if one of the steps meets its timeout, so that `waitFor` can try them all again. */
export async function endsInTime(steps: () => Promise<void>): Promise<boolean> {
  try {
    await steps();
    return true;
  } catch (error) {
    if (!(error instanceof errors.TimeoutError)) throw error;
    return false;
  }
}

/**
 * The palette closes when anything else takes the focus, and lists only the commands that were enabled when it
 * opened. So it is opened afresh until the command is there to click.
 */
async function runCommand(page: Page, title: string): Promise<void> {
  const palette = page.locator('.quick-input-widget');
  const wholeTitle = new RegExp(`^${title.replace(/[^\w ]/g, '\\$&')}$`);
  const label = palette.locator('.label-name', { hasText: wholeTitle });
  const briefly = { timeout: 4000 };
  const offered = async () => {
    const isOffered = await endsInTime(async () => {
      await page.keyboard.press('F1');
      await palette.locator('.quick-input-box input').fill(`>${title}`, briefly);
      await label.first().click({ ...briefly, trial: true });
    });
    if (!isOffered && (await palette.isVisible())) await page.keyboard.press('Escape');
    return isOffered;
  };
  // The real click is never repeated: a command must not run twice.
  await waitFor(`"${title}" in the command palette`, offered, PATIENCE_MS / 1000);
  await label.first().click({ noWaitAfter: true });
}
