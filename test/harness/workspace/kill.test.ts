import assert from 'node:assert/strict';
import { join } from 'node:path';
import { createHarness } from '../../../src/harness/harness';
import { belay } from '../../support/cli';
import { tempFolder } from '../../support/folders';
import { builtAssets } from '../../support/sandbox';
import { closeDesks, desk, EXECUTABLE, LINK, save } from './desk';

const BASE = { edited: 'a\na\na\nb\nc\n', script: 'run\n', swap: 'a file\n', old: 'moved\n' };
const PROPOSED = {
  edited: 'a\na\na\na\nb\nc\n',
  script: `${EXECUTABLE}run\n`,
  'swap/link': `${LINK}../script`,
  new: 'moved\n',
};
/** The user's own edit, not yet synced, makes what is written differ from both base and proposed. */
const BEFORE = { ...BASE, edited: 'a\na\na\nb\nmine\n' };
const AFTER = { ...PROPOSED, edited: 'a\na\na\na\nb\nmine\n' };

/** The point after one call leaves what the point before the next does, so the suite takes every second one. */
const STRIDE = process.env.LAW_RUNS ? 1 : 2;

describe('kill -9', () => {
  afterEach(closeDesks);

  for (const [verb, from, to] of [
    ['accept', BEFORE, AFTER],
    ['undo', AFTER, BEFORE],
  ] as const) {
    it(`at each point of an ${verb} leaves each file old or new, and the rest can be done`, async () => {
      const seen = new Set<string>();
      for (let point = 1, status: number | null = null; status === null; point += STRIDE) {
        const at = await desk(BASE, PROPOSED);
        save(at.root, { edited: BEFORE.edited });
        if (verb === 'undo') await at.accept();
        closeDesks();
        const env = {
          BELAY_HOME: at.home,
          NODE_OPTIONS: `--require ${JSON.stringify(join(__dirname, 'kill-at-call.cjs'))}`,
          KILL_AT: `${point}`,
          KILL_UNDER: at.root,
          KILL_COUNTER: join(tempFolder(), 'count'),
        };
        const run = await belay([verb, at.id], { cwd: at.root, env });
        status = run.status;
        assert.ok(!status, run.stderr);

        // Review needs neither an engine nor a key.
        const harness = createHarness({
          home: at.home,
          assets: builtAssets(),
          backend: null!,
          keys: { get: async () => undefined, howToSet: () => '' },
        });
        const session = await harness.open(at.id, at.root);
        try {
          const { files, undoable } = await session.review();
          const live = at.live();
          const paths = Object.keys({ ...from, ...to, ...live });
          for (const path of paths) assert.ok([from[path], to[path]].includes(live[path]), `${path} at point ${point}`);
          assert.ok(live.old ?? live.new, 'the moved file has neither name');
          assert.deepEqual(
            files.flatMap(({ path, oldPath }) => (oldPath ? [path, oldPath] : path)).sort(),
            paths.filter((path) => live[path] !== AFTER[path]).sort(),
          );
          seen.add(JSON.stringify(live));

          if (verb === 'accept' || undoable.length > 0) await session.execute({ type: verb });
          assert.deepEqual(at.live(), to);
        } finally {
          await session.close();
        }
      }
      assert.equal(seen.size, 7, 'six writes have seven states, and the kills must meet each');
    });
  }
});
