import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { once } from 'node:events';
import { createServer as createWebServer } from 'node:http';
import { connect, createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { freePort, waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { startEditor, type Editor } from '../support/editor';
import { testEngine } from '../support/engine';
import { sampleProject, tempFolder, writeFiles } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { scriptedModel, type ScriptedModel } from '../support/scripted-model';
import { answer, openPanel, pick, say } from './actions';

// A machine on which nothing is ready yet. Each test mends what the one before it met.
describe('a first run, in the editor', function () {
  this.bail(true);
  let folder: string;
  let socket: string;
  let env: Record<string, string>;
  let model: ScriptedModel;
  let editor: Editor;
  let relay: Server | undefined;

  const problem = (text: string) => editor.panel.getByRole('alert').filter({ hasText: text });
  const step = (title: string) => editor.panel.getByRole('listitem').filter({ hasText: title });
  const ticked = (id: string) => editor.page.locator(`[data-done-step-id="belay.belay#start#${id}"].complete`);

  before(async () => {
    folder = sampleProject();
    socket = join(tempFolder(), 'engine.sock');
    env = { DOCKER_HOST: `unix://${socket}`, BELAY_HOME: tempFolder() };
    model = await scriptedModel(() => ({ calls: [{ name: 'bash', args: { command: 'echo hi > hi.txt' } }] }));
    const settings = { 'belay.image': `127.0.0.1:${await freePort()}/absent`, 'belay.maxSteps': 1 };
    const lister = createWebServer(({ headers }, response) => {
      if (headers['x-api-key']) response.writeHead(401).end('invalid x-api-key');
      else response.end(JSON.stringify({ data: [{ id: 'tiny-coder' }] }));
    });
    const url = `http://${(await listening(lister, '127.0.0.1')).authority}/v1`;
    env.BELAY_SETUP_SERVERS = `lmstudio=${url},anthropic=${url},openai=http://127.0.0.1:${await freePort()}/v1`;
    editor = await startEditor({ env, settings: { ...settings, 'workbench.editor.useModal': 'off' } });
    await openPanel(editor);
  });

  afterEach(async function () {
    if (this.currentTest?.state === 'failed') await editor.screenshot('out/failures/first-run.png');
  });

  after(async () => {
    await editor?.close();
    await model?.close();
    for (let left = 2; left > 0; left--) await belay(['rm', 'last'], { cwd: folder, env });
    relay?.close();
    closeServers();
  });

  it('offers to open a folder', async () => {
    await problem('No folder is open.').getByRole('button', { name: 'Open Folder' }).click();
    await editor.page.locator('.quick-input-title', { hasText: 'Open Folder' }).waitFor();
    await editor.page.goto(new URL(`/?folder=${encodeURIComponent(folder)}`, editor.page.url()).href);
    await openPanel(editor);
    await problem('Belay needs an API key').waitFor();
  });

  it('says at once that a key is wrong, and saves one that it cannot test', async () => {
    await step('Check the sandbox').getByText(socket).waitFor();
    await editor.panel.getByRole('button', { name: 'Use tiny-coder' }).waitFor();
    await problem('API key').getByRole('button', { name: 'Set API Key' }).dblclick({ delay: 150 });
    await editor.page.locator('.quick-input-box input:focus').waitFor();
    await answer(editor, 'API Key for Anthropic', 'sk-wrong');
    await editor.page.locator('.quick-input-message', { hasText: 'rejected the API key' }).waitFor();
    await editor.screenshot('out/screens/wrong-key.png');
    await editor.page.keyboard.press('Escape');

    await editor.runCommand('Belay: Set API Key');
    await pick(editor, 'openai/');
    await answer(editor, 'API Key for OpenAI', 'sk-offline');
    await editor.page.locator('.notification-toast', { hasText: 'Saved the key for OpenAI, but could not' }).waitFor();
    await problem('Belay needs an API key for Anthropic').waitFor();
  });

  it('takes the model that it found in one click, and ticks that step off', async () => {
    await editor.runCommand('Belay: Get Started');
    await editor.page.getByText('From here to a first accepted change').first().waitFor();
    await editor.page.locator('[data-done-step-id="belay.belay#start#model"]:not(.complete)').waitFor();
    await editor.runCommand('View: Close All Editors');
    await editor.panel.getByRole('button', { name: 'Use tiny-coder' }).click();
    await step('lmstudio/tiny-coder').getByRole('img', { name: 'Completed' }).waitFor();
  });

  it("asks for a cloud's region, and takes a gateway's key command in place of a key", async () => {
    const choose = async (search: string, row: string) => {
      await editor.page.getByPlaceholder('Search models').fill(search);
      await pick(editor, row);
    };
    await editor.runCommand('Belay: Choose Model');
    await choose('bedrock', 'Amazon Bedrock');
    await answer(editor, 'Region for Amazon Bedrock', 'eu-west-1');
    await answer(editor, 'Model for Amazon Bedrock', 'claude-a');
    await step('bedrock/claude-a').getByRole('img', { name: 'Completed' }).waitFor();

    await editor.runCommand('Belay: Choose Model');
    await choose('gateway', 'Gateway or login');
    await pick(editor, 'anthropic/');
    await pick(editor, 'Key command');
    await answer(editor, 'Key command for Anthropic', 'print-key');
    await pick(editor, 'Headers');
    await answer(editor, 'Header for Anthropic', 'X-Team: blue');
    await pick(editor, 'bearer token');
    await editor.page.locator('.monaco-list-row', { hasText: /bearer token\s*on/ }).waitFor();
    await editor.screenshot('out/screens/gateway.png');
    await pick(editor, 'Done');
    await choose('claude-opus', 'claude-opus');
    await step('anthropic/claude-opus').getByRole('img', { name: 'Completed' }).waitFor();
    assert.deepEqual(JSON.parse(readFileSync(join(env.BELAY_HOME, 'config.json'), 'utf8')).providers, {
      bedrock: { region: 'eu-west-1' },
      anthropic: { keyCommand: 'print-key', headers: { 'x-team': 'blue' }, bearer: true },
    });
  });

  it('asks for the address of a compatible server, which needs no key', async () => {
    await editor.runCommand('Belay: Choose Model');
    await editor.page.locator('.monaco-list-row', { hasText: /tiny-coder.*LM Studio/ }).waitFor();
    await editor.page.getByPlaceholder('Search models').fill('compatible');
    await pick(editor, 'OpenAI-compatible server');
    await answer(editor, 'URL of OpenAI-compatible server', 'not a URL');
    await editor.page.locator('.quick-input-message', { hasText: 'Enter a URL that starts with' }).waitFor();
    await answer(editor, 'URL of OpenAI-compatible server', `${model.url}/old`);
    await editor.page.locator('.quick-input-message', { hasText: 'gave no list of models' }).waitFor();
    await answer(editor, 'Model for OpenAI-compatible server', 'local');
    await editor.panel.getByRole('button', { name: 'local' }).waitFor();
  });

  // The later tests reach the model only at the new address.
  it("shows that address as the gateway's server, and replaces it there", async () => {
    await editor.runCommand('Belay: Choose Model');
    await editor.page.getByPlaceholder('Search models').fill('Gateway');
    await pick(editor, 'Gateway or login');
    await editor.page.getByPlaceholder('Which provider?').fill('compatible');
    await pick(editor, 'compat/');
    await pick(editor, `${model.url}/old`);
    await answer(editor, 'Server for OpenAI-compatible server', 'not a URL');
    await editor.page.locator('.quick-input-message', { hasText: 'Enter a URL that starts with' }).waitFor();
    await answer(editor, 'Server for OpenAI-compatible server', model.url);
    await pick(editor, 'Done');
    await editor.page.getByPlaceholder('Search models').press('Escape');
  });

  it('says that no engine answers, and then that the image is missing', async () => {
    await say(editor, 'hello');
    await problem(socket).waitFor();

    const { protocol, pathname, hostname, port } = new URL((await testEngine()).dockerHost);
    relay = createServer({ allowHalfOpen: true }, (client) => {
      const engine = protocol === 'tcp:' ? connect(Number(port), hostname) : connect(pathname);
      client
        .on('error', () => engine.destroy())
        .pipe(engine.on('error', () => client.destroy()))
        .pipe(client);
    });
    await once(relay.listen(socket), 'listening');
    await problem(socket).getByRole('button', { name: 'Retry' }).click();
    await problem('/absent').getByRole('button', { name: 'Open Settings' }).click();
  });

  it('retries with the corrected setting, pauses at the step limit, and goes on', async () => {
    const setting = editor.page.locator('[data-key="belay.image"] input');
    await setting.fill((await testEngine()).image);
    // The settings editor saves a while after the typing, and shows no sign of it.
    const retry = problem('/absent').getByRole('button', { name: 'Retry' });
    const worked = async () => {
      await retry.evaluateAll((buttons) => buttons.forEach((button) => (button as HTMLElement).click()));
      return editor.panel.getByRole('img', { name: 'Done' }).isVisible();
    };
    await waitFor('a retry to use the new image', worked, 60);
    await editor.panel.getByRole('button', { name: 'Continue' }).click();
    await editor.panel.getByRole('img', { name: 'Done' }).nth(1).waitFor();
    assert.equal(await editor.panel.locator('.user').count(), 1);
  });

  it('has ticked off the whole walkthrough once a change is accepted', async () => {
    await editor.panel.getByRole('button', { name: 'Accept All' }).click();
    await editor.panel.getByText('Accepted 1 change in hi.txt').waitFor();
    await editor.runCommand('Belay: Get Started');
    for (const id of ['model', 'sandbox', 'accept']) await ticked(id).waitFor();
    await editor.screenshot('out/screens/walkthrough.png');
    await editor.runCommand('View: Close All Editors');
  });

  it("waits for consent to the project's own settings, and remembers it", async () => {
    writeFiles(folder, { '.belay/config.json': '{ "allowHosts": ["packages.test"], "forward": [5432] }' });
    await editor.panel.getByRole('button', { name: 'Continue' }).click();
    await problem('Let the sandbox reach packages.test').waitFor();
    await editor.screenshot('out/screens/consent.png');
    await editor.panel.getByRole('button', { name: 'Allow for This Project' }).click();
    await editor.panel.getByText('Allowed for this project: Let the sandbox reach packages.test').waitFor();
    await editor.panel.getByRole('img', { name: 'Done' }).nth(2).waitFor();
    assert.match((await belay(['consents'], { cwd: folder, env })).stdout, /project {2}forward 5432/);
  });

  it('forks at a step, rewinds the fork, and edits the first message', async () => {
    const { panel, page } = editor;
    const steps = (count: number) =>
      waitFor(`${count} steps`, async () => (await panel.locator('.tool').count()) === count, 60);
    const confirm = () => page.locator('.monaco-dialog-box').getByRole('button', { name: 'Rewind' }).click();
    await panel.locator('.tool-line').nth(1).click();
    await editor.screenshot('out/screens/step.png');
    await panel.getByRole('button', { name: 'Fork from here' }).click();
    await panel.getByText('Forked here').waitFor();
    await steps(2);

    await editor.runCommand('Belay: Rewind…');
    await pick(editor, 'After step 1');
    await confirm();
    await steps(1);
    await editor.screenshot('out/screens/rewound.png');
    await panel.getByRole('button', { name: 'Continue' }).click();
    await panel.getByRole('img', { name: 'Done' }).nth(1).waitFor();

    await panel.getByRole('button', { name: 'Edit this message' }).click();
    await confirm();
    await steps(0);
    await waitFor('the draft', async () => (await panel.getByRole('textbox').inputValue()) === 'hello', 60);
  });
});
