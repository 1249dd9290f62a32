// `npm test`. It starts in a fresh clone, so it and all it imports at the top use only Node's own modules.
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { actionlintProgram, ghProgram, gitLfsProgram } from './rig/conda-forge.mjs';
import { clusterPrograms } from './rig/cluster.mjs';
import { codeServerCommand } from './rig/code-server.mjs';
import { engineForThisProcess } from './rig/engine.mjs';
import { oldNodeImage, workImage } from './rig/images.mjs';
import { defaultImage, installNodePackages } from './rig/node-packages.mjs';
import { exitOnSignals, run } from './rig/programs.mjs';
import { requirePrograms } from './rig/system-packages.mjs';
import { webAppImage } from './rig/web-app-image.mjs';
import { testFiles } from './test-files.mjs';

process.chdir(join(import.meta.dirname, '..'));
const files = testFiles();

const tsc = (project) => node(['node_modules/typescript/bin/tsc', '--strict', '-p', project]);
const knip = ['node_modules/knip/bin/knip.js', '--no-progress'];
const layers = ['node_modules/dependency-cruiser/bin/dependency-cruise.mjs', 'src'];
const mocha = ['node_modules/mocha/bin/mocha.js', '--exit', '--reporter', './scripts/rig/counting-reporter.cjs'];
const inParallel = [...mocha, '--parallel', '--jobs', '2'];
const inExtensionHost = ['--require', 'tsx/cjs', 'test/extension-host/launch.ts'];

/** Stages that only read the code. */
const checks = {
  format: () => node(['node_modules/prettier/bin/prettier.cjs', '--check', '.']),
  lint: () =>
    node(['node_modules/eslint/bin/eslint.js', '--max-warnings', '0', '.'])
      .then(() => node(layers))
      .then(() => node(knip)),
  types: () => tsc('.').then(() => tsc('src/webview')),
};

/** Stages that run tests, as Node's arguments. */
const suites = {
  quick: [...inParallel, ...files.quick],
  engine: [...inParallel, ...files.engine],
  'long-engine': [...inParallel, ...files['long-engine']],
  'extension-host': inExtensionHost,
  editor: [...mocha, ...files.editor],
  'long-editor': [...mocha, ...files['long-editor']],
  desktop: [...inExtensionHost, '--desktop'],
};

/** The lanes run side by side, and beside the checks. */
const lanes = [
  ['quick', 'engine', 'long-engine'],
  ['extension-host', 'editor', 'long-editor', 'desktop'],
];

const stageNames = Object.keys({ ...checks, ...suites });
const asked = process.argv.slice(2);
const all = stageNames.filter((name) => name !== 'desktop');
const usual = all.filter((name) => !name.startsWith('long-'));
const groups = { all, long: all.filter((name) => !usual.includes(name)) };
const stages = asked.length > 0 ? asked.flatMap((name) => groups[name] ?? name) : usual;
const chosen = (name) => stages.includes(name);
const unknown = stages.filter((name) => !stageNames.includes(name));
if (unknown.length > 0) {
  console.error(`There is no stage called ${unknown.join(' or ')}. The stages are: ${stageNames.join(', ')}.`);
  process.exit(2);
}

const exiting = new AbortController();
process.once('exit', () => exiting.abort());
exitOnSignals();

const total = { passed: 0, failed: 0 };
const failures = [];
try {
  await installNodePackages();
  const running = Object.entries(checks).filter(([name]) => chosen(name));
  const checked = Promise.all(running.map(([name, check]) => attempt(name, check)));
  await runSuites().finally(() => checked);
} catch (error) {
  fail('set-up', error);
}
if (asked.length === 0) {
  const count = files['long-engine'].length + files['long-editor'].length;
  console.log(`\n${count} long test files are not part of this run. "npm run test:long" runs them.`);
}
console.log(['', ...failures, `${total.passed} passed, ${total.failed} failed`].join('\n'));
process.exitCode = failures.length > 0 ? 1 : 0;

function node(args, options) {
  return run(process.execPath, args, { show: true, signal: exiting.signal, ...options });
}

async function runSuites() {
  const busy = lanes.map((lane) => lane.filter(chosen)).filter((lane) => lane.length > 0);
  if (busy.length === 0) return;
  await (busy.flat().join() === 'quick' ? node(['esbuild.mjs']) : prepareRig());
  // No test may find the developer's own keys or endpoints.
  for (const name of Object.keys(process.env)) {
    if (/^(ANTHROPIC_|OPENAI_|BELAY_(?!TEST_))/.test(name)) delete process.env[name];
  }
  // Git for Windows sets core.autocrlf for the whole system, which Belay would follow in the tests' repositories.
  if (process.platform === 'win32') process.env.GIT_CONFIG_NOSYSTEM = '1';
  mkdirSync('out', { recursive: true });
  const runLane = async (lane, index) => {
    for (const name of lane) await attempt(name, () => counted(name, { isLive: index === 0 }));
  };
  await Promise.all(busy.map(runLane));
}

/** Slow installs happen here, so that they count against no test's time limit. */
async function prepareRig() {
  console.log('== set-up');
  const needsPackage = chosen('editor') || chosen('long-editor');
  const needsEditor = needsPackage || chosen('extension-host');
  await requirePrograms(
    ...['git', 'chromium', 'bwrap', 'docker-registry', 'ssh', 'sshd', 'openssl'],
    ...(chosen('long-engine') ? ['podman', 'catatonit'] : []),
  );
  const dockerHost = process.env.BELAY_TEST_DOCKER_HOST || (await engineForThisProcess());
  await requirePrograms('docker');
  await Promise.all([
    workImage(dockerHost, await defaultImage()).then(
      (image) => chosen('long-engine') && webAppImage(dockerHost, image),
    ),
    oldNodeImage(dockerHost),
    needsEditor && codeServerCommand(),
    chosen('long-engine') && clusterPrograms(),
    (chosen('engine') || chosen('long-engine')) && actionlintProgram().then(ghProgram).then(gitLfsProgram),
    node([needsPackage ? 'scripts/package.mjs' : 'esbuild.mjs']),
  ]);
  process.env.BELAY_TEST_DOCKER_HOST = dockerHost;
}

async function attempt(name, stage) {
  console.log(`== ${name}`);
  const started = Date.now();
  await stage().catch((error) => fail(name, error));
  console.log(`== ${name} took ${Math.round((Date.now() - started) / 1000)} s`);
}

/** A stage that fails without a failing test counts as one failure. */
function fail(name, error) {
  total.failed += error.failedTests || 1;
  failures.push(`FAILED ${name}: ${error.message}`);
}

/** Only one lane prints as it goes. The other's reports come whole, each at its end. */
async function counted(name, { isLive }) {
  const file = resolve(`out/counts-${name}-${process.pid}.json`);
  const report = `out/${name}.log`;
  const output = isLive ? 'inherit' : openSync(report, 'w');
  const options = { env: { ...process.env, BELAY_TEST_COUNTS: file }, stdio: ['ignore', output, output] };
  const crash = await node(suites[name], options).then(
    () => undefined,
    (error) => error,
  );
  if (!isLive) {
    closeSync(output);
    console.log(readFileSync(report, 'utf8'));
  }
  const counts = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
  const { passed = 0, failed = 0, failures: named = ['see its report above.'], milliseconds = {} } = counts;
  rmSync(file, { force: true });
  total.passed += passed;
  const slowest = Object.entries(milliseconds).sort((a, b) => b[1] - a[1]);
  const times = slowest.map(([path, time]) => `${(time / 1000).toFixed(1)} s ${relative('.', path)}\n`);
  writeFileSync(`out/${name}-times.txt`, times.join(''));
  // The failures are named again at the very end, which may be all of a long log that a CI service shows.
  if (failed > 0) throw Object.assign(new Error(named.join('\n  ')), { failedTests: failed });
  if (passed === 0) throw new Error(`no test ran. ${crash?.message ?? ''}`.trim());
  if (crash) throw crash;
}
