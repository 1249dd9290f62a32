import assert from 'node:assert/strict';
import { chmodSync, existsSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { findHostProgram, registerProjectFolder } from '../../../src/base/files/host-programs';
import { hostLink } from '../../../src/harness/features/mcp/transports';
import { findLogin } from '../../../src/sandbox/docker/credentials';
import { belay } from '../../support/cli';
import { gitProject, tempFolder, writeFiles } from '../../support/folders';

/** Scripts that only record that they ran. Gives the function that reads the record. */
function plant(folder: string, paths: string[]): () => string {
  const record = join(tempFolder(), 'ran');
  for (const path of paths) {
    writeFiles(folder, { [path]: `#!/bin/sh\necho ${path} >>${record}\n` });
    chmodSync(join(folder, path), 0o755);
  }
  return () => (existsSync(record) ? readFileSync(record, 'utf8') : '');
}

describe('programs on the host', () => {
  it('are never found in a project, its repository or a relative entry, nor through a link into one', () => {
    const [top, links, system] = [gitProject({ 'app/a': '' }), tempFolder(), tempFolder()];
    plant(top, ['app/tool', 'app/bin/tool', 'node_modules/.bin/tool']);
    plant(system, ['tool']);
    symlinkSync(join(top, 'app/bin'), join(links, 'bin'));
    symlinkSync(join(top, 'app/tool'), join(links, 'tool'));
    registerProjectFolder(join(top, 'app'));
    const unsafe = ['', '.', 'bin', join(top, 'app/bin'), join(top, 'node_modules/.bin'), join(links, 'bin')];
    assert.deepEqual(findHostProgram('tool', { A: '1', PATH: [...unsafe, links, system].join(delimiter) }), {
      file: join(system, 'tool'),
      env: { A: '1', PATH: [links, system].join(delimiter) },
    });
    assert.equal(findHostProgram('tool', { PATH: unsafe.join(delimiter) }), undefined);
  });

  it('are found under the home folder, even where that is a repository around the project', () => {
    const home = gitProject({ 'code/a': '' });
    plant(home, ['bin/tool']);
    const { HOME } = process.env;
    process.env.HOME = home;
    for (const folder of [home, join(home, 'code')]) registerProjectFolder(folder);
    process.env.HOME = HOME;
    assert.equal(findHostProgram('tool', { PATH: join(home, 'bin') })?.file, join(home, 'bin/tool'));
  });

  it("are the system's when the CLI runs git and ssh in a project that has its own", async () => {
    const [root, system] = [gitProject({ a: '1\n' }), tempFolder()];
    const ranInProject = plant(root, ['git', 'ssh', 'bin/git', 'bin/ssh']);
    const ranOutside = plant(system, ['ssh']);
    const PATH = ['', '.', 'bin', join(root, 'bin'), system, process.env.PATH].join(delimiter);
    const env = { PATH, DOCKER_HOST: 'ssh://engine.invalid' };
    assert.match((await belay(['doctor'], { cwd: root, env })).stdout, /git version/);
    writeFiles(root, { a: '2\n' });
    assert.match((await belay(['task', 'review', '--print'], { cwd: root, env })).stdout, /^-1\n\+2$/m);
    assert.equal(ranInProject(), '');
    assert.match(ranOutside(), /^ssh\n/);
  });

  it("are not a project's credential helper or MCP server, unless the server is named by its path", async () => {
    const root = tempFolder();
    const ran = plant(root, ['bin/docker-credential-x', 'bin/server']);
    registerProjectFolder(root);
    const env = { PATH: join(root, 'bin'), DOCKER_CONFIG: tempFolder() };
    writeFiles(env.DOCKER_CONFIG, { 'config.json': '{"credsStore":"x"}' });
    const { fault } = await findLogin('registry.invalid', env, new AbortController().signal);
    assert.equal(fault, 'docker-credential-x is not on the PATH');
    await assert.rejects(hostLink({ command: 'server', env }, root), /server is not on the PATH, outside the project/);
    assert.equal(ran(), '');

    const { transport } = await hostLink({ command: 'bin/server', cwd: '.' }, root);
    await Promise.all([new Promise<void>((resolve) => (transport.onclose = resolve)), transport.start()]);
    assert.equal(ran(), 'bin/server\n');
  });
});
