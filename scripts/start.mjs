// `npm start`. It starts in a fresh clone, so it and all it imports at the top use only Node's own modules.
import { spawn } from 'node:child_process';
import { cpSync, existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { cachePath } from './rig/cache.mjs';
import { prepareProfile, startCodeServer } from './rig/code-server.mjs';
import { engineForThisProcess, privateDockerHost } from './rig/engine.mjs';
import { workImage } from './rig/images.mjs';
import { defaultImage, installNodePackages } from './rig/node-packages.mjs';
import { findProgram, run } from './rig/programs.mjs';
import { requirePrograms } from './rig/system-packages.mjs';

const hasDisplay = process.platform !== 'linux' || Boolean(process.env.DISPLAY || process.env.WAYLAND_DISPLAY);

try {
  process.chdir(join(import.meta.dirname, '..'));
  await installNodePackages();
  await run(process.execPath, ['scripts/package.mjs'], { show: true });
  const window = { folder: await sampleCopy(), vsix: resolve('out/belay.vsix'), ...(await engineSettings()) };
  const code = hasDisplay && desktopCode();
  await (code ? openOnDesktop(code, window) : openInBrowser(window));
} catch (error) {
  console.error(error.message);
  process.exit(1);
}

/** Kept between runs, with whatever was accepted into it, so that its sessions can be resumed. */
async function sampleCopy() {
  const folder = cachePath('start/sample-project');
  if (existsSync(join(folder, '.git/index'))) return folder;
  await requirePrograms('git');
  cpSync('examples/sample-project', folder, { recursive: true });
  const settings = ['user.name=Sample', 'user.email=sample@example.invalid', 'commit.gpgSign=false'];
  const git = (...args) => run('git', ['-C', folder, ...settings.flatMap((setting) => ['-c', setting]), ...args]);
  await git('init');
  await git('add', '--all');
  await git('commit', '--no-verify', '--message', 'Add a shopping cart');
  return folder;
}

/** On the user's own engine, Belay needs no help: it finds the engine and pulls its image itself. */
async function engineSettings() {
  const untouched = { env: {}, settings: { 'belay.image': undefined } };
  try {
    const dockerHost = await engineForThisProcess();
    if (dockerHost !== privateDockerHost()) return untouched;
    const image = await workImage(dockerHost, await defaultImage());
    return { env: { DOCKER_HOST: dockerHost }, settings: { 'belay.image': image } };
  } catch (error) {
    const instead =
      'The editor will open. To work without an engine, in a weaker sandbox, set belay.sandbox to "local".';
    console.error(`${error.message}\n${instead}`);
    return untouched;
  }
}

function desktopCode() {
  // In a remote window's terminal, `code` only passes messages to that window. As root, it refuses to start.
  if (process.env.VSCODE_IPC_HOOK_CLI || process.getuid?.() === 0) return undefined;
  const onMac = '/Applications/Visual Studio Code.app/Contents/Resources/app/bin/code';
  return findProgram('code') ?? [onMac].find(existsSync);
}

async function openOnDesktop(code, { folder, vsix, env, settings }) {
  const profile = prepareProfile(cachePath('start/desktop'), settings);
  await run(code, [...profile, '--install-extension', vsix, '--force']);
  await run(code, [...profile, '--new-window', '--disable-workspace-trust', folder], {
    env: { ...process.env, ...env },
  });
  console.log(`\nOpened ${folder} in VS Code. Run "Belay: New Task" from the command palette.`);
}

async function openInBrowser({ folder, ...options }) {
  const { origin, password, ended } = await startCodeServer({ profile: cachePath('start/browser'), ...options });
  const address = `${origin}/?folder=${encodeURIComponent(folder)}`;
  console.log(`\nBelay is running at ${address}\nPassword: ${password}`);
  console.log('Run "Belay: New Task" from the command palette (F1). Ctrl-C stops.');
  const opener = hasDisplay && findProgram(process.platform === 'darwin' ? 'open' : 'xdg-open');
  if (opener) spawn(opener, [address], { stdio: 'ignore', detached: true }).unref();
  throw new Error(`code-server ended:\n${await ended()}`);
}
