import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync, truncateSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type * as Library from '../../src/library/main';
import { belay } from '../support/cli';
import { gitProject, tempFolder, writeFiles, type Files } from '../support/folders';
import { belayOnTerminal } from '../support/pty';
import { builtAssets } from '../support/sandbox';
import { bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const json = (value: object) => JSON.stringify(value);
const API = 'packages/api';

/** A repository, and a scenario whose CLI and sessions start in its folder packages/api. */
async function inSubfolder(files: Files = {}, sandbox: 'local' | 'docker' = 'local') {
  const top = gitProject({
    'AGENTS.md': 'Top: use tabs.\n',
    'base.json': '{"strict":true}\n',
    'packages/lib/lib.js': 'exports.word = "lib";\n',
    [`${API}/src/api.js`]: 'exports.word = "api";\n',
    ...files,
  });
  const world = await scenario(join(top, API), { sandbox });
  const run = async (...args: string[]) => {
    const result = await world.cli('run', 'Go.', ...world.flags, ...args);
    assert.equal(result.status, 0, result.stderr);
    return result;
  };
  const results = () =>
    world.model.requests.at(-1)!.toolResults.map((text) => text.replace(/\n?\[Exit status 0\]$/, ''));
  const whole = async () => {
    const { id } = await world.harness.create(world.root, world.settings, { trustProject: true });
    return world.open(id);
  };
  return { ...world, top, run, results, whole };
}

describe('a session in a subfolder of a repository', function () {
  this.timeout(120_000);
  afterEach(endScenarios);

  it('has the folder alone unless --trust-project agrees, which holds for that run', async () => {
    const { top, root, run, results, model, cli } = await inSubfolder({ 'packages/AGENTS.md': 'Middle: be brief.\n' });
    const look = [bash('pwd; cat ../../base.json'), say('Done.')];
    model.push(...look);
    await run('--trust-project');
    assert.deepEqual(results(), ['/workspace/packages/api\n{"strict":true}']);
    assert.match(
      model.requests[0]!.system,
      /works in \/workspace\/packages\/api\/[^]*Top: use tabs[^]*Middle: be brief/,
    );

    model.push(...look);
    await run();
    assert.match(results()[0]!, /^\/workspace\n.*No such file/);
    assert.doesNotMatch(model.requests.at(-1)!.system, /works in|Top: use tabs/);
    const listed = JSON.parse((await cli('sessions', '--json')).stdout).map(({ root, folder }) => [root, folder]);
    assert.deepEqual(listed, [
      [root, undefined],
      [top, `${API}/`],
    ]);
  });

  it("has the whole repository with the library's trustProject", async () => {
    const { root, env, settings, model } = await inSubfolder();
    model.push(bash('cp ../../base.json .'), say('Done.'));
    const options = { task: 'Go.', cwd: root, env: { ...env, PATH: process.env.PATH }, trustProject: true };
    const { query } = createRequire(__filename)(join(builtAssets(), 'library.js')) as typeof Library;
    const { files } = await query({ ...settings, ...options }).result;
    assert.deepEqual(
      files.map(({ path }) => path),
      [`${API}/base.json`],
    );
  });

  it('asks once on a terminal, keeps the yes or no, and lets it be taken back', async () => {
    const { top, root, env, flags, model, cli, open, run, harness } = await inSubfolder();
    const onTerminal = async (answer?: string) => {
      model.push(say('Done.'));
      const terminal = belayOnTerminal(['run', 'Go.', ...flags], { cwd: root, env });
      if (answer) {
        const question = await terminal.sees(/This folder alone: $/);
        assert.ok(question.includes(`${root} is part of the repository ${top}.`), question);
        terminal.type(answer);
      }
      assert.equal(await terminal.status, 0, terminal.text());
      assert.equal(terminal.text().includes('Bring the whole repository'), answer !== undefined);
      return (await open()).root;
    };
    assert.equal(await onTerminal('y\n'), top);
    assert.equal(await onTerminal(), top);
    model.push(say('Done.'));
    await run();
    assert.equal((await open()).root, top, 'an unattended run uses the stored yes');
    assert.match((await cli('instructions')).stdout, /Top: use tabs/);
    assert.equal((await cli('consents')).stdout, `1  project  whole repository ${top}\n`);

    await cli('consents', '--revoke', '1');
    assert.equal(await onTerminal('n\n'), root);
    assert.equal(await onTerminal(), root);
    assert.equal((await harness.project(root, { trustProject: true })).root, root);
  });

  it('is never offered a repository that ignores the folder, or that is the home folder', async () => {
    const { top, root, env, flags, model, harness, open } = await inSubfolder({ '.gitignore': 'scratch/\n' });
    writeFiles(top, { 'scratch/try/a.txt': 'a\n' });
    const ignored = join(top, 'scratch/try');
    assert.deepEqual(await harness.project(ignored, { ask: () => assert.fail('asked') }), {
      root: ignored,
      folder: '',
    });

    model.push(say('Done.'));
    await belay(['run', 'Go.', '--trust-project', ...flags], { cwd: root, env: { ...env, HOME: top } });
    assert.equal((await open()).root, root);
  });

  it('says how to go back to the folder alone when the repository is too large', async () => {
    const { top, root, flags, model, cli, run, open } = await inSubfolder();
    for (let number = 0; number < 45; number++) {
      writeFiles(top, { [`data/${number}.bin`]: '' });
      truncateSync(join(top, `data/${number}.bin`), 99 * 1024 ** 2);
    }
    const { status, stderr } = await cli('run', 'Go.', '--trust-project', ...flags);
    assert.notEqual(status, 0);
    const [, advice = ''] = /more than 4 GiB[^]*belay (config [^,)]*)/.exec(stderr) ?? assert.fail(stderr);
    await cli(...advice.split(/\s+/));
    model.push(say('Done.'));
    await run('--trust-project');
    assert.equal((await open()).root, root);
  });

  it('starts every tool in the folder, and is reviewed, forked, replayed and saved from there', async () => {
    const { top, root, run, results, model, cli, open, env, flags } = await inSubfolder({}, 'docker');
    model.push(
      bash('ls src; echo made >made.txt'),
      call('search', { pattern: 'word' }),
      call('search', { pattern: 'word', path: '../..', glob: '../lib/*.js' }),
      call('read', { path: '../lib/lib.js' }),
      call('edit', { path: 'src/api.js', old_text: '"api"', new_text: '"API"' }),
      call('write', { path: '../lib/new.js', content: 'new\n' }),
      say('Done.'),
    );
    await run('--trust-project', '--attach', '../../base.json', '--check', 'grep -q API src/api.js');
    const [listed, near, far, read] = results();
    assert.deepEqual(
      [listed, near, far],
      ['api.js', 'src/api.js:1:exports.word = "api";', '../lib/lib.js:1:exports.word = "lib";'],
    );
    assert.match(read!, /"lib"/);
    const session = await open();
    assert.equal(eventsOf(session.events, 'user_message')[0]!.attachments![0]!.label, '../../base.json');
    assert.deepEqual(
      (await session.review()).files.map(({ path }) => path),
      [`${API}/made.txt`, `${API}/src/api.js`, 'packages/lib/new.js'],
    );
    assert.equal((await belay(['status', 'last'], { cwd: top, env })).status, 0, '`last` is found from the top too');
    const task = await cli('task', 'explain', '--file', '../lib/lib.js', '--print', '--trust-project');
    assert.match(task.stdout, / \.\.\/lib\/lib\.js/);

    const replayed = await cli('replay', 'last', '--json');
    assert.equal(JSON.parse(replayed.stdout).same, true, replayed.stdout);
    const saved = join(tempFolder(), 'case');
    await cli('save-eval', 'last', '--to', saved);
    assert.equal(JSON.parse(readFileSync(join(saved, 'case.json'), 'utf8')).folder, `${API}/`);
    const verified = await cli('eval', saved, '--verify', ...flags.slice(-2));
    assert.equal(verified.status, 0, verified.stdout + verified.stderr);

    assert.equal((await cli('reject', 'last', 'packages/lib/new.js')).status, 0, 'a path as review lists it');
    assert.equal((await cli('accept', 'last', 'src/api.js')).status, 0);
    assert.equal(readFileSync(join(root, 'src/api.js'), 'utf8'), 'exports.word = "API";\n');
    assert.equal(existsSync(join(root, 'made.txt')), false);
    const fork = await open((await cli('fork', 'last', '--to', '1')).stdout.trim());
    assert.deepEqual([fork.root, fork.folder], [top, `${API}/`]);
  });

  it('starts patches, subagents and the terminal in the folder, even one that a command removed', async () => {
    const { whole, act, model, settings } = await inSubfolder({ 'a.txt': 'top\n', [`${API}/a.txt`]: 'own\n' });
    const session = await whole();
    assert.deepEqual(await act(session, bash('rm -r src a.txt; cd ..; rmdir api'), bash('pwd; echo own >a.txt')), [
      '[Exit status 0, no output]',
      `/workspace/${API}`,
    ]);
    const update = (path: string, old: string) => `*** Update File: ${path}\n@@\n-${old}\n+${old}!\n`;
    model.push(
      call('apply_patch', {
        input: `*** Begin Patch\n${update('../../a.txt', 'top')}${update('a.txt', 'own')}*** End Patch`,
      }),
      call('agent', { task: 'Write.', kind: 'writer' }),
      bash('pwd >where.txt'),
      say('Written.'),
      bash('cat ../../a.txt a.txt where.txt'),
      say('Done.'),
    );
    await session.send({
      type: 'send',
      text: 'Go.',
      settings: { ...settings, model: 'compat/gpt-5', subagents: true },
    });
    assert.match(model.requests.at(-1)!.lastToolResult!, /^top!\nown!\n\/workspace\/packages\/api\n/);

    let shown = '';
    const size = { columns: 80, rows: 24 };
    const onOutput = (text: string) => void (shown += text);
    const terminal = await session.openTerminal({ size, settings, signal: new AbortController().signal, onOutput });
    terminal.write('echo "in $PWD"; exit\n');
    await terminal.ended;
    assert.match(shown, /in \/workspace\/packages\/api/);
  });

  it("holds the folder's and the top's permissions, hooks and rules, each from its own place", async () => {
    const rule = (keys: string, text: string) => `---\n${keys}\n---\n${text}\n`;
    const hook = (file: string) => ({ on: 'afterTool', tools: ['write'], command: `{ pwd; cat; } >/tmp/${file}` });
    const { run, results, model, cli, open } = await inSubfolder({
      '.belay/config.json': json({ permissions: { deny: ['read(private/**)'] }, hooks: [hook('top')] }),
      '.belay/rules/no-todo.md': rule('paths: packages/**\npattern: TODO', 'No TODO.'),
      '.belay/tasks/greet.md': 'Say hello.\n',
      'private/plan.txt': 'word of the top\n',
      [`${API}/.belay/config.json`]: json({ permissions: { deny: ['edit(gen/**)'] }, hooks: [hook('own')] }),
      [`${API}/.belay/rules/style.md`]: rule('paths: src/*.js', 'Own: no semicolons.'),
      [`${API}/.belay/rules/here.md`]: rule('command: test -f src/api.js', 'Keep it.'),
      [`${API}/.belay/skills/deploy/SKILL.md`]: rule('description: Deploys', 'Deploy it.'),
      [`${API}/private/notes.txt`]: 'word of the folder\n',
    });
    model.push(
      call('write', { path: 'gen/a.js', content: '' }),
      call('read', { path: '../../private/plan.txt' }),
      call('write', { path: 'docs/a.md', content: '' }),
      call('search', { pattern: 'word of', path: '/workspace' }),
      call('write', { path: 'a.txt', content: 'TODO\n' }),
      bash('cat /tmp/top /tmp/own'),
      call('skill', { name: 'deploy' }),
      call('read', { path: 'src/api.js' }),
      say('Done.'),
      bash('echo done >a.txt'),
      say('Done.'),
    );
    await run('--trust-project', '--deny', 'edit(docs/**)');
    const [own, top, flagged, found, , hooks, skill] = results();
    assert.match(own!, /denied by the rule edit\(gen/);
    assert.match(top!, /denied by the rule read\(private/);
    assert.match(flagged!, /denied by the rule edit\(docs/);
    assert.equal(found, 'private/notes.txt:1:word of the folder\n[Results in files that a rule denies were left out.]');
    assert.match(
      hooks!,
      /^\/workspace\n.*"path":"packages\/api\/a.txt".*\n\/workspace\/packages\/api\n.*"path":"a.txt"/,
    );
    assert.match(skill!, /in \/workspace\/packages\/api\/.belay\/skills\/deploy,/);
    assert.match(model.requests.at(-1)!.text, /Own: no semicolons[^]*packages\/api\/a.txt:1: TODO/);
    const last = eventsOf((await open()).events, 'checked').at(-1)!;
    assert.deepEqual(
      last.results.map(({ name, outcome }) => `${name} ${outcome}`),
      [`rule ${API}/here passed`, '1 rule passed'],
    );
    assert.equal((await cli('task', 'greet', '--print', '--trust-project')).stdout, 'Say hello.\n');

    model.push(call('read', { path: '../../private/plan.txt' }), say('Done.'));
    await run('--trust-project', '--no-project-config');
    assert.match(results()[0]!, /word of the top/);
    assert.doesNotMatch(model.requests.at(-1)!.system, /Top: use tabs/);
  });

  it("keeps the folder's memory, included files and MCP servers, beside the top's servers", async () => {
    const server = (name: string) => ({
      mcpServers: { [name]: { command: 'sh', args: ['-c', `echo "$PWD $0" >/tmp/${name}`, '${workspaceFolder}'] } },
    });
    const { top, root, run, results, model, cli, harness } = await inSubfolder({
      '.gitignore': '*.local\n',
      '.mcp.json': json(server('top')),
      [`${API}/.mcp.json`]: json(server('own')),
    });
    writeFiles(top, { [`${API}/a.local`]: 'included\n' });
    assert.equal((await cli('include', 'a.local')).status, 0);
    model.push(call('memory', { action: 'save', topic: 'ports', text: 'The port is 4711.' }), say('Done.'));
    await run();
    model.push(bash('cat a.local /tmp/top /tmp/own'), say('Done.'));
    await run('--trust-project');
    assert.deepEqual(results(), [`included\n/workspace /workspace\n/workspace/${API} /workspace/${API}`]);
    assert.match(model.requests.at(-1)!.text, /Topic "ports"/);
    assert.deepEqual(await harness.grants(root), [{ grant: 'include a.local', scope: 'project' }]);
  });

  it("runs the folder's setup and checks in the folder, and else the top's at the top", async () => {
    const config = (name: string) =>
      json({ setup: `pwd >${name}.out`, checks: [`test "$(cat ${name}.out)" = "$PWD"`] });
    const { root, run, results, model, open } = await inSubfolder({
      '.gitignore': '*.out\n',
      '.belay/config.json': config('top'),
      [`${API}/.belay/config.json`]: config('own'),
    });
    const turn = async () => {
      model.push(bash('echo a >a.txt; find /workspace -name "*.out"'), say('Done.'));
      await run('--trust-project');
      const checked = eventsOf((await open()).events, 'checked').flatMap(({ results }) => results);
      return [...results(), ...checked.map(({ name, outcome }) => `${name}: ${outcome}`)];
    };
    assert.deepEqual(await turn(), [`/workspace/${API}/own.out`, 'test "$(cat own.out)" = "$PWD": passed']);
    rmSync(join(root, '.belay'), { recursive: true });
    assert.deepEqual(await turn(), ['/workspace/top.out', 'cd ../.. && test "$(cat top.out)" = "$PWD": passed']);
  });

  it('installs a member of a workspace from the top, checks it in its folder, and flags a change to its check', async () => {
    const { run, open, model } = await inSubfolder(
      {
        '.gitignore': 'node_modules\n',
        '.npmrc': 'audit=false\nfund=false\nupdate-notifier=false\n',
        'package.json': json({ private: true, workspaces: ['packages/*'], scripts: { test: 'exit 1' } }),
        'packages/lib/package.json': json({ name: 'lib', version: '1.0.0', main: 'lib.js' }),
        [`${API}/package.json`]: json({
          name: 'api',
          dependencies: { lib: '1.0.0' },
          scripts: { test: 'node verify.js' },
        }),
        [`${API}/verify.js`]: "require('assert').ok(require('lib').word && require('../../base.json').strict);\n",
      },
      'docker',
    );
    model.push(bash('echo "// more" | tee -a verify.js >>src/api.js'), say('Done.'));
    await run('--trust-project');
    const session = await open();
    assert.deepEqual(
      eventsOf(session.events, 'setup_started').map(({ command }) => command),
      ['cd ../.. && npm install --no-package-lock'],
    );
    assert.deepEqual(
      eventsOf(session.events, 'checked')[0]!.results.map(({ name, outcome }) => [name, outcome]),
      [['npm run test', 'passed']],
    );
    assert.deepEqual(
      (await session.review()).files.map(({ path, flag }) => [path, flag]),
      [
        [`${API}/src/api.js`, undefined],
        [`${API}/verify.js`, 'it changes what a check runs'],
      ],
    );
  });

  it('has a warm sandbox that follows the stored answer', async () => {
    const { top, root, harness, settings, open, act } = await inSubfolder({}, 'docker');
    await harness.project(root, { ask: () => Promise.resolve(true) });
    assert.equal(await harness.warm(root, settings), true);
    const created = await harness.create(root, settings);
    await created.close();
    assert.equal(eventsOf(created.events, 'copy_created').length, 1, 'it took over the warm sandbox');
    assert.equal(created.root, top);
    assert.deepEqual(await act(await open(), bash('pwd')), [`/workspace/${API}`]);
  });
});
