import assert from 'node:assert/strict';
import { join } from 'node:path';
import { belay } from '../support/cli';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { scriptedModel } from '../support/scripted-model';

describe('belay task', () => {
  const own = { '.belay/tasks/doc.md': '---\ndescription: Ours\n---\nDocument {{place}}\n{{selection}}' };
  const project = () => gitProject({ ...own, 'a.js': 'one\ntwo\n', 'AGENTS.md': 'Subjects are imperative.' });

  it('lists tasks, prints one, and refuses wrong lines', async () => {
    const cwd = project();
    const [listed, printed, wrong] = await Promise.all([
      belay(['task'], { cwd }),
      belay(['task', 'doc', '-', '--file', './a.js', '--lines', '2', '--print'], { cwd, stdin: 'Briefly.' }),
      belay(['task', 'doc', '--file', 'a.js', '--lines', '2-1'], { cwd }),
    ]);
    assert.match(listed.stdout, /^doc +Ours +\.belay\/tasks\/doc\.md\nedit /);
    assert.equal(printed.stdout, 'Document a.js:2\n```js\ntwo\n```\n\nBriefly.\n');
    assert.equal(wrong.status, 2);
    assert.match(wrong.stderr, /--lines cannot be "2-1"/);
  });

  it('writes a commit message alone on stdout, with no engine, and leaves the session in its own mode', async () => {
    const cwd = project();
    writeFiles(cwd, { 'a.js': 'one\nthree\n' });
    const model = await scriptedModel([{ text: 'Count to three' }]);
    const env = { BELAY_HOME: tempFolder(), DOCKER_HOST: `unix://${join(tempFolder(), 'none.sock')}` };
    const flags = ['--model', 'compat/scripted', '--base-url', model.url];
    const result = await belay(['task', 'commit', ...flags], { cwd, env }).finally(() => model.close());
    assert.deepEqual([result.status, result.stdout], [0, 'Count to three\n'], result.stderr);
    assert.match(model.requests[0]!.text, /Subjects are imperative[^]*-two\n\+three/);
    assert.equal(model.requests[0]!.body.tools, undefined);

    const { stdout } = await belay(['trace', 'last', '--json'], { cwd, env });
    const events = stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const modes = events.flatMap(({ settings }) => (settings ? [settings.mode] : []));
    assert.deepEqual(modes, [undefined, 'ask', undefined]);
  });
});
