import assert from 'node:assert/strict';
import { symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { readIncluded } from '../../../src/harness/environment/include';
import { tempFolder, writeFiles } from '../../support/folders';

describe('reading included files', () => {
  const [root, outside] = [tempFolder(), tempFolder()];
  const names = ['.env', 'a/.env', 'a/b/c.txt', '[id]/.env', 'node_modules/x/.env', '.git/config', 'a/.git/.env'];
  writeFiles(root, Object.fromEntries(names.map((name) => [name, name])));
  writeFiles(outside, { '.env': 'outside' });
  symlinkSync(outside, join(root, 'out'));
  symlinkSync(join(outside, '.env'), join(root, 'out.link'));
  symlinkSync('.git/config', join(root, 'git.link'));
  symlinkSync('.env', join(root, 'in.link'));

  const cases: [pattern: string, paths: string[], warning?: RegExp][] = [
    ['./.env', ['.env']],
    ['a/', ['a/.env', 'a/b/c.txt']],
    ['a\\b', ['a/b/c.txt']],
    ['a/*', ['a/.env', 'a/b/c.txt']],
    ['[id]/.env', ['[id]/.env']],
    ['**/.env', ['.env', '[id]/.env', 'a/.env']],
    ['*.link', ['in.link'], /git\.link: it is inside \.git.*out\.link: a link leads out/s],
    ['out/.env', [], /a link leads out/],
    ['out/*', [], /a link leads out/],
    ['../.env', [], /does not stay inside/],
    [join(outside, '.env'), [], /does not stay inside/],
    ['.git/config', [], /inside \.git/],
    ['missing', [], /matches no file/],
  ];
  for (const [pattern, paths, warning = /^$/] of cases) {
    it(`takes ${pattern.replace(outside, '/absolute')}`, async () => {
      const warnings: string[] = [];
      const files = await readIncluded({ root, home: tempFolder() }, [pattern], (text) => warnings.push(text));
      assert.deepEqual(files.map(({ path }) => path).sort(), paths);
      assert.match(warnings.sort().join('\n'), warning);
    });
  }

  it('refuses too many bytes and too many files', async () => {
    const place = { root: tempFolder(), home: tempFolder() };
    writeFiles(place.root, {
      big: '',
      ...Object.fromEntries(Array.from({ length: 2001 }, (_, n) => [`many/${n}`, ''])),
    });
    truncateSync(join(place.root, 'big'), 2 ** 26 + 1);
    await assert.rejects(readIncluded(place, ['big'], assert.fail), /With big.*64 MiB/);
    await assert.rejects(readIncluded(place, ['many'], assert.fail), /With many.*2000 files/);
  });
});
