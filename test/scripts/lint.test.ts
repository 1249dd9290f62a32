import assert from 'node:assert/strict';
import { join } from 'node:path';
import { ESLint } from 'eslint';
import typescript from 'typescript-eslint';

const cwd = join(__dirname, '../..');
// The project's own configuration, less the rules that need the file to exist.
const eslint = new ESLint({ cwd, overrideConfig: typescript.configs.disableTypeChecked });

async function complaints(file: string, code: string, rule = 'belay/layers'): Promise<string[]> {
  const [result] = await eslint.lintText(code, { filePath: join(cwd, file) });
  assert.equal(result!.fatalErrorCount, 0);
  return result!.messages.filter(({ ruleId }) => ruleId === rule).map(({ message }) => message);
}

describe('the lint rules', () => {
  const directions: Record<string, { allowed: string[]; refused: string[] }> = {
    'src/files/a.ts': { allowed: ['../problem', 'node:fs'], refused: ['../sandbox/a', '../harness/a', 'vscode'] },
    'src/sandbox/a.ts': { allowed: ['../files/a'], refused: ['../harness/protocol/a', './docker/a', 'dockerode'] },
    'src/sandbox/docker/a.ts': { allowed: ['dockerode', '../guest/a'], refused: ['../../harness/a', 'vscode'] },
    'src/sandbox/guest/a.ts': { allowed: ['../a', '../../files/a'], refused: ['../docker/a', 'dockerode'] },
    'src/harness/loop/a.ts': {
      allowed: ['../../sandbox/a', '../protocol/a', 'openai/resources'],
      refused: ['../../sandbox/docker/a', '../../sandbox/guest/a', '../../cli/a', 'vscode', 'dockerode/lib/docker'],
    },
    'src/harness/protocol/a.ts': {
      allowed: ['./b', 'zod'],
      refused: ['../loop/a', '../../files/a', 'node:fs', 'diff'],
    },
    'src/cli/a.ts': { allowed: ['../sandbox/docker/a'], refused: ['vscode', '../editor/a', '../webview/messages'] },
    'src/editor/a.ts': { allowed: ['vscode', '../webview/host/a'], refused: ['../cli/a', '../webview/browser/a'] },
    'src/extension.ts': { allowed: ['vscode', './editor/a'], refused: ['dockerode', '../test/support/engine'] },
    'src/webview/a.ts': { allowed: ['../harness/protocol/a'], refused: ['vscode', './host/a', 'node:path'] },
    'src/webview/browser/a.tsx': {
      allowed: ['preact', '../messages', '../../harness/protocol/a'],
      refused: ['node:fs', 'path', 'vscode', '../host/a', '../../harness/loop/a', '../../harness/protocol/../a'],
    },
  };
  for (const [file, { allowed, refused }] of Object.entries(directions)) {
    it(`keeps ${file} to its layer's imports`, async () => {
      const found: string[] = [];
      for (const name of [...allowed, ...refused]) {
        if ((await complaints(file, `import '${name}';`)).length > 0) found.push(name);
      }
      assert.deepEqual(found, refused);
    });
  }

  it('sees every way to import', async () => {
    for (const code of [
      `import type { Uri } from 'vscode';`,
      `export * from 'vscode';`,
      `export { Uri } from 'vscode';`,
      `await import('vscode');`,
      `type Uri = import('vscode').Uri;`,
      `import vscode = require('vscode');`,
      `require('vscode');`,
    ]) {
      assert.deepEqual(
        await complaints('src/harness/a.ts', code),
        ["The harness layer may not import 'vscode'."],
        code,
      );
    }
  });

  it('refuses an import whose name is computed', async () => {
    assert.match((await complaints('src/harness/a.ts', 'await import(name);')).join(), /plain string/);
  });

  it('refuses a file that is in no layer', async () => {
    for (const file of ['src/stray.ts', 'src/stray/a.js', 'src/webview/stray/a.ts']) {
      assert.match((await complaints(file, 'export {};')).join(), /in no layer/, file);
    }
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
