import { pinnedManager, type ProjectFiles } from '../../environment/setup/detect';
import { scriptsIn } from '../../environment/setup/inputs';

const SCRIPTS = [['typecheck', 'type-check', 'check-types'], ['lint'], ['test']];
const PLACEHOLDER = /no test specified/;
const WATCH_FLAG = / --watch(All)?(=true)?(?![\w=-])/g;

/** The commands by which a project checks itself, from the files at its top. */
export async function detectChecks(files: ProjectFiles): Promise<string[]> {
  const found = [
    ...(await scriptChecks(files)),
    ...(await pythonChecks(files)),
    ...(files.has('go.mod') ? ['go vet ./...', 'go test ./...'] : []),
    ...(files.has('Cargo.toml') ? ['cargo test'] : []),
    ...(files.has('.rspec') ? ['bundle exec rspec'] : []),
    ...(files.has('pom.xml') ? [`${files.has('mvnw') ? 'sh mvnw' : 'mvn'} -B test`] : []),
    ...(files.has('gradlew') ? ['sh gradlew --no-daemon test'] : []),
  ];
  if (found.length > 0) return found;
  const makefile = await files.text('Makefile');
  const target = ['test', 'check'].find((name) => new RegExp(`^${name}\\s*:(?!=)`, 'm').test(makefile));
  return target ? [`make ${target}`] : [];
}

async function scriptChecks(files: ProjectFiles): Promise<string[]> {
  const scripts = scriptsIn(await files.text('package.json'));
  const locks = {
    pnpm: ['pnpm-lock.yaml', 'pnpm-workspace.yaml'],
    yarn: ['yarn.lock'],
    bun: ['bun.lock', 'bun.lockb'],
  };
  const locked = Object.entries(locks).find(([, names]) => names.some((name) => files.has(name)))?.[0];
  const manager = (await pinnedManager(files)).name ?? locked ?? 'npm';
  return SCRIPTS.flatMap((names) => {
    const name = names.find((each) => scripts[each] !== undefined && !PLACEHOLDER.test(scripts[each]));
    if (!name) return [];
    const once = scripts[name]?.replace(WATCH_FLAG, '');
    // A script that watches would never end, so its commands run without that flag.
    return once === scripts[name] ? `${manager} run ${name}` : `PATH="$PWD/node_modules/.bin:$PATH"; ${once}`;
  });
}

async function pythonChecks(files: ProjectFiles): Promise<string[]> {
  const manifests = [
    'pyproject.toml',
    'setup.cfg',
    'tox.ini',
    'requirements.txt',
    'requirements-dev.txt',
    'requirements-test.txt',
  ];
  const text = (await Promise.all(manifests.map((name) => files.text(name)))).join('\n');
  const python = files.has('uv.lock')
    ? 'uv run --no-sync python'
    : files.has('poetry.lock')
      ? 'poetry run python'
      : 'python3';
  return files.has('pytest.ini') || files.has('conftest.py') || /\bpytest\b/.test(text) ? [`${python} -m pytest`] : [];
}
