import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { gitProject } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { bash, endScenarios, eventsOf, say, scenario } from '../support/scenario';

/** Python's client obeys the proxy variables. */
const get = (url: string) =>
  `python3 -c 'import sys, urllib.request as r
try: print(r.urlopen(sys.argv[1]).read().decode())
except r.HTTPError as e: print(e.code, e.read().decode())' '${url}'`;
const site = (text: string, host?: string) =>
  listening(
    createServer((_, response) => response.end(text)),
    host,
  );

describe("the sandbox's network", () => {
  afterEach(endScenarios);
  afterEach(closeServers);

  it('reaches only what --allow-host names in a headless run, and tells the model and the trace', async () => {
    const [allowed, local, other] = [await site('allowed'), await site('local', '127.0.0.1'), await site('other')];
    const command = [allowed, local, other, other].map(({ authority }) => get(`http://${authority}/p?token=hush`));
    const { cli, flags, open } = await scenario(gitProject({ 'a.txt': '' }), {
      script: [bash(command.join('\n')), say('Done.')],
    });
    const run = await cli('run', 'go', ...flags, '--allow-host', allowed.authority, '--allow-host', local.authority);
    assert.equal(run.status, 0, run.stderr);
    assert.match(run.stderr, /--allow-host/);

    const { events } = await open();
    const refusal = `403 Belay blocked the connection to ${other.authority}: the user has not allowed it.\n\n`;
    assert.deepEqual(eventsOf(events, 'tool_result')[0].content, [
      { type: 'text', text: `allowed\nlocal\n${refusal}${refusal}[Exit status 0]` },
    ]);
    assert.equal(eventsOf(events, 'note').filter(({ text }) => text.includes(other.authority)).length, 1);
    const connections = eventsOf(events, 'connection');
    assert.deepEqual(
      connections.map(({ host, port, verdict, received }) => [`${host}:${port}`, verdict, received > 0]),
      [
        [allowed.authority, 'allowed', true],
        [local.authority, 'forwarded', true],
        [other.authority, 'denied', false],
        [other.authority, 'denied', false],
      ],
    );
    assert.doesNotMatch(JSON.stringify(connections), /hush/);
  });
});
