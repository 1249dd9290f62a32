import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

const NAMES = ['chromium', 'chromium-browser', 'chromium-headless-shell', 'google-chrome', 'chrome'];
/** Debian's launcher on the PATH needs settings in /etc, which the sandbox without Docker does not show. */
const DEBIAN_FOLDER = '/usr/lib/chromium';

/** On the PATH, or wherever any version of Playwright has installed one. */
export function findChromium(): string {
  const { PATH = '', HOME = '', PLAYWRIGHT_BROWSERS_PATH } = process.env;
  const installed = [PLAYWRIGHT_BROWSERS_PATH ?? '/ms-playwright', join(HOME, '.cache/ms-playwright')]
    .flatMap((folder) => within(folder, 'chromium'))
    .flatMap((folder) => within(folder, 'chrome'));
  const found = [DEBIAN_FOLDER, ...PATH.split(':'), ...installed]
    .flatMap((folder) => [...NAMES, 'chrome-headless-shell', 'headless_shell'].map((name) => join(folder, name)))
    .find((file) => existsSync(file));
  if (found) return found;
  throw new Error('The sandbox has no Chromium. Ask the user to add "chromium" to "packages" in .belay/config.json.');
}

function within(folder: string, prefix: string): string[] {
  try {
    return readdirSync(folder).flatMap((name) => (name.startsWith(prefix) ? [join(folder, name)] : []));
  } catch {
    return [];
  }
}
