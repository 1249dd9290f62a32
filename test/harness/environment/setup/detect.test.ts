import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { detectSetup, projectFiles } from '../../../../src/harness/environment/setup/detect';
import { decidingPaths } from '../../../../src/harness/environment/setup/inputs';
import { setupScript, toolVariables } from '../../../../src/harness/environment/setup/toolchain';
import { tempFolder, writeFiles, type Files } from '../../../support/folders';

function filesOf(files: Files) {
  const root = tempFolder();
  writeFiles(root, files);
  return projectFiles(root);
}

const node = { 'package.json': '{}' };
const both = { ...node, 'package-lock.json': '', Gemfile: '' };

describe('the setup command', () => {
  const cases: [files: Files, command: string | undefined, image?: string][] = [
    [{ 'package.json': '{"dependencies": {}}' }, undefined],
    [
      { 'package.json': Buffer.from('\ufeff{"dependencies":\r\n{"a":"1"}}', 'utf16le') },
      'npm install --no-package-lock',
    ],
    [{ ...node, 'package-lock.json': '' }, 'npm ci'],
    [{ ...node, 'package-lock.json': '', 'pnpm-lock.yaml': '' }, 'pnpm install --frozen-lockfile'],
    [{ 'package.json': '{"packageManager":"npm@10.1.0"}', 'package-lock.json': '', 'yarn.lock': '' }, 'npm ci'],
    [{ ...node, 'yarn.lock': '# yarn lockfile v1\n' }, 'yarn install --frozen-lockfile'],
    [{ ...node, 'yarn.lock': '# x\r\n__metadata:\r\n' }, 'yarn install --immutable'],
    [{ ...node, 'bun.lockb': '' }, 'bun install --frozen-lockfile'],
    [{ 'uv.lock': '', 'requirements.txt': '' }, 'uv sync --frozen'],
    [{ 'poetry.lock': '' }, 'poetry install --no-interaction'],
    [{ 'requirements.txt': '', 'requirements-dev.txt': '' }, 'pip install -r requirements.txt -r requirements-dev.txt'],
    [{ 'pyproject.toml': '[tool.ruff]\n' }, undefined],
    [
      {
        'pyproject.toml':
          '\ufeff[project]\r\n[project.optional-dependencies]\r\ngpu = []\r\ntest = []\r\n[x]\r\ndev = 1',
      },
      "pip install -e '.[test]'",
    ],
    [{ 'Cargo.toml': '', 'Cargo.lock': '' }, 'cargo fetch --locked'],
    [{ 'go.mod': '', 'go.sum': '' }, 'go mod download'],
    [{ 'composer.json': '' }, 'composer install --no-interaction'],
    [{ 'pom.xml': '', mvnw: '' }, 'sh mvnw -B dependency:go-offline'],
    [{ 'build.gradle.kts': '' }, 'gradle --no-daemon testClasses'],
    [both, 'bundle install'],
    [both, 'npm ci', 'node:22'],
  ];
  for (const [contents, command, image = 'debian'] of cases) {
    it(`is ${command ?? 'none'} for ${Object.keys(contents).join(', ')} on ${image}`, async () => {
      const files = await filesOf(contents);
      assert.equal(await detectSetup(files, { name: image }), command);
      if (command) assert.equal(spawnSync('sh', ['-n'], { input: await setupScript(command, files) }).status, 0);
    });
  }

  it("is never another language's in an image that has only one", async () => {
    assert.equal(await detectSetup(await filesOf(both), { name: 'golang:1', hasOneLanguage: true }), undefined);
  });

  it('takes no version from package.json that a shell would read', async () => {
    const files = await filesOf({
      'package.json': '{"packageManager":"pnpm@9.0.0;true"}',
      'pnpm-lock.yaml': "lockfileVersion: '6.0'\n",
    });
    assert.match(await setupScript('pnpm i', files), / pnpm@8; /);
  });

  it('puts the virtual environment first on PATH, once', () => {
    const places = { home: '/h', project: '/p', path: '/bin' };
    const { PATH } = toolVariables('cd api && pip install .', places);
    assert.equal(PATH, '/p/.venv/bin:/h/.local/bin:/bin');
    assert.equal(toolVariables('pip install .', { ...places, path: PATH! }).PATH, PATH);
    assert.deepEqual(toolVariables('make pipeline', places), { PATH: '/h/.local/bin:/bin' });
  });

  it('depends on lockfiles, and on a manifest only where there is none', () => {
    const paths = ['package.json', 'a/package.json', 'yarn.lock', 'pyproject.toml', 'requirements/dev.txt', 'a.txt'];
    assert.deepEqual(decidingPaths(paths), ['yarn.lock', 'pyproject.toml', 'requirements/dev.txt']);
  });
});
