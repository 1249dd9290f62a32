import assert from 'node:assert/strict';
import { findMoved } from '../../../../src/harness/workspace/scan/moves';
import { EMPTY_TREE, openStores, storeVersion } from '../../../../src/harness/workspace/trees/trees';
import { tempFolder } from '../../../support/folders';

describe('a deletion after a copy to an ignored place', () => {
  /** Where `deleted` went. The last command deleted it, and created the ignored files that are marked with `+`. */
  function destination(deleted: string, commands: string[], files: string[]): string | undefined {
    const stores = openStores(tempFolder());
    const version = storeVersion(stores, 'file', Buffer.from('text\n'));
    const listed = (paths: string[]) =>
      paths.map((path) => path.replace('+', '')).map((path) => ({ path, root: path.replace(/\/.*/, '/') }));
    const [command = '', ...earlier] = [...commands].reverse();
    return findMoved(stores, {
      changes: [{ path: deleted, before: version, after: null }],
      tree: stores.trees.update(
        EMPTY_TREE,
        ['src/index.js', 'src/app.js'].map((path) => [path, version]),
      ),
      command,
      earlier,
      strays: [],
      ignored: listed(files),
      created: listed(files.filter((path) => path.startsWith('+'))),
    })[0]?.to;
  }

  const loop = 'for f in n2*; do (echo "# archived"; cat $f) > build/$f';
  const python = `python3 -c "import zipfile,os;zipfile.ZipFile('build/a.zip','w').write('r.sh')`;
  const moves: [string, string[], string][] = [
    ['n2.md', [`mkdir -p build; ${loop}; rm $f; done`], '+build/n2.md'],
    ['n2.md', [`${loop}; done`, 'rm n2.md'], 'build/n2.md'],
    ['n1.md', ['tar czf data/old.tgz --remove-files n1.md'], '+data/old.tgz'],
    ['n1.md', ['tar czf /tmp/old.tgz n1.md', 'rm n1.md'], '/tmp/old.tgz'],
    ['n1.md', ['tar czf data/old-$(date +%F).tgz n1.md && rm n1.md'], '+data/old-1.tgz'],
    ['n1.md', ['cat n1.md >> data/all.txt && rm n1.md'], 'data/all.txt'],
    ['my notes.md', ['zip -m data/a.zip "my notes.md"'], 'data/a.zip'],
    ['g.sh', ['gzip -c g.sh > build/g.gz && rm g.sh'], '+build/g.gz'],
    ['docs/a.md', ['cd docs && zip -r ../build/a.zip .', 'ls', 'git rm -r docs'], 'build/a.zip'],
    ['docs/a.md', ['cp -r docs build/', 'sed -i s/a/b/ build/docs/a.md', 'rm -r docs'], 'build/docs/a.md'],
    ['r.sh', [`${python};os.remove('r.sh')"`], '+build/a.zip'],
    ['r.sh', [`${python}"`, 'rm r.sh'], 'build/a.zip'],
    ['r.sh', [`python3 <<E\nz = ZipFile('build/a.zip', 'w')\nz.write('r.sh')\nE`, 'rm r.sh'], 'build/a.zip'],
    ['r.sh', ['sh archive.sh'], '+build/all.zip'],
    ['r.sh', ['sh archive.sh && rm r.sh'], '+build/r.txt'],
  ];
  for (const [deleted, commands, file] of moves) {
    it(`is a move: ${JSON.stringify(commands)}`, () => {
      assert.equal(destination(deleted, commands, file.startsWith('/') ? [] : [file]), file.replace('+', ''));
    });
  }

  const built = ['+dist/index.js', '+dist/app.js', '+dist/app.js.gz'];
  const deletions: [string, string[], string[]][] = [
    ['src/dead.js', ['rm src/dead.js && npm run build'], built],
    ['src/main.js', ['rm src/main.js && npm run build'], ['+dist/main.js']],
    ['src/old/index.js', ['node prune.js; npm run build'], built],
    ['src/dead.js', ['npm run build && rm src/dead.js'], [...built, '+dist/dead.js']],
    ['src/dead.js', ['cat src/dead.js; rm src/dead.js; tar czf dist/app.tgz src'], ['+dist/app.tgz']],
    ['src/dead.js', ['cp src/*.js dist/', 'rm src/dead.js; cp src/*.js dist/'], ['dist/app.js', 'dist/dead.js']],
    ['src/dead.js', ['esbuild src/dead.js --outfile=dist/dead.js', 'rm src/dead.js'], ['dist/dead.js']],
    ['src/dead.js', ['tar xzf data/in.tgz -C src', 'rm src/dead.js'], ['data/in.tgz']],
    ['src/dead.js', ['sed s/a/b/ src/dead.js > /tmp/x', 'rm src/dead.js'], []],
    ['src/dead.js', ['zip data/removed-since.zip src/dead.js', 'rm src/dead.js'], []],
  ];
  for (const [deleted, commands, files] of deletions) {
    it(`is no move: ${JSON.stringify(commands)}`, () => assert.equal(destination(deleted, commands, files), undefined));
  }
});
