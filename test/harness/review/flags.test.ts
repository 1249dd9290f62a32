import assert from 'node:assert/strict';
import { flagOf } from '../../../src/harness/review/flags';
import { pendingChanges } from '../../../src/harness/review/pending';
import { EMPTY_TREE } from '../../../src/harness/review/trees';
import { hasSecretContent, hasSecretName } from '../../../src/harness/review/secrets';
import { openStores, storeVersion } from '../../../src/harness/review/stores';
import { tempFolder } from '../../support/folders';

describe('flags and secrets', () => {
  function flag(path: string, before: string | null, after: string | null, kind: 'file' | 'link' = 'file') {
    const stores = openStores(tempFolder());
    const version = (text: string | null) => (text === null ? null : storeVersion(stores, kind, Buffer.from(text)));
    return flagOf(stores, { path, before: version(before), after: version(after) });
  }

  it('flags what the host obeys, in every spelling that reaches it', () => {
    const flagged = ['.belay/x', 'a/.VSCode/tasks.json', '.vscode./x', '.vſcode/x', 'VSCODE~1/x', '.github/workﬂows/x'];
    flagged.push('.husky/x', 'tools/pre-commit', '.gitlab-ci.yml', 'git.exe', 'bare/head', '.envrc', '.github');
    const plain = ['src/vscode/x.ts', '.github/CODEOWNERS', 'docs/pre-commit.md', 'src/head.ts', 'notes.txt~'];
    assert.deepEqual(
      [...flagged, ...plain].filter((path) => flag(path, null, 'x')),
      flagged,
    );
  });

  it('flags links that leave the project, or lead to .git or a secret', () => {
    const flagged = ['/x', '../../x', 'a/../../..', 'C:x', '..\\..\\x', '../.git/config', '../.env'];
    assert.deepEqual(
      [...flagged, '../x', './y', '..'].filter((to) => flag('d/l', null, to, 'link')),
      flagged,
    );
  });

  function flagsBehind(links: Record<string, string>, paths: string[]) {
    const stores = openStores(tempFolder());
    const version = (kind, text) => storeVersion(stores, kind, Buffer.from(text));
    const base = stores.trees.update(
      EMPTY_TREE,
      Object.entries(links).map(([path, to]) => [path, version('link', to)]),
    );
    const proposed = stores.trees.update(
      base,
      paths.map((path) => [path, version('file', path)]),
    );
    const changes = pendingChanges(stores, { base, proposed, layouts: {} });
    return Object.fromEntries(changes.flatMap(({ path, flag }) => (flag ? [[path, flag.replace(/.* as /, '')]] : [])));
  }

  it("flags what the host obeys behind the user's own links, chains and loops included", () => {
    const links = {
      '.vscode': './config/',
      'config/launch.json': '../shared/launch.json',
      '.github': 'meta',
      'app/.husky': '../hop/hooks',
      hop: 'tools',
      '.idea': '../outside',
      docs: 'manual',
      'loop/self': '.',
    };
    const flagged = {
      'Config/tasks.json': '.vscode/tasks.json',
      'shared/launch.json': '.vscode/launch.json',
      'meta/workflows/ci.yml': '.github/workflows/ci.yml',
      'tools/hooks/run': 'app/.husky/run',
    };
    const plain = ['configs/a', 'shared/other', 'meta/CODEOWNERS', 'tools/a', 'outside/a', 'manual/a', 'loop/a'];
    assert.deepEqual(flagsBehind(links, [...Object.keys(flagged), ...plain]), flagged);
    assert.deepEqual(flagsBehind(links, ['hop']), { hop: 'app/.husky' });
    const maze = Object.fromEntries([...'abcdefghijkl'].map((name) => [name, '.']));
    assert.match(flagsBehind(maze, ['x']).x, /too many links/);
  });

  it('flags a .gitignore only when it could let more in', () => {
    const flagged = [null, 'a\n', 'a\n!b\nc\n!c/d\n', '!b\na\nc\n', 'a\n!b\n#c\n'];
    const plain = ['a\n!b\nc\nd\n', '# why\r\nz\r\na\r\n!b\r\n\r\nc'];
    assert.deepEqual(
      [...flagged, ...plain].filter((text) => flag('d/.gitignore', 'a\n!b\nc\n', text)),
      flagged,
    );
  });

  it('knows secrets by name, and templates from them', () => {
    const secret = ['.env', 'a/.ENV.local', '.env-prod', '.env_old', '.env~', 'id_ed25519', 'a/.aws/credentials'];
    const plain = ['.env.example', '.env-sample', '.env.prod.template', '.envrc', 'id_rsa.pub', '.env/bin/python'];
    assert.deepEqual([...secret, ...plain].filter(hasSecretName), secret);
  });

  it('knows a key however it was saved', () => {
    const key = `-----BEGIN ${'PRIVATE'} KEY-----\r\nabc\r\n`;
    for (const bytes of [Buffer.from(key), Buffer.from(`\uFEFF${key}`), Buffer.from(`\uFEFF${key}`, 'utf16le')])
      assert.ok(hasSecretContent('a.pem', bytes));
    assert.ok(!hasSecretContent('a.pem', Buffer.from('-----BEGIN CERTIFICATE-----\n')));
    assert.ok(!hasSecretContent('.npmrc', Buffer.from('_authToken=${TOKEN}\n')));
  });
});
