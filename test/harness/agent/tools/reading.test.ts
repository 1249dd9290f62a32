import assert from 'node:assert/strict';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { read } from '../../../../src/harness/agent/tools/read';
import { isPdf, pdfPages } from '../../../../src/harness/agent/tools/reading/pdf';
import { pdfOf } from '../../../support/pdf';

const { signal } = new AbortController();
const pages = (bytes, args = {}) =>
  pdfPages(bytes, { path: 'a.pdf', ...args }, signal, join(__dirname, '../../../../dist/pdf.js'));
const readBytes = (path, content, args = {}) =>
  read.run({ path, ...args }, {
    sandbox: { folder: '', readFile: () => Promise.resolve({ bytes: Buffer.from(content) }) },
    signal,
  } as never);

describe('reading a PDF', function () {
  this.timeout(30_000);

  it('gives text by page, says which page has none, and how to go on', async () => {
    assert.deepEqual(await pages(pdfOf([['skipped'], ['one', 'two'], [], ['later']]), { offset: 2, limit: 2 }), {
      status: 'ok',
      text: '[Page 2 of 4]\none\ntwo\n[Page 3 of 4 has no text. It may be a scan, which needs OCR.]\n[Pages 2-3 of 4. Go on with offset 4.]',
    });
  });

  it('refuses a damaged or huge one, and leaves a text about PDFs alone', async () => {
    await assert.rejects(pages(Buffer.from('%PDF-1.4 and no more')), /cannot be read as a PDF: Invalid PDF structure/);
    await assert.rejects(pages(Buffer.alloc(33 * 2 ** 20)), /more than 32 MiB/);
    assert.equal(isPdf('notes.md', Buffer.from('It starts with %PDF-1.4')), false);
  });
});

describe('reading lines', () => {
  it('counts as cut only when the model got less than it asked for', async () => {
    const isCut = async (content: string, args = {}) => (await readBytes('a.txt', content, args)).truncated === true;
    const [short, wide] = ['line\n'.repeat(3000), `${'x'.repeat(1000)}\n`.repeat(100)];
    assert.equal(await isCut(short, { offset: 10, limit: 20 }), false);
    assert.equal(await isCut(short, { offset: 2990, limit: 20 }), false);
    assert.equal(await isCut(short), true);
    assert.equal(await isCut(wide, { limit: 90 }), true);
    assert.equal(await isCut(`${'x'.repeat(3000)}\nb\nc\n`, { limit: 2 }), true);
  });
});

describe('reading a notebook', () => {
  const outputs = [
    { text: ['a'.repeat(600), 'z'.repeat(600)] },
    { data: { 'image/png': 'AAAA', 'text/plain': ['<Figure>'] } },
    { ename: 'KeyError', traceback: ['\x1b[31mKeyError\x1b[0m: 1'] },
  ];
  const cells = [
    { cell_type: 'markdown', source: '# Title' },
    { cell_type: 'code', source: ['x = 1\n', 'x'], outputs },
  ];
  const json = JSON.stringify({ cells }, null, 1);

  it('shows cells with short outputs, and names images', async () => {
    assert.deepEqual(
      (await readBytes('a.ipynb', `\uFEFF${json}`)).text
        .replace(/^\d+\|/gm, '')
        .split('\n')
        .slice(1),
      [
        ...['[Cell 1: markdown, raw line 5]', '# Title', '[Cell 2: code, raw line 9]', 'x = 1', 'x'],
        ...['[Output]', 'a'.repeat(500), '[200 bytes cut]', 'z'.repeat(500)],
        ...['[Output; not shown: image/png]', '<Figure>', '[Error: KeyError]', 'KeyError: 1'],
      ],
    );
  });

  it('gives the JSON on request, or when it does not parse', async () => {
    assert.match((await readBytes('a.ipynb', json, { raw: true, offset: 5 })).text, /^5\| {3}"source": "# Title"\n/);
    assert.match((await readBytes('a.ipynb', '<<<<<<< ours\n')).text, /^\[Shown raw.*\n1\|<<<<<<< ours$/);
  });
});

describe('reading another binary', () => {
  it('names its type', async () => {
    await assert.rejects(readBytes('data', gzipSync('x')), /binary file of 21 bytes \(gzip data\)/);
    await assert.rejects(readBytes('a.docx', 'PK\x03\x04\0'), /an office document/);
  });
});
