import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { DEFAULT_MAX_STEPS, DEFAULT_MODEL } from '../../src/harness/protocol/settings';
import { belay } from '../support/cli';
import { writeFiles } from '../support/folders';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';

const run = vscode.commands.executeCommand;
const until = (what: string, condition: () => unknown) => waitFor(what, condition, 60);

describe('the extension', () => {
  const extension = vscode.extensions.getExtension('belay.belay')!;
  const { commands, configuration } = extension.packageJSON.contributes;

  it('registers the commands that it declares, and besides only those that its own buttons call', async () => {
    await extension.activate();
    const registered = (await vscode.commands.getCommands()).filter((name) => /^belay\.\w+$/.test(name));
    const needArguments = [
      'belay.attemptAction',
      'belay.openChange',
      'belay.openCommitFile',
      'belay.showAttemptTrace',
      'belay.showConflict',
      'belay.showStep',
      'belay.toggleChanges',
    ];
    const declared = commands.map(({ command }: { command: string }) => command);
    assert.deepEqual(registered.sort(), [...declared, ...needArguments].sort());
  });

  it('has the same defaults as the terminal, in settings that no workspace can set', () => {
    const declared = Object.entries<{ scope: string; default: unknown }>(configuration.properties);
    for (const [name, { scope }] of declared) assert.equal(scope, 'application', name);
    const defaults = {
      'belay.model': DEFAULT_MODEL,
      'belay.baseUrl': '',
      'belay.effort': '',
      'belay.contextWindow': null,
      'belay.idleSeconds': null,
      'belay.image': '',
      'belay.sandbox': 'docker',
      'belay.maxSteps': DEFAULT_MAX_STEPS,
      'belay.subagents': null,
      'belay.maxTime': null,
      'belay.maxCost': null,
      'belay.maxDailyCost': null,
      'belay.notifications': true,
      'belay.warmSandbox': true,
      'belay.judge': false,
      'belay.autoAccept': false,
    };
    for (const [name, value] of Object.entries(defaults))
      assert.equal(configuration.properties[name].default, value, name);
  });
});

describe('review by command', () => {
  const root = vscode.workspace.workspaceFolders![0]!.uri.fsPath;
  const path = 'odd #name? 100%.txt';
  const lines = (first: string, middle: string, last: string) =>
    `\uFEFF${[first, 'b', 'c', 'd', 'e', middle, 'g', 'h', 'i', 'j', last].join('\r\n')}\r\n`;
  const onDisk = () => readFileSync(join(root, path), 'utf8');
  let model: ScriptedModel;
  let diff: vscode.TabInputTextDiff;

  const bytesOf = async (uri: vscode.Uri) => Buffer.from(await vscode.workspace.fs.readFile(uri)).toString();
  const showing = async (uri: vscode.Uri, text: string) => {
    const document = await vscode.workspace.openTextDocument(uri);
    await until(`${uri.authority} to show ${text}`, () => document.getText() === text.slice(1));
  };

  before(async () => {
    writeFiles(root, { [path]: lines('a', 'f', 'k') });
    const command = `sed -i 's/a/A/; s/k/K/' '${path}'`;
    model = await scriptedModel([{ calls: [{ name: 'bash', args: { command } }] }, { text: 'Done.' }]);
    const settings = vscode.workspace.getConfiguration('belay');
    await settings.update('model', 'compat/scripted', true);
    await settings.update('baseUrl', model.url, true);
    await run('belay.newTask', 'use capitals');
    await run('belay.reviewChanges');
    await run('belay.openFullDiff');
    diff = vscode.window.tabGroups.activeTabGroup.activeTab!.input as vscode.TabInputTextDiff;
  });

  after(async () => {
    await run('belay.newSession');
    await model.close();
    await belay(['rm', 'last'], { cwd: root, env: process.env });
  });

  it('serves both sides byte for byte, with buttons at each hunk', async () => {
    assert.equal(await bytesOf(diff.original), lines('a', 'f', 'k'));
    assert.equal(await bytesOf(diff.modified), lines('A', 'f', 'K'));
    const lenses = await run<vscode.CodeLens[]>('vscode.executeCodeLensProvider', diff.modified);
    const names = [
      'belay.acceptHunk',
      'belay.rejectHunk',
      'belay.rejectHunkWithReason',
      'belay.checkRow',
      'belay.showHunkStep',
    ];
    assert.deepEqual(
      lenses.map(({ range, command }) => [range.start.line, command?.command]),
      [0, 10].flatMap((line) => names.map((name) => [line, name])),
    );
  });

  it('brings a save into both sides', async () => {
    const document = await vscode.workspace.openTextDocument(join(root, path));
    const edit = new vscode.WorkspaceEdit();
    edit.replace(document.uri, document.lineAt(5).range, 'mine');
    await vscode.workspace.applyEdit(edit);
    await document.save();
    await showing(diff.original, lines('a', 'mine', 'k'));
    await showing(diff.modified, lines('A', 'mine', 'K'));
  });

  it('accepts the hunk at the cursor', async () => {
    await run('belay.reviewChanges');
    await run('belay.openFullDiff');
    await run('cursorBottom');
    await run('cursorUp');
    await until('the cursor to move', () => vscode.window.activeTextEditor?.selection.active.line === 10);
    await run('belay.acceptHunk');
    assert.equal(onDisk(), lines('a', 'mine', 'K'));
    await showing(diff.original, lines('a', 'mine', 'K'));
  });

  it('rejects the rest of the file, after which both sides are the file on disk', async () => {
    await run('belay.rejectFile');
    await showing(diff.modified, lines('a', 'mine', 'K'));
    assert.equal(await bytesOf(diff.original), lines('a', 'mine', 'K'));
    assert.equal(onDisk(), lines('a', 'mine', 'K'));
  });

  it("then starts the next session's sandbox ahead, until the setting is turned off", async () => {
    const inStore = (folder: string) => readdirSync(join(process.env.BELAY_HOME!, folder));
    const isListed = (id: string) =>
      inStore('sessions').includes(id) && !inStore(`sessions/${id}`).includes('unlisted');
    const spares = () => inStore('owners').filter((claim) => !isListed(claim.split('.')[0]));
    await run('belay.newSession');
    await until('a spare sandbox', () => spares().length === 1);
    await vscode.workspace.getConfiguration('belay').update('warmSandbox', false, true);
    await until('it to go', () => spares().length === 0);
  });
});
