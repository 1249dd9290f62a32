import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jsonSchemas } from '../../../src/harness/config/json-schemas';
import { projectConfigSchema, userConfigSchema } from '../../../src/harness/config/schema';

const read = (path: string) => readFileSync(join(__dirname, '../../..', path), 'utf8');

describe('the config schemas', () => {
  it('have each key in the table of the docs, with the files that take it', () => {
    const section = read('docs/environment.md').split('\n## Config\n')[1]!.split('\n## ')[0]!;
    const rows = [...section.matchAll(/^\| `(\w+)` +\| (\w+)/gm)].map(([, key, file]) => `${key} ${file}`);
    const [project, user] = [projectConfigSchema.shape, userConfigSchema.shape];
    const keys = Object.keys({ ...project, ...user }).filter((key) => key !== '$schema');
    const fileOf = (key: string) => (key in project && key in user ? 'both' : key in user ? 'user' : 'project');
    assert.deepEqual(rows.sort(), keys.map((key) => `${key} ${fileOf(key)}`).sort());
  });

  it('are built where the manifest looks for them, and require no key', () => {
    const { jsonValidation } = JSON.parse(read('package.json')).contributes;
    const built = jsonValidation.map(({ url }) => JSON.parse(read(url)));
    assert.deepEqual(built, JSON.parse(JSON.stringify(Object.values(jsonSchemas))));
    for (const schema of built) assert.deepEqual([schema.required, schema.additionalProperties], [undefined, false]);
  });
});
