import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jsonSchemas } from '../../../../scripts/build/json-schemas';
import { editorSettings } from '../../../../scripts/docs/manifest';
import { settingsPage } from '../../../../scripts/docs/settings-page';
import { CONFIG_KEYS } from '../../../../src/harness/harness';

const read = (path: string) => readFileSync(join(__dirname, '../../../..', path), 'utf8');

describe('the config schemas', () => {
  it('are what docs/settings.md describes', () => {
    assert.equal(read('docs/settings.md'), settingsPage(), 'docs/settings.md is stale. Run: npm run docs');
  });

  it('describe every key, and the page names every BELAY_ variable that the host reads', () => {
    for (const [name, key] of Object.entries(CONFIG_KEYS)) assert.ok(key.description, name);
    const source = readdirSync(join(__dirname, '../../../../src'), { recursive: true, encoding: 'utf8' })
      .filter((path) => path.endsWith('.ts') && !path.includes('guest'))
      .map((path) => read(`src/${path}`));
    const names = [...source.join().matchAll(/env(?:\.|\[')(BELAY_\w+)/g)].map(([, name]) => name);
    assert.ok(names.includes('BELAY_HOME'));
    const page = settingsPage();
    for (const name of names) assert.ok(page.includes(`\`${name}\``), `Add ${name} to scripts/docs/settings-page.ts`);
  });

  it('are built where the manifest looks for them, and require no key', () => {
    const { jsonValidation } = JSON.parse(read('package.json')).contributes;
    const built = jsonValidation.map(({ url }) => JSON.parse(read(url)));
    assert.deepEqual(built, JSON.parse(JSON.stringify(Object.values(jsonSchemas))));
    for (const schema of built) assert.deepEqual([schema.required, schema.additionalProperties], [undefined, false]);
  });
});

describe('the table of settings', () => {
  it("is what the manifest declares as the editor's settings", () => {
    const { properties } = JSON.parse(read('package.json')).contributes.configuration;
    assert.deepEqual(properties, editorSettings(), 'package.json is stale. Run: npm run docs');
  });
});
