import assert from 'node:assert/strict';
import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { gitProject, snapshotFolder, writeFiles } from '../support/folders';
import { answerConsents, bash, call, endScenarios, eventsOf, say, scenario, TEST_KEY } from '../support/scenario';

const [FIRST, SECOND, OWN] = ['first-7d20-value', 'second-91ab-value', 'own-55e3-value'];
const config = (value: object) => ({ '.belay/config.json': JSON.stringify(value) });
const paths = (files: { path: string }[]) => files.map(({ path }) => path);

function assertNowhere(values: string[], home: string, ...others: unknown[]): void {
  for (const value of values) {
    assert.ok(!JSON.stringify(others).includes(value), value);
    for (const [path, entry] of Object.entries(snapshotFolder(home)))
      assert.ok(!('bytes' in entry && entry.bytes.includes(value)), `${value} in ${path}`);
  }
}

describe('included files and variables', () => {
  before(() => Object.assign(process.env, { OWN_TOKEN: OWN, KEY_ALIAS: TEST_KEY }));
  after(() => ['OWN_TOKEN', 'KEY_ALIAS'].forEach((name) => delete process.env[name]));
  afterEach(endScenarios);

  it('follow the user from turn to turn and past a resume, and never come back', async () => {
    const root = gitProject({ ...config({ include: ['.env', 'data'] }), '.gitignore': '*.sh\n', 'data/kept.txt': '' });
    writeFiles(root, { '.env': `TOKEN=${FIRST}\n`, 'data/run.sh': 'echo ran\n' });
    chmodSync(join(root, 'data/run.sh'), 0o755);
    const { act, create, home, model, open } = await scenario(root, { canAsk: true });
    const first = await create();
    answerConsents(first, 'project');
    assert.deepEqual(await act(first, bash('cat .env; data/run.sh; git ls-tree -r --name-only HEAD')), [
      'TOKEN=[redacted:TOKEN]\nran\n.belay/config.json\n.gitignore\ndata/kept.txt',
    ]);
    await first.close();

    writeFiles(root, { '.env': `OTHER_TOKEN=${SECOND}\n` });
    rmSync(join(root, 'data/run.sh'));
    const session = await open();
    assert.deepEqual(await act(session, bash('cat .env; ls data')), ['OTHER_TOKEN=[redacted:OTHER_TOKEN]\nkept.txt']);
    assert.deepEqual((await session.review()).undelivered, []);

    await act(session, bash('echo MINE=1 >> .env'));
    assert.deepEqual(await act(session, bash('tail -n 1 .env')), ['MINE=1']);
    const { files, undelivered } = await session.review();
    assert.deepEqual([files, paths(undelivered)], [[], ['.env']]);

    writeFiles(root, config({}));
    assert.deepEqual(await act(session, bash('test -e .env || echo gone')), ['gone']);
    assertNowhere([FIRST, SECOND], home, model.requests);
  });

  it("keep secrets from the log, the prompt and the screen, and the provider's key from the sandbox", async () => {
    const env = {
      A: 'x-${env:OWN_TOKEN}',
      PORT: 80,
      B: '${env:NOT_SET}',
      C: '${env:OPENAI_API_KEY}',
      D: '${env:KEY_ALIAS}',
    };
    const root = gitProject(config({ include: ['.env'], env }));
    writeFiles(root, { '.env': `TOKEN=${FIRST}\nLLM=${TEST_KEY}\n` });
    const { act, create, home, model } = await scenario(root, { canAsk: true, script: [say('Noted.')] });
    const session = await create();
    answerConsents(session, 'project');
    let screen = '';
    session.subscribe((update) => void (update.type === 'tool_output' && (screen += update.text)));
    await session.execute({ type: 'send', text: `Mine are ${FIRST}, ${OWN} and ${TEST_KEY}.` });
    assert.match(session.requestBody(1), /Mine are \[redacted:TOKEN\], \[redacted:OWN_TOKEN\] and \[redacted:\w+\]\./);

    const slowly = 'for letter in $(echo $A | fold -w 1); do printf %s $letter; sleep 0.03; done';
    const expected = 'x-[redacted:OWN_TOKEN] 80 unset\nLLM=withheld-by-belay\nown';
    const command = `${slowly}; echo " $PORT \${B-\${C-\${D-unset}}}"; tail -n 1 .env; printf own`;
    assert.deepEqual([...(await act(session, bash(command))), screen], [expected, expected]);
    assert.deepEqual(
      eventsOf(session.events, 'notice').map(({ text }) => text.split(' ')[0]),
      ['B', 'C', 'D', '.env'],
    );
    assertNowhere(
      [FIRST, OWN, TEST_KEY],
      home,
      model.requests.map(({ body }) => body),
    );

    writeFiles(root, config({}));
    assert.deepEqual(await act(session, bash('echo ${A-unset}')), ['unset']);
  });

  it("give setup the variables, redacted in its output, and stay out of setup's cache", async () => {
    const asked = {
      setup: 'mkdir -p local; echo "$A" | tee /dev/stderr | wc -c > local/size',
      env: { A: '${env:OWN_TOKEN}' },
    };
    const root = gitProject({ ...config({ ...asked, include: ['local/.env'] }), '.gitignore': 'local/\n' });
    writeFiles(root, { 'local/.env': `TOKEN=${FIRST}\n` });
    const { act, create, home } = await scenario(root, { canAsk: true });
    const first = await create();
    answerConsents(first, 'project');
    assert.deepEqual(await act(first, bash('ls -A local; cat local/size')), [`.env\nsize\n${OWN.length + 1}`]);
    assert.equal(eventsOf(first.events, 'setup_ended')[0]!.output, '[redacted:OWN_TOKEN]');

    writeFiles(root, config(asked));
    const second = await create();
    assert.deepEqual(await act(second, bash('ls -A local')), ['size']);
    assert.equal(eventsOf(second.events, 'setup_ended')[0]!.outcome, 'cached');
    assertNowhere([FIRST, OWN], home);
  });

  it('refuse to write a marker, and flag a change that holds a secret, also in a later process', async () => {
    const root = gitProject(config({ include: ['.env'] }));
    writeFiles(root, { '.env': `DEBUG=0\nTOKEN=${FIRST}\n` });
    const { act, create, open, read } = await scenario(root, { canAsk: true });
    const first = await create();
    answerConsents(first, 'project');
    const [written, edited, , shown] = await act(
      first,
      call('write', { path: '.env', content: 'DEBUG=1\nTOKEN=[redacted:TOKEN]\n' }),
      call('edit', { path: '.env', old_text: 'DEBUG=0', new_text: 'COPY=[redacted:TOKEN]' }),
      call('edit', { path: '.env', old_text: 'DEBUG=0', new_text: 'DEBUG=1' }),
      bash('wc -c < .env; cp .env leak.txt; echo "[redacted:TOKEN]" > marker.txt; echo fine > fine.txt'),
    );
    for (const result of [written, edited]) assert.match(result!, /^\.env was not written: \[redacted:TOKEN\] only/);
    assert.equal(shown, String(read('.env').length));
    await first.close();

    const session = await open();
    const { held } = await session.execute({ type: 'accept' });
    assert.deepEqual(
      held.map(({ path, reason }) => [path, reason]),
      [
        ['leak.txt', 'it holds the secret value of TOKEN'],
        ['marker.txt', 'it holds the marker [redacted:TOKEN] in place of a real value'],
      ],
    );
    assert.equal(read('fine.txt'), 'fine\n');
    await session.execute({ type: 'reject', reason: `Never show ${FIRST}` });
    assert.match(eventsOf(session.events, 'note').at(-1)!.text, /\+TOKEN=\[redacted:TOKEN\]/);
    assert.ok(!JSON.stringify(session.events).includes(FIRST));
  });
});
