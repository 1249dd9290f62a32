import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cachePath, exclusively } from './cache.mjs';
import { findProgram, run, startServer } from './programs.mjs';

/** Keeps the welcome page, tips and the built-in chat out of the way. */
const quietSettings = {
  'workbench.startupEditor': 'none',
  'workbench.tips.enabled': false,
  'workbench.welcomePage.walkthroughs.openOnInstall': false,
  'workbench.secondarySideBar.defaultVisibility': 'hidden',
  'chat.disableAIFeatures': true,
  'extensions.ignoreRecommendations': true,
  'extensions.autoCheckUpdates': false,
  'git.openRepositoryInParentFolders': 'never',
  'remote.autoForwardPorts': false,
  'telemetry.telemetryLevel': 'off',
  'typescript.disableAutomaticTypeAcquisition': true,
  'json.schemaDownload.enable': false,
  'npm.fetchOnlinePackageInfo': false,
};

/** Starts VS Code for the browser on a free loopback port, with all its state under `profile`. */
export async function startCodeServer({ profile, settings = {}, env = {}, vsix }) {
  const [program, ...entry] = await codeServerCommand();
  const config = join(profile, 'config.yaml');
  const args = [...entry, '--config', config, ...prepareProfile(profile, settings)];
  writeFileSync(config, 'auth: none\n');
  // Inside VS Code's own terminal, these would make code-server talk to that editor instead of starting.
  const inherited = Object.entries(process.env).filter(([name]) => !/^(VSCODE_|CODE_SERVER_|PORT$)/.test(name));
  const options = { env: { ...Object.fromEntries(inherited), EXTENSIONS_GALLERY: '{}', ...env } };

  if (vsix) await run(program, [...args, '--install-extension', vsix, '--force'], options);
  const flags = ['--disable-telemetry', '--disable-update-check', '--disable-workspace-trust', '--disable-proxy'];
  const { match, stop, ended } = await startServer(program, [...args, '--bind-addr', '127.0.0.1:0', ...flags], {
    ...options,
    ready: /listening on (http:\/\/127\.0\.0\.1:\d+)/,
  });
  return { origin: match[1], stop, ended };
}

/** Adds `settings` to a profile of VS Code, desktop or not, and returns the flags that select that profile. */
export function prepareProfile(profile, settings) {
  const file = join(profile, 'data/User/settings.json');
  mkdirSync(join(file, '..'), { recursive: true });
  writeFileSync(file, JSON.stringify({ ...quietSettings, ...readSettings(file), ...settings }, null, 2));
  return ['--user-data-dir', join(profile, 'data'), '--extensions-dir', join(profile, 'extensions')];
}

function readSettings(file) {
  if (!existsSync(file)) return {};
  try {
    return JSON.parse(readFileSync(file, 'utf8'));
  } catch (cause) {
    throw new Error(`${file} is not plain JSON. Take out any comments, or delete it.`, { cause });
  }
}

/** The program and first arguments that run code-server: from conda-forge if possible, else the user's own. */
export async function codeServerCommand() {
  const prefix = cachePath('code-server');
  // The package's own launcher splits arguments at spaces, and runs whichever Node is on the PATH.
  const command = [join(prefix, 'bin/node'), join(prefix, 'share/code-server/out/node/entry.js')];
  const finished = join(prefix, 'installed');
  if (existsSync(finished)) return command;

  const micromamba = findProgram('micromamba');
  if (!micromamba) {
    const own = findProgram('code-server');
    if (own) return [own];
    throw new Error(
      'Missing: micromamba, which installs code-server (VS Code for the browser). ' +
        'Put micromamba or code-server on your PATH and try again.',
    );
  }
  await exclusively('code-server', async () => {
    if (existsSync(finished)) return;
    console.error('Installing code-server from conda-forge (once)');
    rmSync(prefix, { recursive: true, force: true });
    await run(micromamba, ['create', '--yes', '--prefix', prefix, '--channel', 'conda-forge', 'code-server>=4.110']);
    writeFileSync(finished, '');
  });
  return command;
}
