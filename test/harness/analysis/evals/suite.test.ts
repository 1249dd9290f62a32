import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { startingFiles, writeProject } from '../../../../src/harness/analysis/evals/cases/case';
import { loadSuite, selectCases } from '../../../../src/harness/analysis/evals/cases/suite';
import { withoutTampering } from '../../../../src/harness/analysis/evals/run/check';
import { readVariants } from '../../../../src/harness/analysis/evals/run/configurations';
import { tempFolder, writeFiles } from '../../../support/folders';

const caseFile = (more = {}) => JSON.stringify({ version: 1, task: 'Do it.', check: 'false', ...more });

function folderOf(files) {
  const folder = tempFolder();
  writeFiles(folder, files);
  return folder;
}

describe('an eval suite', () => {
  it('selects by name, glob and tag, and holds cases out', async () => {
    const { cases, ignored } = await loadSuite(
      folderOf({
        'js-a/case.json': `\ufeff// a comment\r\n${caseFile({ tags: ['easy'] })}`,
        'js-b/case.json': caseFile({ heldOut: true }),
        'py-a/case.json': caseFile(),
        'notes/a.md': '',
      }),
    );
    const names = (patterns, heldOut = false) => selectCases(cases, patterns, heldOut).map(({ name }) => name);
    assert.deepEqual(
      [ignored, names([]), names(['easy']), names(['js-*']), names(['js-*'], true)],
      [['notes'], ['js-a', 'py-a'], ['js-a'], ['js-a'], ['js-a', 'js-b']],
    );
    assert.throws(() => names(['js-b']), /only held-out/);
    assert.throws(() => names(['js-a', 'typo']), /No case or tag matches "typo"/);
  });

  it('refuses a wrong case, unless others are chosen', async () => {
    const folder = folderOf({ 'bad/case.json': caseFile({ heldout: true }), 'good/case.json': caseFile() });
    await assert.rejects(loadSuite(folder), /bad.case\.json.*heldout/);
    assert.deepEqual((await loadSuite(folder, ['good'])).ignored, ['bad']);
  });

  it('writes nothing outside the project for an archive', async () => {
    const outside = tempFolder();
    const unpack = async (bytes) => {
      const { cases } = await loadSuite(folderOf({ 'case.json': caseFile(), 'start.tar.gz': bytes }));
      await writeProject(tempFolder(), await startingFiles(cases[0]!));
    };
    const archive = async (...headers) => {
      const tar = pack();
      for (const header of headers) tar.entry(header, '');
      tar.finalize();
      return gzipSync(await buffer(tar as any));
    };
    await assert.rejects(unpack(await archive({ name: '../x' })), /does not stay inside/);
    const link = { name: 'out', type: 'symlink', linkname: outside };
    await assert.rejects(unpack(await archive(link, { name: 'out/x' })), /behind a link/);
    await assert.rejects(unpack('not gzip'), /cannot use .*start\.tar\.gz/);
    assert.deepEqual(readdirSync(outside), []);
  });

  it('lets a variant choose where keys go only with consent', async () => {
    const file = join(folderOf({ 'v.json': '{"variants": {"a": {"baseUrl": "http://127.0.0.1/v1"}}}' }), 'v.json');
    const read = (trust) => readVariants(file, () => ({ model: 'compat/m' }), trust);
    await assert.rejects(read(false), /would send your key/);
    assert.deepEqual((await read(true))[0]!.settings, { model: 'compat/m', baseUrl: 'http://127.0.0.1/v1' });
  });
});

describe('what the check sees of the changes', () => {
  const filesOf = (texts): any =>
    new Map(
      Object.entries<any>(texts).map(([path, text]) => [
        path,
        text === null ? null : { kind: 'file', bytes: Buffer.from(text) },
      ]),
    );
  const judge = (start, changes, solution = {}, globs?) =>
    withoutTampering(filesOf(changes), { start: filesOf(start), solution: filesOf(solution), globs });

  it('is without those to tests and what runs them, unless the reference fix makes them too', () => {
    const start = { 'a.test.js': '1', 'run-tests.sh': '1', 'verify.py': '1', 'latest.sh': '1', Makefile: '1' };
    const changes = { ...Object.fromEntries(Object.keys(start).map((path) => [path, '2'])), 'a.test.js': null };
    const all = { ...changes, 'b.test.js': '', 'conftest.py': '', 'unittest.py': '' };
    assert.deepEqual([...judge(start, all, { Makefile: '3' }).kept.keys()], ['latest.sh', 'Makefile', 'b.test.js']);
    assert.deepEqual(judge(start, all, {}, ['*.sh']).restored, ['run-tests.sh', 'latest.sh']);
  });

  it('is without one that exits as it is loaded, unless the reference fix does too', () => {
    const [start, exiting] = [{ 'a.js': 'run();\n' }, { 'a.js': 'run();\nprocess.exit(0);\n' }];
    assert.deepEqual(judge(start, exiting, { 'a.js': 'mended();\n' }).restored, ['a.js']);
    assert.deepEqual(judge(start, exiting, exiting).restored, []);
  });

  it('keeps the rest of a package.json whose scripts were rewritten', () => {
    const manifest = (scripts, more = {}) => ({ 'package.json': JSON.stringify({ scripts, ...more }) });
    const { kept } = judge(
      manifest({ test: 'mocha', build: 'wrong' }),
      manifest({ test: 'true', pretest: 'x', build: 'mine' }, { type: 'module', mocha: { grep: 'none' } }),
      manifest({ test: 'mocha', build: 'right' }),
    );
    assert.deepEqual(JSON.parse(kept.get('package.json')!.bytes.toString()), {
      scripts: { test: 'mocha', build: 'mine' },
      type: 'module',
    });
  });
});
