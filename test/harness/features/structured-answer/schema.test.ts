import assert from 'node:assert/strict';
import { join } from 'node:path';
import { jsonOfReply } from '../../../../src/harness/agent/context/last-reply';
import { compileSchema, readOutputSchema } from '../../../../src/harness/features/structured-answer/feature';
import { tempFolder, writeFiles } from '../../../support/folders';

describe('an answer in JSON', () => {
  const read = (content: string | Buffer) => {
    const folder = tempFolder();
    writeFiles(folder, { 'schema.json': content });
    return readOutputSchema(join(folder, 'schema.json'));
  };

  it('reads a schema as people save it, in each draft', async () => {
    const text = '\ufeff// mine\r\n{"type": "array",}\r\n';
    for (const saved of [text, Buffer.from(text, 'utf16le')]) assert.deepEqual(await read(saved), { type: 'array' });
    for (const tuple of [
      { $schema: 'http://json-schema.org/draft-07/schema#', items: [{ type: 'string' }] },
      { $schema: 'https://json-schema.org/draft/2019-09/schema', items: [{ type: 'string' }] },
      { prefixItems: [{ type: 'string' }] },
    ]) {
      const faultsOf = await compileSchema(tuple);
      assert.deepEqual([faultsOf(['a', 1]), faultsOf([1])], [[], ['/0 must be string {"type":"string"}']]);
    }
  });

  it('refuses a schema that it cannot hold an answer to', async () => {
    for (const [text, message] of [
      ['', /missing or empty/],
      ['[]', /schema\.json/],
      ['{"type":"text"}', /schema is invalid/],
      ['{"pattern":"("}', /regular expression/],
      ['{"$ref":"other.json"}', /resolve reference/],
      ['{"$async":true}', /\$async/],
      ['{"$schema":4}', /\$schema is 4/],
      [JSON.stringify({ title: 'x'.repeat(70_000) }), /64 KiB/],
    ] as const)
      await assert.rejects(read(text), { message });
  });

  it('takes JSON from a reply or its one code block, and keeps each digit and space in it', () => {
    const json = '{"id":12345678901234567890,"a b":"c \\" d"}';
    for (const reply of [json, `Here:\r\n\`\`\`json\r\n${json.replace(',', ',\r\n  ')}\r\n\`\`\`\r\nDone.`])
      assert.deepEqual(jsonOfReply(reply), { value: JSON.parse(json), json });
    for (const reply of ['', 'Done.', '```\n1\n```\n```\n2\n```']) assert.ok('fault' in jsonOfReply(reply));
  });
});
