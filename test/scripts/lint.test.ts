import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join, posix } from 'node:path';
import { ESLint } from 'eslint';
import typescript from 'typescript-eslint';
import { tempFolder, writeFiles } from '../support/folders';

const cwd = join(__dirname, '../..');
// The project's own configuration, less the rules that need the file to exist.
const eslint = new ESLint({ cwd, overrideConfig: typescript.configs.disableTypeChecked });

async function complaints(file: string, code: string, rule: string): Promise<string[]> {
  const [result] = await eslint.lintText(code, { filePath: join(cwd, file) });
  assert.equal(result!.fatalErrorCount, 0);
  return result!.messages.filter(({ ruleId }) => ruleId === rule).map(({ message }) => message);
}

/** What the project's import rules say about a made-up source tree. */
function violations(files: Record<string, string>): { from: string; to: string; rule: { name: string } }[] {
  const root = tempFolder();
  writeFiles(root, files);
  const program = join(cwd, 'node_modules/dependency-cruiser/bin/dependency-cruise.mjs');
  const args = [program, 'src', '--config', join(cwd, '.dependency-cruiser.mjs'), '--output-type', 'json'];
  const { stdout, stderr } = spawnSync(process.execPath, args, { cwd: root, encoding: 'utf8' });
  assert.ok(stdout, stderr);
  return JSON.parse(stdout).summary.violations;
}

describe('the import rules', () => {
  // By folder. An import that ends in `/a` names a file of the tree.
  const directions: Record<string, { allowed: string[]; refused: string[] }> = {
    'src/base/files': { allowed: ['../a', 'node:fs'], refused: ['../../sandbox/a', '../../harness/a', 'vscode'] },
    'src/sandbox': { allowed: ['../base/files/a'], refused: ['../harness/protocol/a', './docker/a', 'dockerode'] },
    'src/sandbox/docker': {
      allowed: ['dockerode', '../wire/a'],
      refused: ['../../harness/a', '../local/a', 'vscode'],
    },
    'src/sandbox/guest': { allowed: ['../a', '../../base/files/a'], refused: ['../docker/a', 'dockerode'] },
    'src/harness/agent/loop': {
      allowed: ['../../../sandbox/a', '../../protocol/a', '../a', '../tools/a', 'openai/resources'],
      refused: [
        '../../../sandbox/docker/a',
        '../../../sandbox/guest/a',
        '../../../cli/a',
        '../../session/a',
        '../../features/todo/a',
        'vscode',
        'dockerode/lib/docker',
      ],
    },
    'src/harness/agent': { allowed: ['../store/a'], refused: ['./loop/a'] },
    'src/harness/protocol': {
      allowed: ['./a', 'zod', '../../base/text/a'],
      refused: ['../agent/a', '../../base/files/a', 'node:fs', 'diff'],
    },
    'src/harness/features/todo': {
      allowed: ['../../session/a'],
      refused: ['../../analysis/score/a', './stray/a'],
    },
    'src/cli': {
      allowed: ['../harness/harness', '../harness/protocol/a', '../base/files/a'],
      refused: ['vscode', '../editor/a', '../acp/a', '../sandbox/docker/a', '../harness/session/a'],
    },
    'src/editor/panel': {
      allowed: ['vscode', '../sessions/a'],
      refused: ['../../cli/a', '../../webview/a', '../../../test/support/a'],
    },
    'src/editor/sessions': { allowed: ['../a'], refused: ['../panel/a'] },
    'src/webview': {
      allowed: ['preact', '../harness/protocol/a'],
      refused: ['node:fs', 'path', 'vscode', '../editor/a', '../harness/harness', '../harness/protocol/../a'],
    },
  };
  const waysToImport = [
    `import type { Uri } from 'vscode';`,
    `export * from 'vscode';`,
    `export { Uri } from 'vscode';`,
    `await import('vscode');`,
    `type Uri = import('vscode').Uri;`,
    `import vscode = require('vscode');`,
    `require('vscode');`,
  ];
  const strays = ['src/stray.ts', 'src/stray/a.js', 'src/webview/stray/a.ts', 'src/harness/session/stray/a.ts'];

  let found: ReturnType<typeof violations>;
  const rulesBrokenBy = (file: string) => found.filter(({ from }) => from === file).map(({ rule }) => rule.name);
  before(() => {
    const files: Record<string, string> = {
      'src/harness/features/one/a.ts': `import '../two/b';`,
      'src/harness/features/one/b.ts': '',
      'src/harness/features/two/a.ts': `import type {} from '../one/b';`,
      'src/harness/features/two/b.ts': '',
    };
    for (const [folder, { allowed, refused }] of Object.entries(directions)) {
      for (const [index, name] of [...allowed, ...refused].entries()) {
        files[`${folder}/importer-${index}.ts`] = `import '${name}';`;
        if (name.startsWith('.')) files[`${posix.join(folder, name)}.ts`] = '';
      }
    }
    for (const [index, code] of waysToImport.entries()) files[`src/harness/way-${index}.ts`] = code;
    for (const file of strays) files[file] = 'export {};';
    found = violations(files);
  });

  for (const [folder, { allowed, refused }] of Object.entries(directions)) {
    it(`keep ${folder} to its layer's imports`, () => {
      const isRefused = (_: string, index: number) => rulesBrokenBy(`${folder}/importer-${index}.ts`).length > 0;
      assert.deepEqual([...allowed, ...refused].filter(isRefused), refused);
    });
  }

  it('see every way to import', () => {
    for (const [index, code] of waysToImport.entries())
      assert.deepEqual(rulesBrokenBy(`src/harness/way-${index}.ts`), ['vscode-in-editor'], code);
  });

  it('refuse a cycle between two features, even one through different files and a type', () => {
    assert.deepEqual(rulesBrokenBy('src/harness/features/one'), ['feature-cycle']);
  });

  it('refuse a file that is in no layer', () => {
    for (const file of strays) assert.deepEqual(rulesBrokenBy(file), ['in-no-layer'], file);
  });
});

describe('the lint rules', () => {
  it('refuses an import whose name is computed', async () => {
    for (const code of ['await import(name);', 'require(name);'])
      assert.match((await complaints('src/harness/a.ts', code, 'no-restricted-syntax')).join(), /plain string/);
  });

  it('refuses `any`, a missing return type and printing in the harness', async () => {
    const code = 'export function show(value: any) { console.log(value); }';
    for (const rule of [
      '@typescript-eslint/no-explicit-any',
      '@typescript-eslint/explicit-function-return-type',
      'no-console',
    ]) {
      assert.equal((await complaints('src/harness/a.ts', code, rule)).length, 1, rule);
    }
  });
});
