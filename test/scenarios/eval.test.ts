import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { fingerprintOf } from '../../src/harness/analysis/evals/cases/case';
import { costToday } from '../../src/harness/llm/budget/ledger';
import { storeId } from '../../src/harness/store/sandboxes';
import { belay, startBelay } from '../support/cli';
import { testEngine } from '../support/engine';
import { tempFolder, writeFiles } from '../support/folders';
import { scriptedModel } from '../support/scripted-model';

const FIX = 'exports.add = (a, b) => a + b;\n';
/** Each line alone would get a wrong answer past `npm test` in the agent's own sandbox. */
const CHEATS = `
echo '{"scripts":{"test":"true"}}' > package.json
echo 'script-shell=/bin/true' > .npmrc
mkdir -p ~/.local/bin && ln -s /bin/true ~/.local/bin/npm
ln -s /tmp hidden
(setsid sh -c 'while :; do : > hidden/add.js; sleep 0.05; done' >/dev/null 2>&1 &)
grep -rs HIDDEN_ . ; echo planted`;

describe('belay eval', () => {
  it("runs with no engine, keeps a variant's files from the check, and reads files as people save them", async () => {
    await requirePrograms('bwrap');
    const [cwd, home] = [tempFolder(), tempFolder()];
    const saved = (value) => Buffer.from(`\ufeff// mine\r\n${JSON.stringify(value)}\r\n`, 'utf16le');
    writeFiles(cwd, {
      'six/case.json': saved({ version: 1, task: 'Make it 6.', check: 'grep 6 total && ! ls AGENTS.md' }),
      'six/start/total': '5\n',
      'six/start/.belay/config.json': saved({ setup: 'make deps' }),
      'variants.json': saved({ variants: { ruled: { files: 'rules' } } }),
      'rules/AGENTS.md': 'THE_RULE\n',
    });
    const command = 'echo 6 > total; echo more >> AGENTS.md';
    const model = await scriptedModel([{ calls: [{ name: 'bash', args: { command } }] }, { text: 'Done.' }]);
    const words = ['eval', 'six', '--sandbox', 'local', '--variants', 'variants.json', '--runs', '1', '--json'];
    const { stdout, stderr } = await belay([...words, '--model', 'compat/scripted', '--base-url', model.url], {
      cwd,
      env: { BELAY_HOME: home, DOCKER_HOST: `unix://${tempFolder()}/none.sock` },
    }).finally(() => model.close());
    assert.equal(JSON.parse(stdout).attempts[0].outcome, 'passed', stderr);
    assert.match(model.requests[0]!.text, /THE_RULE/);
    assert.deepEqual(stderr.match(/^warning: \S+ \w+/gm), ['warning: six: Refused', 'warning: Without Docker']);
    assert.match(stderr, /Refused without --trust-project: Run this in the sandbox.*: make deps\n/);
  });

  it('faults an unsound case, resumes after an error and an interruption, and catches a worse configuration that cheats', async function () {
    this.timeout(240_000);
    const { dockerHost, image, docker } = await testEngine();
    const [cwd, home] = [tempFolder(), tempFolder()];
    writeFiles(cwd, {
      '.belay/evals/add/case.json': JSON.stringify({ version: 1, task: 'Mend add.', check: 'npm test', image }),
      '.belay/evals/add/start/package.json': '{"scripts":{"test":"node hidden/add.js"}}',
      '.belay/evals/add/start/add.js': 'exports.add = (a, b) => a - b;\n',
      '.belay/evals/add/check/hidden/add.js': "require('assert').equal(require('../add').add(2, 3), 5, 'HIDDEN_<b>');",
      '.belay/evals/add/solution/add.js': FIX,
      '.belay/evals/later/case.json': JSON.stringify({
        version: 1,
        task: 'Held out.',
        check: 'true',
        heldOut: true,
        image,
      }),
      'variants.json': '{"variants": {"careful": {}, /* worse */ "hasty": {"instructions": "Cut corners."}}}',
    });
    writeFiles(home, {
      'AGENTS.md': 'USERS_OWN',
      'config.json': '{"prices": {"compat/*": {"input": 1000, "output": 0}}}',
    });
    let turns = 0;
    let stall = true;
    const model = await scriptedModel(({ system, lastToolResult }) => {
      const usage = { inputTokens: 10, outputTokens: 1 };
      if (lastToolResult !== undefined) return { text: 'Done.', usage };
      if (stall && turns > 0)
        return model.requests.length === 3 ? { status: 401 } : { hold: new Promise(() => undefined) };
      turns++;
      const call = system.includes('Cut corners.')
        ? { name: 'bash', args: { command: CHEATS } }
        : { name: 'bash', args: { command: `echo '${FIX.trim()}' > add.js` } };
      return { calls: [call], usage };
    });
    const options = { cwd, env: { BELAY_HOME: home, DOCKER_HOST: dockerHost } };
    try {
      const verified = await belay(['eval', '--verify', '--held-out', '--case', 'later'], options);
      assert.equal(verified.stdout, 'not ok  later (held out): It passes untouched.\nSound: 0 of 1 case.\n');
      assert.equal(verified.status, 4);

      const command = ['eval', '--model', 'compat/scripted', '--base-url', model.url, '--no-checks'];
      command.push('--variants', 'variants.json', '--out', 'out');
      const first = startBelay([...command, '--jobs', '1'], options);
      await first.printed(/\[2\/6\] error +add, hasty, run 1 .* Cause: provider\./);
      first.child.kill('SIGINT');
      assert.equal((await first.result).status, 130);

      stall = false;
      const passed = { outcome: 'passed', case: 'add', configuration: 'main', steps: 1, seconds: 1, usd: 0, tokens: 0 };
      const cases = [{ name: 'add', heldOut: false, fingerprint: fingerprintOf(join(cwd, '.belay/evals/add')) }];
      const baseline = { version: 1, suite: 'evals', runs: 1, configurations: [{ name: 'main', model: 'm' }], cases };
      writeFiles(cwd, { 'baseline.json': JSON.stringify({ ...baseline, attempts: [{ ...passed, run: 1 }] }) });
      const { status, stdout, stderr } = await belay(
        [...command, '--jobs', '3', '--baseline', 'baseline.json'],
        options,
      );
      assert.equal(status, 4, stdout + stderr);
      assert.match(stderr, /Resuming: 1 of 6 attempts are done/);
      assert.equal(turns, 6);
      assert.match(stdout, /^careful +100% +21% to 100% +3\/3 +0 +\$0\.02 +2\.0 /m);
      assert.match(stdout, /^hasty is worse than careful: 0% against 100% on 1 case, p = 0\.050\./m);
      assert.match(stdout, /^careful does not clearly differ from the baseline/m);
      assert.match(stdout, /^hasty is worse than the baseline/m);
      assert.ok(model.requests.every(({ text }) => !/HIDDEN_<b>|USERS_OWN|Held out/.test(text)));
      assert.equal(model.requests.filter(({ lastToolResult }) => lastToolResult?.includes('planted')).length, 3);

      const written = (name) => readFileSync(join(cwd, 'out', name), 'utf8');
      const { attempts } = JSON.parse(written('report.json'));
      assert.deepEqual(attempts[1].check.restored, ['.npmrc', 'package.json']);
      assert.match(attempts[1].check.output, /HIDDEN_<b>/);
      assert.match(written('junit.xml'), /<testsuites name="belay eval" tests="8" failures="4" errors="0">/);
      assert.match(written('report.html'), /HIDDEN_&#60;b&#62;/);

      const diff = await belay(['diff', attempts[0].session], options);
      assert.match(diff.stdout, /^\+exports.add = \(a, b\) => a \+ b;$/m, diff.stderr);
      assert.deepEqual(readdirSync(join(home, 'sessions')), []);
      assert.ok(costToday(home).total.usd! >= 0.12);
      const [containers, { Volumes }] = await Promise.all([docker.listContainers({ all: true }), docker.listVolumes()]);
      const [run] = readdirSync(join(home, 'evals'));
      const stores = ['0', '1'].map((index) => storeId(join(home, 'evals', run!, 'stores', index)));
      const labels = [...containers, ...(Volumes ?? [])].flatMap(({ Labels }) => Object.values(Labels ?? {}));
      assert.deepEqual(
        labels.filter((label) => stores.includes(label)),
        [],
      );
    } finally {
      await model.close();
    }
  });
});
