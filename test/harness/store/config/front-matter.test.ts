import assert from 'node:assert/strict';
import * as z from 'zod';
import { parseFrontMatter } from '../../../../src/harness/store/config/front-matter';

describe('a description in front matter', () => {
  const schema = z.strictObject({ description: z.string(), name: z.string() });
  const parse = (header: string) => parseFrontMatter('SKILL.md', `---\r\n${header}\r\n---\r\nBody`, schema);

  it('may hold a colon without quotes', async () => {
    const { data } = await parse('description: Use when: "PDFs" \\ forms \r\nname: pdf');
    assert.deepEqual(data, { description: 'Use when: "PDFs" \\ forms', name: 'pdf' });
  });

  it('leaves later faults on their own lines', async () => {
    await assert.rejects(parse('description: a: """"""""\r\nname: 3'), { message: /^SKILL\.md:3: "name" is wrong/ });
  });
});
