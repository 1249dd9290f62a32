import assert from 'node:assert/strict';
import { memoryKills } from '../../../src/sandbox/guest/shell/memory';
import { tempFolder, writeFiles } from '../../support/folders';

describe('counting kills for lack of memory', () => {
  for (const [version, files, kills] of [
    ['cgroup v2', { 'memory.events': 'low 0\nhigh 0\nmax 90\noom 4\noom_kill 3\noom_group_kill 0\n' }, 3],
    ['cgroup v1', { 'memory/memory.oom_control': 'oom_kill_disable 0\nunder_oom 0\noom_kill 2\n' }, 2],
    ['no cgroup', {}, 0],
  ] as const) {
    it(`reads ${version}`, () => {
      const folder = tempFolder();
      writeFiles(folder, files);
      assert.equal(memoryKills(folder), kills);
    });
  }
});
