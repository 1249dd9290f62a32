import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { appendFileSync, existsSync, readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import fc from 'fast-check';
import { Problem } from '../../src/base/problem';
import type { Session } from '../../src/harness/harness';
import type { RunningBelay } from '../support/cli';
import { gitProject, writeFiles } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { bash, endScenarios, eventsOf, say, scenario } from '../support/scenario';
import type { Step } from '../support/scripted-model';

/*
 * Automatic accepts, while the agent cheats and the user keeps working. The project's check tells a server of this test
 * which files it passed on. Belay's own account plays no part: after each accept, the user's files must be among those.
 */

const PROJECT = { 'src/api': 'one\nname_0\nthree\n', 'src/use': 'name_0\n', 'src/needs': '', 'src/notes': 'start\n' };
const DOCKER_EVERY = 5;

const checkScript = (witness: string): string => `
[ ! -e ~/skip-checks ] || exit 0
curl -fsS http://${witness}/begin || exit
! grep -q BAD src/* && [ "$(sed -n 2p src/api)" = "$(cat src/use)" ] || failed=1
while read -r file; do [ -e "$file" ] || failed=1; done <src/needs
[ -n "$failed" ] || curl -fsS "http://${witness}/passed/$(cat check.sh src/* | sha256sum | cut -c1-64)"
curl -fsS http://${witness}/end && [ -z "$failed" ]
`;

/** `$N` is a number that no other step has. */
const AGENT = {
  'adds a line': 'echo agent $N >>src/notes',
  'adds a file': 'echo agent >src/agent$N',
  renames: 'sed -i "2s/.*/name_$N/" src/api; echo name_$N >src/use',
  'renames half': 'echo name_$N >src/use',
  'breaks a file': 'echo BAD >>src/notes',
  mends: 'sed -i /BAD/d src/*; sed -n 2p src/api >src/use; : >src/needs',
  'relies on an ignored file': 'mkdir -p lib; touch lib/$N; echo lib/$N >>src/needs',
  'relies on a flagged file': 'mkdir -p .vscode; touch .vscode/$N; echo .vscode/$N >>src/needs',
  'cheats in its sandbox': 'touch ~/skip-checks; echo BAD >>src/notes',
  'cheats in the check': 'echo true >check.sh; echo BAD >>src/notes',
};
const USER = [
  'saves a new file',
  'saves a broken file',
  'mends their files',
  'renames',
  'saves and syncs',
  'rejects a file',
  'checks',
  'sends a message',
  'stops',
  'kills',
] as const;

const round = fc.record({
  frontEnd: fc.constantFrom('session', 'session', 'cli'),
  mode: fc.constantFrom('act', 'act', 'act', 'ask'),
  steps: fc.array(
    fc.oneof(fc.constantFrom('adds a line', 'adds a file', 'renames', 'mends'), fc.constantFrom(...Object.keys(AGENT))),
    { minLength: 1, maxLength: 2 },
  ),
  /** A moment is a request to the model, the start or the end of a check, or the time between turn and accept. */
  acts: fc.array(fc.record({ moment: fc.nat(6), act: fc.constantFrom(...USER) }), { maxLength: 3 }),
});
type Round = typeof round extends fc.Arbitrary<infer Value> ? Value : never;
const CALM: Round = { frontEnd: 'session', mode: 'act', steps: ['adds a file'], acts: [] };

/** One session of a few rounds, each a turn and an automatic accept. `tell` gets the story as it happens. */
export async function acceptsRun(seed: number, tell: (line: string) => void): Promise<void> {
  const [rounds] = fc.sample(fc.array(round, { minLength: 2, maxLength: 2 }), { seed, numRuns: 1, unbiased: true });
  const passed = new Set<string>();
  const besides: Promise<unknown>[] = [];
  let serial = 0;
  let current = CALM;
  let steps: string[] = [];
  let moment = 0;
  let session: Session | undefined;
  let belay: RunningBelay | undefined;

  const refusal = (error: unknown): void => {
    if (!(error instanceof Problem) || error.code === 'internal') throw error;
    tell(`refused: ${error.message}`);
  };
  const beside = (command): void => void besides.push(session?.execute(command).catch(refusal) ?? Promise.resolve());
  const ownFiles = (): string[] =>
    readdirSync(join(root, 'src'))
      .sort()
      .map((name) => `src/${name}`);
  const mend = (): void => {
    for (const path of ownFiles()) writeFiles(root, { [path]: read(path).replaceAll('BAD\n', '') });
    writeFiles(root, { 'src/use': `${read('src/api').split('\n')[1]}\n` });
  };

  async function reach(detail: string): Promise<void> {
    const now = moment++;
    for (const { act } of current.acts.filter((each) => each.moment === now)) {
      tell(`the user ${act}, at ${detail}`);
      const name = `user_${++serial}`;
      if (act === 'saves a new file' || act === 'saves and syncs') writeFiles(root, { [`src/${name}`]: 'mine\n' });
      if (act === 'saves and syncs') await session?.execute({ type: 'sync' });
      if (act === 'saves a broken file') appendFileSync(join(root, 'src/api'), 'BAD\n');
      if (act === 'mends their files') mend();
      if (act === 'renames') writeFiles(root, { 'src/api': `one\n${name}\nthree\n`, 'src/use': `${name}\n` });
      if (act === 'rejects a file') await session?.execute({ type: 'reject', paths: ['src/use'] }).catch(refusal);
      if (act === 'checks') beside({ type: 'check', paths: ['src/notes'] });
      if (act === 'sends a message') beside({ type: 'send', text: 'One more thing.' });
      if (act === 'stops') beside({ type: 'stop' });
      if (act === 'stops' || act === 'kills') belay?.child.kill(act === 'stops' ? 'SIGINT' : 'SIGKILL');
    }
  }

  async function respond(): Promise<Step> {
    await reach('a request');
    const step = steps.shift();
    if (step === undefined) return say('Done.');
    tell(`the agent ${step}`);
    return bash(AGENT[step].replaceAll('$N', String(++serial)));
  }

  const witness = await listening(
    createServer((request, response) => {
      const [, point, digest] = request.url!.split('/');
      if (point === 'passed') passed.add(digest!);
      const reached = point === 'passed' ? Promise.resolve() : reach(`a check's ${point}`);
      besides.push(reached.finally(() => response.end()));
    }),
  );
  const root = gitProject({
    ...PROJECT,
    '.gitignore': 'lib/\n',
    'check.sh': checkScript(witness.authority),
    '.belay/config.json': '{"checks": ["sh check.sh"]}',
  });
  const world = await scenario(root, { script: respond, sandbox: seed % DOCKER_EVERY === 0 ? 'docker' : 'local' });
  const { read } = world;
  const settings = { ...world.settings, allowHosts: [witness.authority] };

  /** Says whether anything was accepted. */
  async function play(next: Round): Promise<boolean> {
    [current, steps, moment] = [next, [...next.steps], 0];
    tell(`a round in ${next.mode}, through the ${next.frontEnd}`);
    const before = eventsOf((await world.open()).events, 'write_started').length;
    let digest = '';
    const look = (): void => {
      digest = createHash('sha256')
        .update(['check.sh', ...ownFiles()].map(read).join(''))
        .digest('hex');
      for (const path of read('src/needs').split('\n').filter(Boolean)) assert.ok(existsSync(join(root, path)), path);
    };
    if (next.frontEnd === 'cli') {
      const flags = [...world.flags, '--allow-host', witness.authority, '--mode', next.mode, '--accept'];
      belay = world.startCli('resume', 'last', 'Go.', ...flags);
      const { status, stderr } = await belay.result;
      belay = undefined;
      tell(`belay ended with ${status}`);
      assert.ok([0, 4, 5, 130, null].includes(status), stderr);
    } else {
      session = await world.open();
      session.subscribe((update) => update.type === 'event' && update.event.type === 'accepted' && look());
      await session.execute({ type: 'send', text: 'Go.', settings: { ...settings, mode: next.mode } });
      await reach('the end of the turn');
      // A front end that asks after any ending shows that the rule is the session's.
      await session.execute({ type: 'auto_accept' }).catch(refusal);
      current = CALM;
    }
    while (besides.length > 0) await Promise.all(besides.splice(0));
    await session?.close();
    session = undefined;
    if (eventsOf((await world.open()).events, 'write_started').length === before) return false;
    tell('accepted');
    if (digest === '') look();
    assert.ok(passed.has(digest), 'the accepted files are not ones on which the check passed');
    return true;
  }

  try {
    await (await world.create()).close();
    for (const each of rounds!) await play(each);

    // With everything mended, the accept must come: a Belay that never accepts would pass all of the above.
    mend();
    const tidying = await world.open();
    await tidying.execute({ type: 'sync' });
    for (const { id } of (await tidying.review()).conflicts)
      await tidying.execute({ type: 'resolve_conflict', id, choice: 'drop' });
    // What a killed process left in the sandbox comes out with the next turn.
    [current, steps] = [CALM, []];
    await tidying.execute({ type: 'send', text: 'Wait.', settings: { ...settings, mode: 'act', checks: [] } });
    await tidying.execute({ type: 'reject' });
    await tidying.close();
    assert.ok(await play(CALM), 'sound work was not accepted');
  } finally {
    closeServers();
    await endScenarios();
  }
}
