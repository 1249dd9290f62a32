import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { belay } from '../support/cli';

const run = vscode.commands.executeCommand;

describe('code analysis', () => {
  const root = vscode.workspace.workspaceFolders![0]!.uri.fsPath;
  const files = {
    'look.css': ':root {\n  --ink: red;\n}\na {\n  color: var(--ink);\n  colr: red;\n}\n',
    '.env.css': 'b { hidden: 1 }\n',
  };

  after(async () => {
    await run('belay.newSession');
    await belay(['rm', 'last'], { cwd: root, env: process.env });
    await run('workbench.action.closeAllEditors');
    for (const name of Object.keys(files)) rmSync(join(root, name));
  });

  it('answers from a real language server, says whose files it sees, and leaves out a withheld one', async () => {
    const { steps } = await vscode.extensions.getExtension('belay.test-models')!.activate();
    await vscode.workspace.getConfiguration('belay').update('model', 'vscode/scripted/org/sighted', true);
    for (const [name, text] of Object.entries(files)) writeFileSync(join(root, name), text);
    const uris = Object.keys(files).map((name) => vscode.Uri.file(join(root, name)));
    const reported = new Promise<void>((resolve) => {
      const listener = vscode.languages.onDidChangeDiagnostics(() => {
        if (uris.some((uri) => vscode.languages.getDiagnostics(uri).length === 0)) return;
        listener.dispose();
        resolve();
      });
    });
    for (const uri of uris) {
      const { document } = await vscode.window.showTextDocument(uri, { preview: false });
      // By its name, the withheld one would be taken for a list of variables.
      await vscode.languages.setTextDocumentLanguage(document, 'css');
    }
    await reported;

    const at = { path: 'look.css', symbol: '--ink', line: 5 };
    const calls = [
      { action: 'diagnostics' },
      { action: 'definition', ...at },
      { action: 'references', ...at },
      { action: 'symbols', path: 'look.css' },
      { action: 'symbols', path: '.env.css' },
    ];
    const results: Record<string, string> = {};
    steps.push(
      () => calls.map((args, index) => new vscode.LanguageModelToolCallPart(`c${index}`, 'analyze', args)),
      ({ messages }) => {
        for (const part of messages.flatMap(({ content }) => content))
          if (part.content) results[part.callId] = part.content[0].value;
        return [new vscode.LanguageModelTextPart('Done.')];
      },
    );
    await run('belay.newTask', 'look at the styles');

    assert.match(results.c0!, /look\.css:6: warning.*colr/);
    assert.doesNotMatch(results.c0!, /hidden|\.env/);
    assert.match(results.c1!, /^look\.css:2: --ink: red;/);
    assert.match(results.c2!, /look\.css:5: color: var\(--ink\);/);
    assert.match(results.c3!, /look\.css:4: class a/);
    assert.match(results.c4!, /not one of the user's files that you were given/);
    for (const text of Object.values(results)) assert.match(text, /without your pending changes/);
  });
});
