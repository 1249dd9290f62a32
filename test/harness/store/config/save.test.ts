import assert from 'node:assert/strict';
import { lstatSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { CONFIG_KEYS } from '../../../../src/harness/harness';
import { parseJsonc } from '../../../../src/harness/store/config/jsonc';
import { saveConfigValue, withValue } from '../../../../src/harness/store/config/save';
import { belay } from '../../../support/cli';
import { configFiles } from '../../../support/config';
import { tempFolder, writeFiles } from '../../../support/folders';

const loadUserConfig = (home: string) => configFiles(home).user(CONFIG_KEYS);
const loadProjectConfig = (root: string) => configFiles(root).project(root, CONFIG_KEYS);

function store(content: string | Buffer) {
  const home = tempFolder();
  writeFiles(home, { 'config.json': content, '.belay/config.json': content });
  return { home, bytes: () => readFileSync(join(home, 'config.json')) };
}
const edit = (text, path, value?) => withValue(text, parseJsonc('f', text), path, value);

describe('a config error', () => {
  for (const [load, text, message] of [
    [loadProjectConfig, '{\n"limits": {}}', /json:2: "limits" is not a setting here: it belongs in your own config/],
    [loadProjectConfig, '{\n"setup": "x\\u0000"}', /json:2: "setup" is wrong: .*zero byte/],
    [loadUserConfig, '{\n"setup": "x"}', /json:2: "setup" is not a setting here: it belongs in the project's/],
    [loadUserConfig, '{\n"constructor": 1}', /json:2: "constructor" is not a setting here: check its spelling/],
    [loadUserConfig, '{"allowHosts": [\n"https://a.test"]}', /json:2: "allowHosts.0" is wrong: expected HOST/],
    [loadUserConfig, '{"env": {\n"V": 3.0}}', /json:2: "env.V" is wrong: 3.0 would be read as 3/],
    [loadUserConfig, '{"env": {\n"a b": ""}}', /json:2: "env.a b" is wrong: expected the name of/],
    [loadUserConfig, '{"env": {\n"__proto__": ""}}', /json:2: "__proto__" cannot be a key/],
  ] as const) {
    it(`says ${message}`, () => assert.rejects(load(store(text).home), { code: 'config', message }));
  }
});

describe('saving a config value', () => {
  it('keeps the BOM, encoding, comments, line ends and trailing comma', async () => {
    const text = (minutes, more = '') =>
      `\uFEFF{\r\n\t// mine é\r\n\t"idleMinutes" :${minutes}, // why${more}\r\n}\r\n`;
    for (const encode of [
      (s) => Buffer.from(s),
      (s) => Buffer.from(s, 'utf16le'),
      (s) => Buffer.from(s, 'utf16le').swap16(),
    ]) {
      const { home, bytes } = store(encode(text(5)));
      await saveConfigValue(configFiles(home), undefined, ['idleMinutes'], 7);
      await saveConfigValue(configFiles(home), undefined, ['env', 'A'], 'a//b');
      assert.deepEqual(bytes(), encode(text(7, '\r\n\t"env": {"A":"a//b"},')));
      await saveConfigValue(configFiles(home), undefined, ['env'], undefined);
      assert.deepEqual(bytes(), encode(text(7)));
    }
  });

  it('writes nothing over a file that does not parse, nor a wrong value', async () => {
    for (const [text, value, message] of [
      ['{"a":', 1, /json:1: this is not valid JSON/],
      ['[]', 1, /must hold an object/],
      ['{}', -1, /"idleMinutes" is wrong/],
    ] as const) {
      const { home, bytes } = store(text);
      await assert.rejects(saveConfigValue(configFiles(home), undefined, ['idleMinutes'], value), {
        code: 'config',
        message,
      });
      assert.equal(bytes().toString(), text);
    }
  });

  it("follows the user's link, but not a project's link out of the project", async () => {
    const [{ home: elsewhere, bytes }, home] = [store('// later'), tempFolder()];
    symlinkSync(join(elsewhere, 'config.json'), join(home, 'config.json'));
    symlinkSync(elsewhere, join(home, '.belay'));
    await assert.rejects(saveConfigValue(configFiles(home), home, ['allowHosts'], ['a.test']), /out of the project/);
    await saveConfigValue(configFiles(home), undefined, ['idleMinutes'], 1);
    assert.equal(bytes().toString(), '// later\n{\n  "idleMinutes": 1\n}\n');
    assert.ok(lstatSync(join(home, 'config.json')).isSymbolicLink());
  });

  it('changes that value alone and keeps every comment, in any layout', () => {
    const gap = fc.constantFrom('', ' ', '\n  ', '\r\n', ' /* c, } */ ', ' // c,\n');
    const keys = fc.subarray(['a', 'b', 'c']);
    const property = fc.property(
      keys,
      fc.array(gap, { minLength: 8, maxLength: 8 }),
      fc.boolean(),
      fc.constantFrom('a', 'b', 'c'),
      fc.constantFrom(2, undefined),
      (names, gaps, trailing, key, value) => {
        const body = names.map((name, index) => `${gaps[2 * index]}"${name}": 1${gaps[2 * index + 1]}`).join(',');
        const text = `{${body}${trailing && body ? ',' : ''}${gaps[6]}}${gaps[7]}`;
        const edited = edit(text, [key], value);
        const found = parseJsonc('f', edited)!.children!.map(({ children }) => children!.map((node) => node.value));
        const expected = { ...Object.fromEntries(names.map((name) => [name, 1])), [key]: value };
        assert.deepEqual(Object.fromEntries(found), JSON.parse(JSON.stringify(expected)));
        assert.deepEqual(edited.match(/\/\*.*?\*\/|\/\/.*/g), text.match(/\/\*.*?\*\/|\/\/.*/g));
      },
    );
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('works from the command line', async function () {
    this.timeout(30_000);
    const { home, bytes } = store('{ "typo": 1 }');
    const run = (...args) => belay(['config', ...args], { cwd: home, env: { BELAY_HOME: home } });
    await run('set', 'env[V]', '3.0');
    await run('unset', 'typo');
    assert.equal(bytes().toString(), '{ "env": {"V":"3.0"} }');
    assert.equal((await run('get', 'env.V')).stdout, '3.0\n');
    assert.match((await run('set', 'setup', 'make')).stderr, /add --project/);
  });
});
