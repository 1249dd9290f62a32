import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  entryBlock,
  entryText,
  formatBlocks,
  idOf,
  parseBlocks,
  saysSomething,
} from '../../../../src/harness/features/memory/files';
import { indexLines, linesText } from '../../../../src/harness/features/memory/index-text';
import { ProjectMemory } from '../../../../src/harness/features/memory/project-memory';
import { Redactor } from '../../../../src/harness/workspace/secrets/redactor';
import { tempFolder, writeFiles, type Files } from '../../../support/folders';

function memoryWith(files: Files = {}) {
  const secrets = { redactor: new Redactor([['DB', 'known-value-1']]), learnOnce: () => Promise.resolve() };
  const memory = new ProjectMemory({ home: tempFolder(), root: '/project' }, secrets, 'session ab12');
  writeFiles(memory.folder, files);
  const texts = async () => (await memory.read()).entries.map(({ text }) => text);
  return { memory, texts, index: () => readFileSync(join(memory.folder, 'index.md'), 'utf8') };
}

describe("a project's memory", () => {
  const BY_HAND =
    '# Notes\n\n* café\n  second line\n1. two <!-- session 99, 2020-01-02 -->\n\nRun:\n\n```\n# all\n- x\n```\n\n<!-- mine -->\n\n## Never\n- push\n';
  const ENTRIES = ['café\nsecond line', 'two', 'Run:\n\n```\n# all\n- x\n```', 'push'];

  for (const [form, content] of Object.entries({
    LF: BY_HAND,
    'a BOM and CRLF': `\uFEFF${BY_HAND.replaceAll('\n', '\r\n')}`,
    'UTF-16': Buffer.from(`\uFEFF${BY_HAND}`, 'utf16le'),
    'no-break spaces in a stamp': BY_HAND.replace('session 99, ', 'session\u00a099,\u00a0'),
    'no final newline': BY_HAND.trimEnd(),
  })) {
    it(`reads and keeps what a person wrote, with ${form}`, async () => {
      const { memory, texts, index } = memoryWith({ 'index.md': content });
      assert.deepEqual(await texts(), ENTRIES);
      await memory.add('added');
      assert.deepEqual(await texts(), ENTRIES.toSpliced(3, 0, 'added'));
      await memory.delete(idOf('index', 'push'));
      await memory.undo();
      const { entries } = await memory.read();
      assert.deepEqual(
        entries.map(({ source }) => source),
        ['user', 'session 99', 'user', 'session ab12', 'user'],
      );
      assert.equal(entries[1]?.date, '2020-01-02');
      assert.match(linesText(indexLines(entries).lines), /added .*\n## Never\n- \[\w+\] push/);
      assert.match(index(), /<!-- mine -->/);
    });
  }

  it('reads back any text as the one entry that was written', () => {
    const parts = [
      'a',
      '- ',
      '# ',
      '\n',
      '\r\n',
      '  ',
      '\t',
      '```',
      '1. ',
      '<!--',
      '-->',
      '<!-- user, 2001-01-01 -->',
      'é',
    ];
    let seed = 1;
    const next = () => parts[(seed = (seed * 48271) % 2147483647) % parts.length];
    for (let round = 0; round < 1000; round++) {
      const texts = [1, 2].map(() => entryText(Array.from({ length: 8 }, next).join(''))).filter(saysSomething);
      const blocks = texts.map((text) => entryBlock('t', { text, source: 'session a', date: '2020-01-02' }));
      assert.deepEqual(parseBlocks(formatBlocks(blocks), 't', 'none'), blocks);
    }
  });

  it('undoes one write and keeps later ones, but not a write whose entry has changed', async () => {
    const { memory, texts } = memoryWith();
    const [one, two] = [await memory.add('one'), await memory.add('two')];
    await memory.edit(idOf('index', 'two'), 'three');
    await memory.undo(one.changeId);
    await assert.rejects(memory.undo(one.changeId), /undone already/);
    await assert.rejects(memory.undo(two.changeId), /changed or deleted since/);
    assert.deepEqual(await texts(), ['three']);
    await memory.undo();
    assert.deepEqual(await texts(), ['two']);
    await memory.undo();
    await assert.rejects(memory.undo(), /no change to memory to undo/);
  });

  it('hides secrets before a write, and leaves prose alone', async () => {
    const { memory, texts } = memoryWith();
    const prose = 'Auth: `src/auth/login.ts` reads TOKEN=$CI_TOKEN';
    await memory.add(`known-value-1, pg://me:s3cr3t-pw@db, API_KEY=abcd1234 and ghp_${'a'.repeat(36)}`);
    await memory.add(prose);
    assert.deepEqual(await texts(), [
      '[redacted:DB], pg://me:[redacted:secret]@db, API_KEY=[redacted:API_KEY] and [redacted:github-key-ba94fe]',
      prose,
    ]);
  });

  it('keeps no secret of a deleted entry, and forgets its text after a day', async () => {
    const { memory } = memoryWith({ 'index.md': '- The admin password is hunter22\n' });
    const journal = () => readFileSync(join(memory.folder, '.undo.json'), 'utf8');
    await memory.add('regretted');
    for (const { id } of (await memory.read()).entries) await memory.delete(id);
    assert.doesNotMatch(journal(), /hunter22/);
    const later = memoryWith({ '.undo.json': journal().replace(/"at":\d+/g, '"at":1') });
    assert.deepEqual(await later.texts(), []);
    assert.equal(readFileSync(join(later.memory.folder, '.undo.json'), 'utf8'), '{"writes":[]}\n');
  });

  it('refuses what is past a limit, and never overwrites a file that it cannot read', async () => {
    const long = Array.from({ length: 12 }, (_, n) => `- ${n} ${'x'.repeat(400)}\n`).join('');
    const { memory, index } = memoryWith({ 'index.md': long, 'image.md': 'a\0b', 'big.md': 'x'.repeat(70_000) });
    await assert.rejects(memory.add('more'), /The index is full/);
    await assert.rejects(memory.add('x'.repeat(501)), /has 501 bytes. The limit is 500/);
    await assert.rejects(memory.add(' '), /is empty/);
    await assert.rejects(memory.add('more', 'a/b'), /cannot name a topic/);
    await assert.rejects(memory.add('more', 'image'), /is not text/);
    assert.equal(index(), long);
    const { entries, warnings } = await memory.read();
    assert.match(warnings.join('\n'), /big\.md.*over 64 KiB.*\n.*image\.md.*not text/);
    assert.match(indexLines(entries).lines.at(-1)!.text, /^3 more did not fit/);
  });
});
