import { existsSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { cachePath } from '../../scripts/rig/cache.mjs';
import { findProgram, run } from '../../scripts/rig/programs.mjs';
import { CLI_PATH } from '../../test/support/cli';
import type { Files } from '../../test/support/folders';

export interface Agent {
  /** The npm package and its version. */
  package?: string;
  /** Files of its home folder. */
  files?(url: string): Files;
  env?: Record<string, string>;
  /** Runs before the clock starts. */
  prepare?(url: string): string[];
  command(url: string, image: string): string[];
}

const TASK = 'Run the scripted task';
const NODE = cachePath('peers', 'node');
const PACKAGES = cachePath('peers', 'packages');
const program = (path: string): string => join(PACKAGES, 'node_modules', path);

/** All agents run on the Node that the peers need, once it is installed. */
export const AGENT_PATH = [join(NODE, 'bin'), process.env.PATH].join(delimiter);

/** Each agent is set to make no call of its own: no update check, no telemetry, no list of models. */
export const AGENTS = {
  Belay: {
    command: (url, image) => [
      ...['node', ...(process.env.BELAY_BENCH_NODE_FLAGS?.split(' ') ?? []), CLI_PATH, 'run', TASK],
      ...['--model', 'compat/scripted', '--base-url', url, '--image', image, '--max-steps', '10000'],
    ],
  },
  pi: {
    package: '@earendil-works/pi-coding-agent@1.10.0',
    files: (baseUrl) => ({
      '.pi/agent/models.json': JSON.stringify({
        providers: { local: { baseUrl, api: 'openai-completions', apiKey: 'none', models: [{ id: 'scripted' }] } },
      }),
    }),
    env: { PI_OFFLINE: '1', PI_TELEMETRY: '0', PI_SKIP_VERSION_CHECK: '1' },
    command: () => [program('.bin/pi'), '--model', 'local/scripted', '-p', TASK],
  },
  Codex: {
    package: '@openai/codex@0.177.3',
    files: (url) => ({
      '.codex/config.toml': [
        'model = "scripted"',
        'model_provider = "local"',
        `model_providers.local = { name = "local", base_url = "${url}", env_key = "LOCAL_KEY", wire_api = "responses" }`,
        'sandbox_mode = "workspace-write"',
        'check_for_update_on_startup = false',
        'analytics.enabled = false',
        'feedback.enabled = false',
        'features = { daemon_updates = false, remote_plugin = false, plugins = false }',
      ].join('\n'),
    }),
    env: { LOCAL_KEY: 'none' },
    command: () => [program('.bin/codex'), 'exec', TASK],
  },
  OpenCode: {
    package: 'opencode-ai@1.19.5',
    files: (baseURL) => ({
      '.config/opencode/opencode.json': JSON.stringify({
        model: 'local/scripted',
        enabled_providers: ['local'],
        provider: {
          local: {
            npm: '@ai-sdk/openai-compatible',
            options: { baseURL, apiKey: 'none' },
            models: { scripted: { limit: { context: 128_000, output: 8192 } } },
          },
        },
        autoupdate: false,
        share: 'disabled',
      }),
    }),
    env: {
      ...Object.fromEntries(
        ['AUTOUPDATE', 'MODELS_FETCH', 'LSP_DOWNLOAD', 'DEFAULT_PLUGINS'].map((name) => [
          `OPENCODE_DISABLE_${name}`,
          '1',
        ]),
      ),
      npm_config_offline: 'true',
    },
    command: () => [program('.bin/opencode'), 'run', TASK],
  },
  Cline: {
    package: 'cline@3.0.76',
    env: { CLINE_NO_AUTO_UPDATE: '1', CLINE_TELEMETRY_DISABLED: '1' },
    prepare: (url) => [
      program('cline/bin/cline'),
      'auth',
      '-p',
      'openai-compatible',
      '-k',
      'none',
      '-m',
      'scripted',
      '-b',
      url,
    ],
    command: () => [program('cline/bin/cline'), TASK],
  },
} satisfies Record<string, Agent>;

export type AgentName = keyof typeof AGENTS;

/** Installs the other agents into the user's cache, never into the checkout. */
export async function installPeers(): Promise<void> {
  if (parseInt(process.versions.node) < 22 && !existsSync(join(NODE, 'bin/node'))) {
    const micromamba = findProgram('micromamba');
    if (!micromamba) throw new Error('The peers need Node 22. Run this with it, or put micromamba on your PATH.');
    await run(micromamba, ['create', '--yes', '--prefix', NODE, '--channel', 'conda-forge', 'nodejs=22']);
  }
  const packages = Object.values<Agent>(AGENTS).flatMap((agent) => agent.package ?? []);
  const finished = join(PACKAGES, `installed-${packages.join().replace(/\W/g, '')}`);
  if (existsSync(finished)) return;
  console.error(`Installing ${packages.join(', ')} (once)`);
  const env = { ...process.env, PATH: AGENT_PATH };
  await run('npm', ['install', '--prefix', PACKAGES, '--no-audit', '--no-fund', ...packages], { env });
  writeFileSync(finished, '');
}
