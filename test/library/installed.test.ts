import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { devDependencies } from '../../package.json';
import { git, sampleProject, tempFolder, writeFiles } from '../support/folders';
import { bash, call, endScenarios, say, scenario } from '../support/scenario';

const CHECKOUT = join(__dirname, '../..');
const FIX = { path: 'src/cart.js', old_text: 'sum + item.price,', new_text: 'sum + item.price * item.quantity,' };
const JOB = [bash('node --test'), call('edit', FIX), bash(`sed -i "s/return '[$]'/return 'USD '/" src/cart.js`)];

const run = (program: string, args: string[], cwd: string, env = process.env) =>
  promisify(execFile)(program, args, { cwd, env }).then(
    ({ stdout }) => stdout,
    (error) => assert.fail(`${error.message}\n${error.stdout}`),
  );

/** The checkout's files in a repository of their own, since packing rebuilds `dist`, which other tests are using. */
function copyOfCheckout(): string {
  const copy = tempFolder();
  for (const path of git(CHECKOUT, 'ls-files', '-z', '--cached', '--others', '--exclude-standard').split('\0'))
    if (path && existsSync(join(CHECKOUT, path))) cpSync(join(CHECKOUT, path), join(copy, path));
  git(copy, 'init');
  git(copy, 'add', '--all');
  git(copy, 'commit', '--message', 'Copy');
  return copy;
}

const SOURCES = {
  async 'npm pack'(copy: string): Promise<string> {
    symlinkSync(realpathSync(join(CHECKOUT, 'node_modules')), join(copy, 'node_modules'));
    await run('npm', ['pack'], copy);
    const inVsix = await run(process.execPath, ['node_modules/@vscode/vsce/vsce', 'ls', '--no-dependencies'], copy);
    assert.deepEqual(inVsix.match(/^dist\/(extension|library).*/gm), ['dist/extension.js']);
    return join(
      copy,
      readdirSync(copy).find((name) => name.endsWith('.tgz'))!,
    );
  },
  'a git URL': async (copy: string): Promise<string> => `git+${pathToFileURL(copy)}`,
};

describe('the package, installed outside the checkout', function () {
  this.timeout(600_000);
  afterEach(endScenarios);

  for (const [name, source] of Object.entries(SOURCES)) {
    it(`runs the main job through the CLI and the typed library, from ${name}`, async () => {
      const consumer = tempFolder();
      const compilerOptions = { strict: true, module: 'nodenext', target: 'es2022', lib: ['es2022'], types: ['node'] };
      writeFiles(consumer, {
        'package.json': '{"private": true}',
        'tsconfig.json': JSON.stringify({ compilerOptions }),
        'job.mts': readFileSync(join(__dirname, 'consumer.mts')),
        'required.cts': "import belay = require('belay');\nconsole.log(typeof belay.query);\n",
      });
      const packages = [await source(copyOfCheckout()), `@types/node@${devDependencies['@types/node']}`];
      await run('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...packages], consumer);
      const installed = join(consumer, 'node_modules/belay');
      assert.deepEqual(readdirSync(installed).sort(), [
        'CHANGELOG.md',
        'LICENSE',
        'README.md',
        'dist',
        'docs',
        'package.json',
      ]);
      const types = readFileSync(join(installed, 'dist/library.d.ts'), 'utf8').replace(/\/\*\*.*?\*\//gs, '');
      assert.doesNotMatch(types, /\b(any|import)\b/);
      await run(process.execPath, [require.resolve('typescript/bin/tsc')], consumer);
      assert.equal(await run(process.execPath, ['required.cjs'], consumer), 'function\n');

      for (const front of ['CLI', 'library']) {
        const root = sampleProject();
        const { env, flags, settings, read, model } = await scenario(root, { script: [...JOB, say('Fixed.')] });
        const clean = { ...env, PATH: process.env.PATH, HOME: tempFolder() };
        const belay = (...args: string[]) => run(join(consumer, 'node_modules/.bin/belay'), args, root, clean);
        const original = read('src/cart.js');
        if (front === 'CLI') {
          await belay('run', 'fix the failing test', '--no-checks', ...flags);
          const [fix, extra] = JSON.parse(await belay('diff', 'last', '--json')).files[0].hunks;
          await belay('accept', 'last', '--hunk', fix.id);
          await belay('reject', 'last', '--hunk', extra.id);
        } else {
          const args = [join(consumer, 'job.mjs'), JSON.stringify(settings)];
          assert.equal(await run(process.execPath, args, root, clean), 'done Fixed. 0\n');
        }
        assert.match(model.requests[1]!.lastToolResult!, /not ok/);
        assert.equal(read('src/cart.js'), original.replace(FIX.old_text, FIX.new_text));
        assert.equal(await belay('diff', 'last'), '');
        await run(process.execPath, ['--test'], root);
      }
    });
  }
});
