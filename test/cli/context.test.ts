import assert from 'node:assert/strict';
import { loadSession } from '../../src/harness/session/stored-session';
import { storePaths } from '../../src/harness/store/home';
import { acquireLock } from '../../src/harness/store/lock';
import { tempFolder, writeFiles } from '../support/folders';
import { call, endScenarios, eventsOf, scenario } from '../support/scenario';

describe('the context, from a terminal', () => {
  afterEach(endScenarios);

  it('shows a step, and sends what the user dropped, pinned and edited', async () => {
    const root = tempFolder();
    writeFiles(root, { 'a.txt': 'alpha\u001b[2J file\n', 'b.txt': 'second file\n' });
    const { create, act, cli, model, home } = await scenario(root, { sandbox: 'local' });
    const session = await create();
    await act(session, call('read', { path: 'a.txt' }), call('read', { path: 'b.txt' }));
    const [first, second] = eventsOf(session.events, 'tool_result').map(({ id }) => id);

    const shown = await cli('trace', 'last', '--step', '2');
    assert.match(shown.stdout, new RegExp(`^#${first} +result +\\d+ +Result of read a.txt`, 'm'));
    assert.ok(!shown.stdout.includes('\u001b'));
    assert.match(shown.stderr, /--request 2$/m);

    const sizes = { tokensBefore: 2, tokensAfter: 1 };
    const { log } = loadSession(home, session.id);
    const lease = await acquireLock(storePaths.sessionLock(home, session.id), 10_000);
    assert.ok('release' in lease);
    log.beginWriting();
    log.append({ type: 'compacted', reason: 'asked', items: [first!], summary: 'Theirs.', kept: '', ...sizes });
    log.endWriting();
    lease.release();
    assert.equal((await cli('summary', 'last', 'My own words.')).status, 0);
    assert.equal((await cli('drop', 'last', `#${second}`)).status, 0);
    assert.equal((await cli('pin', 'last', `${first}`)).status, 0);
    await act(session);
    const sent = model.requests.at(-1)!.text;
    assert.deepEqual(
      ['My own words.', 'Theirs.', 'second file', 'alpha'].map((text) => sent.includes(text)),
      [true, false, false, true],
    );
    const { cache, removals } = JSON.parse((await cli('trace', 'last', '--step', '4', '--json')).stdout);
    assert.deepEqual([cache.cause, removals[0].how, removals[0].parts[0].event], ['epoch', 'dropped', second]);
  });
});
