import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { gitProject } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

describe('the browser', () => {
  afterEach(async () => {
    closeServers();
    await endScenarios();
  });

  it('opens, types, clicks, reports errors and takes a screenshot, under the network policy', async () => {
    await requirePrograms('chromium');
    let reached = 0;
    const other = await listening(
      createServer().on('connection', () => reached++),
      '127.0.0.3',
    );
    const page = `<link rel="icon" href="data:,"><img src="http://${other.authority}/"><input aria-label="Name"><h1></h1>
      <button onclick="document.querySelector('h1').append('Hello ' + document.querySelector('input').value); broken()">Greet</button>`;
    const site = await listening(
      createServer((_, response) => response.setHeader('content-type', 'text/html').end(page)),
      '127.0.0.1',
    );
    const root = gitProject({ '.belay/config.json': '{"browser":true}' });
    const { model, cli, flags, open } = await scenario(root, { sandbox: 'local' });
    const refOf = (role: string, snapshot = '') => new RegExp(`${role} .*ref=(\\w+)`).exec(snapshot)?.[1];
    model.push(
      call('browser', { action: 'open', url: `http://${site.authority}/` }),
      ({ lastToolResult }) =>
        call('browser', { action: 'type', target: refOf('textbox', lastToolResult), text: 'you' }),
      ({ lastToolResult }) => call('browser', { action: 'click', target: refOf('button', lastToolResult) }),
      call('browser', { action: 'screenshot', width: 400 }),
      say('Done.'),
    );
    const run = await cli('run', 'Try the page.', ...flags, '--allow-host', site.authority);
    assert.equal(run.status, 0, run.stderr);
    const { toolResults, raw } = model.requests.at(-1)!;
    assert.match(toolResults[0]!, /^<untrusted[^]*Console:\n.*403/);
    assert.match(toolResults[2]!, /heading "Hello you"[^]*broken is not defined/);
    const image = readFileSync(/Image: (.+\.png)/.exec(run.stderr)![1]!);
    assert.deepEqual([image.readUInt32BE(16), raw.includes(image.toString('base64')), reached], [400, true, 0]);
    const hosts = eventsOf((await open()).events, 'connection').map(({ host, verdict }) => `${host} ${verdict}`);
    assert.deepEqual(new Set(hosts), new Set(['127.0.0.1 forwarded', '127.0.0.3 denied']));
  });
});
