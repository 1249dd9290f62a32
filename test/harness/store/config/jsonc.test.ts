import assert from 'node:assert/strict';
import { join } from 'node:path';
import * as z from 'zod';
import { readJsonc } from '../../../../src/harness/store/config/jsonc';
import { tempFolder, writeFiles } from '../../../support/folders';

const schema = z.strictObject({ note: z.string().optional(), ports: z.array(z.number()).optional() });

function read(content: string | Buffer) {
  const folder = tempFolder();
  writeFiles(folder, { 'config.json': content });
  return readJsonc(join(folder, 'config.json'), schema);
}

describe('a JSON settings file', () => {
  it('loads with a BOM, comments, CRLF and a trailing comma, in UTF-8 or UTF-16', async () => {
    const text = '\uFEFF{\r\n  // mine\r\n  "note": "a//b",\r\n}\r\n';
    for (const bytes of [Buffer.from(text), Buffer.from(text, 'utf16le'), Buffer.from(text, 'utf16le').swap16()]) {
      assert.deepEqual(await read(bytes), { note: 'a//b' });
    }
  });

  it('counts as empty when it is missing, blank or only comments', async () => {
    assert.deepEqual(await readJsonc(join(tempFolder(), 'none', 'config.json'), schema), {});
    for (const text of ['', ' \n', '// later\n']) assert.deepEqual(await read(text), {});
  });

  for (const [text, message] of [
    ['{\n"note":', /config\.json:2: this is not valid JSON \(value expected\)/],
    ['{\n\n"nota": 1}', /config\.json:3: "nota" is not a setting here/],
    ['{"ports": [1,\n"2"]}', /config\.json:2: "ports\.1" is wrong: .*expected number/],
    ['{"note": "a",\n"note": "b"}', /config\.json:2: "note" is given twice/],
    ['[]', /config\.json:1: the file is wrong/],
    ['['.repeat(100_000), /nested more than 32 levels/],
    [' '.repeat(2_000_000), /at most 1 MiB/],
  ] as const) {
    it(`is refused with ${message}`, () => assert.rejects(read(text), { code: 'config', message }));
  }
});
