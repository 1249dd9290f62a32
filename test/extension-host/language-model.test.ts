import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { belay } from '../support/cli';
import { png } from '../support/images';

const run = vscode.commands.executeCommand;

describe('a model that another extension offers', () => {
  const root = vscode.workspace.workspaceFolders![0]!.uri.fsPath;
  const cli = (...args: string[]) => belay(args, { cwd: root, env: process.env });
  const settings = vscode.workspace.getConfiguration('belay');
  const image = png(3, 2);
  const trace = async (type: string) =>
    (await cli('trace', 'last', '--json')).stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .filter((event) => event.type === type);
  let steps;

  before(async () => {
    ({ steps } = await vscode.extensions.getExtension('belay.test-models')!.activate());
    writeFileSync(join(root, 'logo.png'), image);
    await settings.update('model', 'vscode/scripted/org/sighted', true);
  });

  after(async () => {
    await run('belay.newSession');
    await cli('rm', 'last');
    rmSync(join(root, 'logo.png'));
  });

  it('calls tools and sees images with no key, and tells of refused consent', async () => {
    const requests: { messages; options }[] = [];
    const answer = (part: object) => (request) => (requests.push(request), [part]);
    steps.push(
      answer(new vscode.LanguageModelToolCallPart('c1', 'read', { path: 'logo.png' })),
      () => Promise.reject(new Error('Server overloaded')),
      (request) => {
        requests.push(request);
        throw vscode.LanguageModelError.NoPermissions('no');
      },
    );
    await run('belay.newTask', 'look at the logo');

    const [ending] = await trace('turn_ended');
    assert.equal(ending.problem.message, 'VS Code has not allowed Belay to use scripted/org/sighted.');
    assert.ok(requests[0]!.options.tools.some(({ name, inputSchema }) => name === 'read' && inputSchema.properties));
    const [call, result] = requests[1]!.messages.slice(2).map(({ content }) => content[0]);
    assert.deepEqual([call.callId, call.input, result.callId], ['c1', { path: 'logo.png' }, 'c1']);
    assert.deepEqual([result.content[1].mimeType, Buffer.from(result.content[1].data)], ['image/png', image]);
    assert.equal((await trace('reply'))[0].usage.estimated, true);
    assert.match(
      (await cli('trace', 'last', '--request', '1')).stdout,
      /^\{"model":"scripted\/org\/sighted".*the logo/,
    );
  });

  it('cannot be continued in the terminal, which says why', async () => {
    await run('belay.newSession');
    const { stderr } = await cli('resume', 'last', 'go on');
    assert.match(stderr, /only from inside VS Code/);
  });
});
