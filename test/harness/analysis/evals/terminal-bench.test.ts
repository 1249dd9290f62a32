import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { loadSuite } from '../../../../src/harness/analysis/evals/cases/suite';
import { tempFolder, writeFiles, type Files } from '../../../support/folders';
import { harborTask, originalTask } from './terminal-bench-tasks';

const [harbor, original] = [harborTask('base'), originalTask('base')];

async function read(files: Files) {
  const folder = tempFolder();
  writeFiles(folder, files);
  return (await loadSuite(folder)).cases[0]!;
}

describe('reading Terminal-Bench tasks', () => {
  const variants: Record<string, (text: string) => string | Buffer> = {
    plain: (text) => text,
    'a BOM and CRLF': (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`,
    'UTF-16': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
  };
  for (const [variant, encode] of Object.entries(variants)) {
    it(`reads both layouts: ${variant}`, async () => {
      for (const [files, place, context] of [
        [harbor, '/app', 'environment'],
        [original, '/srv/words', ''],
      ] as const) {
        const encoded = Object.entries(files).map(([path, text]) => [path, encode(String(text))]);
        const { folder, task, tags, workdir, build, agentSeconds, check } = await read(Object.fromEntries(encoded));
        assert.deepEqual(
          { task, tags, workdir, build, seconds: [agentSeconds, check.seconds] },
          {
            task: 'Write the words of words.txt to sorted.txt, in order.',
            tags: ['text'],
            workdir: place,
            build: { dockerfile: join(folder, context, 'Dockerfile'), context: join(folder, context) },
            seconds: [90, 45],
          },
        );
      }
    });
  }

  it('takes a ready image, and the older list of descriptions', async () => {
    const ready = await read({ ...harbor, 'task.toml': '[environment]\ndocker_image = "ready:1"' });
    assert.deepEqual([ready.image, ready.build], ['ready:1', undefined]);
    const listed = 'descriptions:\n  - { key: hard, description: Guess }\n  - { key: base, description: Sort }';
    assert.equal((await read({ ...original, 'task.yaml': listed })).task, 'Sort');
  });

  it("passes an original task only by pytest's summary", async () => {
    const verdict = (await read(original)).check.command.replace(/^[^|]*\|/, '');
    const summary = '=== short test summary info ===\n';
    const outputs = {
      [`ERROR in pip\n${summary}PASSED a\nSKIPPED b\n`]: 0,
      [`${summary}PASSED a\nFAILED b - no\n`]: 1,
      [`${summary}PASSED a\nERROR b\n`]: 1,
      [`${summary}SKIPPED b\n`]: 1,
      'PASSED a\npytest: not found\n': 1,
    };
    for (const [input, status] of Object.entries(outputs))
      assert.equal(spawnSync('sh', ['-c', verdict], { input }).status, status, input);
  });

  it('refuses what it cannot run, and names the cause', async () => {
    const refusals: [Files, RegExp][] = [
      [{ ...original, 'docker-compose.yaml': 'services: { client: {}, db: {} }' }, /several containers \(client, db\)/],
      [{ ...harbor, 'environment/docker-compose.yaml': 'services: { db: {} }' }, /several containers \(main, db\)/],
      [{ ...original, 'docker-compose.yaml': 'services: { client: { build: .. } }' }, /not a plain path inside it/],
      [{ ...original, 'task.yaml': 'instruction: Sort\nparser_name: swebench' }, /parser swebench/],
      [{ ...original, 'task.yaml': 'tags: []' }, /task\.yaml: it has no instruction/],
      [{ ...original, 'task.yaml': 'a: [' }, /Cannot use .*task\.yaml/],
      [{ ...original, Dockerfile: 'FROM base\nWORKDIR $HOME' }, /works in .*\$HOME/],
      [{ ...harbor, 'task.toml': '[environment]\ngpus = 1' }, /needs a GPU/],
      [{ ...harbor, 'task.toml': '[[steps]]\nname = "one"' }, /several steps/],
      [{ ...harbor, 'task.toml': '[verifier]\nenv = { KEY = "${KEY}" }' }, /variables from task\.toml/],
      [{ ...harbor, 'task.toml': '[verifier]\ntimeout_sec = "soon"' }, /verifier\.timeout_sec/],
      [{ ...harbor, 'task.toml': '[verifier' }, /Cannot use .*task\.toml/],
      [{ ...harbor, 'tests/test.sh': 'grade > /logs/verifier/reward.json' }, /reward\.json/],
      [{ ...harbor, 'instruction.md': '' }, /instruction\.md: it is missing or empty/],
    ];
    for (const [files, message] of refusals) await assert.rejects(read(files), { code: 'config', message });
  });
});
