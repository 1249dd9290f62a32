// `npm run test:platforms`. It starts in a fresh clone, so it and all it imports at the top use only Node's own modules.
import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { clusterPrograms } from './rig/cluster.mjs';
import { installDocker26 } from './rig/docker-26.mjs';
import { engineForThisProcess } from './rig/engine.mjs';
import { workImage } from './rig/images.mjs';
import { defaultImage, installNodePackages } from './rig/node-packages.mjs';
import { exitOnSignals, run } from './rig/programs.mjs';
import { requirePrograms } from './rig/system-packages.mjs';
import { TOOLCHAINS, toolchainImage } from './rig/toolchain-images.mjs';
import { webAppImage } from './rig/web-app-image.mjs';
import { installWindows } from './rig/wine.mjs';

/**
 * Each part runs the tests in `test/platforms/NAME/`. Its function here runs first, and installs what they need, so
 * that this counts against no test's time limit.
 */
const parts = {
  async managers() {
    await requirePrograms('git', 'openssl');
    const dockerHost = await testEngine();
    const base = await workImage(dockerHost, await defaultImage());
    for (const name of TOOLCHAINS) await toolchainImage(dockerHost, base, name);
  },
  async engines() {
    await requirePrograms('git');
    await installDocker26();
    await workImage(await testEngine(), await defaultImage());
  },
  async kubernetes() {
    await requirePrograms('git', 'docker-registry');
    await clusterPrograms();
    const dockerHost = await testEngine();
    await webAppImage(dockerHost, await workImage(dockerHost, await defaultImage()));
  },
  async windows() {
    await installWindows();
    await workImage(await testEngine(), await defaultImage());
  },
};

process.chdir(join(import.meta.dirname, '..'));
const asked = process.argv.slice(2);
const unknown = asked.filter((name) => !Object.hasOwn(parts, name));
if (unknown.length > 0) {
  console.error(`There is no part called ${unknown.join(' or ')}. The parts are: ${Object.keys(parts).join(', ')}.`);
  process.exit(2);
}

const exiting = new AbortController();
process.once('exit', () => exiting.abort());
exitOnSignals();

await installNodePackages();
await node(['esbuild.mjs']);
mkdirSync('out', { recursive: true });
// No test may find the developer's own keys or endpoints.
for (const name of Object.keys(process.env)) {
  if (/^(ANTHROPIC_|OPENAI_|BELAY_(?!TEST_))/.test(name)) delete process.env[name];
}

const summary = [];
for (const name of asked.length > 0 ? asked : Object.keys(parts)) {
  console.log(`== ${name}`);
  const started = Date.now();
  const { passed, failed, reason } = await runPart(name).catch((error) => ({
    passed: 0,
    failed: 1,
    reason: error.message,
  }));
  const seconds = Math.round((Date.now() - started) / 1000);
  summary.push(`${name}: ${passed} passed, ${failed} failed, in ${seconds} s${reason ? `. ${reason}` : ''}`);
  if (failed > 0) process.exitCode = 1;
}
console.log(['', ...summary].join('\n'));

/** A part that fails without a failing test, or runs no test, counts as one failure. */
async function runPart(name) {
  await parts[name]();
  const file = resolve(`out/counts-${name}-${process.pid}.json`);
  const mocha = ['node_modules/mocha/bin/mocha.js', '--exit', '--reporter', './scripts/rig/counting-reporter.cjs'];
  const env = { ...process.env, BELAY_TEST_COUNTS: file, ...(name === 'kubernetes' && { BELAY_TEST_SANDBOX: name }) };
  const crash = await node([...mocha, '--recursive', `test/platforms/${name}`], { env }).catch((error) => error);
  const { passed = 0, failed = 0 } = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
  rmSync(file, { force: true });
  if (failed > 0 || (passed > 0 && !crash)) return { passed, failed };
  return { passed, failed: 1, reason: crash?.message ?? 'No test ran.' };
}

/** The engine that `npm test` would use, which the tests then find in their environment. */
async function testEngine() {
  process.env.BELAY_TEST_DOCKER_HOST ||= await engineForThisProcess();
  await requirePrograms('docker');
  return process.env.BELAY_TEST_DOCKER_HOST;
}

function node(args, options) {
  return run(process.execPath, args, { show: true, signal: exiting.signal, ...options });
}
