import assert from 'node:assert/strict';
import { join } from 'node:path';
import { storeId } from '../../src/harness/store/sandboxes';
import { harborTask, originalTask } from '../harness/analysis/evals/terminal-bench-tasks';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { bash, endScenarios, say, scenario } from '../support/scenario';

describe('eval cases from elsewhere, through belay eval', function () {
  this.timeout(400_000);
  afterEach(endScenarios);

  it('verifies a saved session, whose fix deletes a file', async () => {
    const root = gitProject({ 'total.txt': '5\n', 'old.txt': 'old\n' });
    const work = `echo 6 > total.txt; rm old.txt; mkdir test; echo 'grep 6 total.txt && ! ls old.txt' > test/total.sh`;
    const { cli, flags } = await scenario(root, { script: [bash(work), say('Done.')] });
    for (const words of [
      ['run', 'Make the total 6', '--check', 'sh test/total.sh', ...flags],
      ['save-eval', 'last', '--to', '.belay/evals/total'],
      ['eval', '--verify'],
    ]) {
      const { status, stdout, stderr } = await cli(...words);
      assert.equal(status, 0, stdout + stderr);
    }
  });

  it('verifies and grades Terminal-Bench tasks of both layouts, whose tests the agent never sees', async () => {
    const suite = tempFolder();
    const { cli, settings, model, docker, home } = await scenario(suite);
    writeFiles(join(suite, 'harbor'), harborTask(settings.image));
    writeFiles(join(suite, 'original'), originalTask(settings.image));
    const attempt = async (name: string, command: string): Promise<string> => {
      model.push(bash(command), say('Done.'));
      const flags = ['--model', settings.model, '--base-url', settings.baseUrl, '--runs', '1', '--json'];
      const { stdout, stderr } = await cli('eval', name, ...flags);
      assert.ok(stdout, stderr);
      return JSON.parse(stdout).attempts[0].outcome;
    };
    try {
      const { status, stdout, stderr } = await cli('eval', '.', '--verify');
      assert.equal(status, 0, stdout + stderr);
      const unseen = '[ -z "$(find /tests /solution -type f)" ]';
      assert.equal(await attempt('harbor', `${unseen} && cd /app && sort words.txt > sorted.txt`), 'passed');
      assert.equal(await attempt('original', `${unseen} && cd /srv/words && sort words.txt > sorted.txt`), 'passed');
      assert.equal(await attempt('harbor', 'cd /app && sort -r words.txt > sorted.txt'), 'failed');
    } finally {
      const filters = { label: [`belay.store=${storeId(home)}`] };
      for (const { Id } of await docker.listImages({ filters })) await docker.getImage(Id).remove({ force: true });
    }
  });
});
