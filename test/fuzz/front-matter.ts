import assert from 'node:assert/strict';
import fc from 'fast-check';
import { stringify } from 'yaml';
import * as z from 'zod';
import { Problem } from '../../src/base/problem';
import { ruleSchema } from '../../src/harness/features/rules/rules';
import { parseFrontMatter } from '../../src/harness/store/config/front-matter';
import { orRefusal, type Law } from './law';
import { mutatedLines, mutatedText } from './mutate';

const SAMPLES = [
  '---\ndescription: Use when: tests fail\npaths:\n  - "src/**/*.ts"\n  - &tests test/**\n---\n\nWrite tests first.\n',
  '---\nname: release\ndescription: >-\n  Cuts a release,\n  and tags it.\ntools: &all [read, bash]\nmore: { a: *all }\n...\nSteps.\n',
];
const TOKENS = [
  '---\n',
  ': ',
  '- ',
  '? ',
  '[',
  '{',
  '"',
  "'",
  '#',
  '&a ',
  '*all',
  '!!binary ',
  '!!set ',
  '<<: ',
  '|',
  '%',
  '__proto__: ',
];
const anything = z.record(z.string(), z.unknown());

export const frontMatterLaws: Law[] = [
  {
    name: 'front matter: a damaged file gives data that is plain JSON, or a Problem that names a line of it',
    quickRuns: 40,
    property: fc.asyncProperty(
      mutatedText(mutatedLines(fc.constantFrom(...SAMPLES)), TOKENS),
      fc.constantFrom<z.ZodType>(anything, ruleSchema),
      async (text, schema) => {
        const result = await orRefusal(Problem, () => parseFrontMatter('a.md', text, schema));
        if (!(result instanceof Problem)) return void JSON.stringify(result.data);
        const line = Number(/^a\.md:(\d+): /.exec(result.message)?.[1]);
        assert.ok(line >= 1 && line <= text.split(/\r\n?|\n/).length, result.message);
      },
    ),
  },
  {
    name: 'front matter: what a YAML writer wrote is read back, with either line end',
    quickRuns: 30,
    property: fc.asyncProperty(
      fc.array(fc.constantFrom('a', 'word ', 'a long run of words '.repeat(3), ' ', '\n', '---', '...', ...TOKENS)),
      fc.constantFrom('\n', '\r\n'),
      async (parts, lineEnd) => {
        const data = { description: parts.join(''), list: parts };
        const text = `---\n${stringify(data)}---\nBody.\n`.replaceAll('\n', lineEnd);
        assert.deepEqual(await parseFrontMatter('a.md', text, anything), { data, body: 'Body.' });
      },
    ),
  },
];
