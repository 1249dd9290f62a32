import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as httpsServer } from 'node:https';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { textOf } from '../../src/harness/protocol/content';
import { belay } from '../support/cli';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { SANDBOXES } from '../support/sandbox';
import { answerConsents, bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const site = (body: string | Buffer, host?: string) =>
  listening(
    createServer((_, response) => response.end(body)),
    host,
  );
const project = (config = {}) => gitProject({ '.belay/config.json': JSON.stringify(config) });
const seen = (session, type) => waitFor(type, () => eventsOf(session.events, type).length > 0, 60);

describe("the sandbox's network", () => {
  afterEach(endScenarios);
  afterEach(closeServers);

  for (const sandbox of SANDBOXES)
    it(`reaches only what --allow-host names in a headless ${sandbox} run, and tells the model and the trace`, async () => {
      const [allowed, local, other] = [await site('allowed'), await site('local', '127.0.0.1'), await site('other')];
      const command = [allowed, local, other, other].map(({ authority }) => `curl -s 'http://${authority}/p?key=hush'`);
      const { cli, flags, open } = await scenario(project(), {
        sandbox,
        script: [bash(command.join('\n')), say('Done.')],
      });
      const run = await cli('run', 'go', ...flags, '--allow-host', allowed.authority, '--allow-host', local.authority);
      assert.equal(run.status, 0, run.stderr);
      assert.match(run.stderr, /--allow-host/);

      const { events } = await open();
      const refusal = `Belay blocked the connection to ${other.authority}: the user has not allowed it.\n`;
      assert.equal(
        textOf(eventsOf(events, 'tool_result')[0].content),
        `allowedlocal${refusal}${refusal}[Exit status 0]`,
      );
      assert.equal(eventsOf(events, 'note').filter(({ text }) => text.includes(other.authority)).length, 1);
      const connections = eventsOf(events, 'connection');
      // Each is logged when it closes, which need not be in the order of their start.
      const byVerdict = (a, b) => a[1].localeCompare(b[1]);
      assert.deepEqual(
        connections
          .map(({ host, port, verdict, received }) => [`${host}:${port}`, verdict, received > 0])
          .sort(byVerdict),
        [
          [allowed.authority, 'allowed', true],
          [other.authority, 'denied', false],
          [other.authority, 'denied', false],
          [local.authority, 'forwarded', true],
        ],
      );
      assert.doesNotMatch(JSON.stringify(connections), /hush/);

      const wrong = await cli('resume', 'last', '--allow-host', 'https://a.test');
      assert.deepEqual([wrong.status, /"https:\/\/a.test" is not a host/.test(wrong.stderr)], [2, true]);
    });

  it('asks once for many connections at a time, carries a large download, and asks again next turn', async () => {
    const big = randomBytes(40 << 20);
    const server = createServer(({ url }, response) => response.end(url === '/big' ? big : 'x'));
    const { authority } = await listening(server);
    const { create, act } = await scenario(project(), { canAsk: true });
    const session = await create();
    const asked = answerConsents(session, 'once');
    const results = await act(
      session,
      bash(`curl -s -Z --parallel-immediate --parallel-max 300 'http://${authority}/[1-300]' 2>/dev/null | wc -c`),
      bash(`curl -s http://${authority}/big | sha256sum; curl -sp http://${authority}/big | sha256sum`),
    );
    const sum = `${createHash('sha256').update(big).digest('hex')}  -`;
    assert.deepEqual([results, asked.length], [['300', `${sum}\n${sum}`], 1]);
    assert.deepEqual([await act(session, bash(`curl -s http://${authority}/`)), asked.length], [['x'], 2]);
  });

  it("stops a command's clock while the user decides, and withdraws the question on Stop", async () => {
    const [first, second] = [await site('at last'), await site('never')];
    const { create, act, model, sandboxHas } = await scenario(project(), { canAsk: true });
    const session = await create();
    // The file appears only once the command has outlived its timeout.
    const command = `(sleep 3.5; touch late) & curl -s http://${first.authority}/`;
    const acting = act(session, call('bash', { command, timeout_s: 3 }));
    await seen(session, 'consent_requested');
    await sandboxHas(session.id, 'late');
    const [{ id: request }] = eventsOf(session.events, 'consent_requested');
    await session.execute({ type: 'answer_consent', request, choice: 'project' });
    assert.deepEqual(await acting, ['at last']);

    model.push(bash(`curl -s http://${first.authority}/ http://${second.authority}/`));
    const turn = session.execute({ type: 'send', text: 'Again.' });
    await waitFor('another question', () => eventsOf(session.events, 'consent_requested').length === 2, 60);
    await session.execute({ type: 'stop' });
    assert.equal((await turn).outcome, 'stopped');
    assert.match(eventsOf(session.events, 'consent_requested')[1].question, new RegExp(second.authority));
    assert.equal(eventsOf(session.events, 'consent_answered')[1].by, 'withdrawn');
  });

  it('forwards a port with a warning, between turns too, until the config drops it', async () => {
    const { port } = await site('mine', '127.0.0.1');
    const { create, act, root, sandboxHas } = await scenario(project({ forward: [port] }), { canAsk: true });
    const session = await create();
    answerConsents(session, 'project');
    await act(session, bash('true'));
    assert.match(eventsOf(session.events, 'notice')[0].text, /cannot review/);
    assert.match(eventsOf(session.events, 'note')[0].text, new RegExp(`not reviewed.*: ${port}$`));

    const request = `curl -s http://localhost:${port}/`;
    await sandboxHas(session.id, '.', request);
    await seen(session, 'connection');
    assert.equal(eventsOf(session.events, 'connection')[0].verdict, 'forwarded');

    writeFiles(root, { '.belay/config.json': '{}' });
    assert.deepEqual(await act(session, bash(`${request}; echo $?`)), ['7']);
  });

  it("changes no program's output with its variables, and gives Node's fetch the proxy in setup", async () => {
    const { create, act } = await scenario(project({ setup: 'echo $NODE_USE_ENV_PROXY >/tmp/in-setup' }));
    const session = await create();
    answerConsents(session, 'project');
    // The image's Node may be too old to warn, so the variable that makes Node 22 do so is checked too.
    const quiet = 'process.versions.node >= "24" === !!process.env.NODE_USE_ENV_PROXY';
    const announced = '$JAVA_TOOL_OPTIONS$JDK_JAVA_OPTIONS$_JAVA_OPTIONS$NODE_OPTIONS';
    const command = `FORCE_COLOR=1 node -e 'console.log({}); console.log(${quiet})'; echo "[${announced}]"; cat /tmp/in-setup`;
    assert.deepEqual(await act(session, bash(command)), ['{}\ntrue\n[]\n1']);
  });

  it("trusts the user's CA beside the image's own, and leaves its key behind", async () => {
    const [openssl] = await requirePrograms('openssl');
    const file = join(tempFolder(), 'key-and-certificate.pem');
    const make = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - -out -';
    // Behind any proxy, npm 10 checks the certificate of a bare address against the name localhost.
    const names = 'subjectAltName=IP:127.0.0.2,DNS:localhost';
    const pem = execFileSync(openssl, [...make.split(' '), '-addext', names], { stdio: 'pipe' });
    writeFileSync(file, pem);
    const { authority } = await listening(httpsServer({ key: pem, cert: pem }, (_, reply) => reply.end('{"ok":1}\n')));
    const url = `https://${authority}/`;
    const command = `curl -sS ${url}
      python3 -c 'import urllib.request as r; print(r.urlopen("${url}").read().decode(), end="")'
      curl -sS --noproxy '' -x '' --request-target ${url} $HTTP_PROXY
      npm ping --registry ${url} --no-update-notifier >/dev/null 2>&1; echo npm $?
      git ls-remote ${url} 2>&1 | grep -c 'not valid: is this a git repository'
      grep -c PRIVATE $SSL_CERT_FILE; test $(grep -c BEGIN $SSL_CERT_FILE) -gt 50`;
    const { root, env, flags, open } = await scenario(project(), { script: [bash(command), say('Done.')] });
    const options = { cwd: root, env: { ...env, NODE_EXTRA_CA_CERTS: file } };
    assert.equal((await belay(['run', 'go', ...flags, '--allow-host', authority], options)).status, 0);
    const [{ content }] = eventsOf((await open()).events, 'tool_result');
    assert.equal(textOf(content), `${'{"ok":1}\n'.repeat(3)}npm 0\n1\n0\n[Exit status 0]`);
  });
});
