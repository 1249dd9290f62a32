import assert from 'node:assert/strict';
import { existsSync, rmSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { templateMessage, type TemplateInputs } from '../../../../src/harness/features/task-templates/message';
import {
  fillTemplate,
  findTaskTemplate,
  parseTemplate,
  readTaskTemplates,
} from '../../../../src/harness/features/task-templates/templates';
import { git, gitProject, snapshotFolder, tempFolder, writeFiles } from '../../../support/folders';

const assets = join(__dirname, '../../../../dist');
const KEY = '-----BEGIN PRIVATE KEY-----\nhidden\n';

async function written(root: string, template: string, inputs: TemplateInputs = {}): Promise<string> {
  const home = tempFolder();
  writeFiles(home, { 'tasks/t.md': template });
  return templateMessage({ home, assets, root }, findTaskTemplate(await readTaskTemplates(home, root), 't'), inputs);
}

describe('task templates', () => {
  it('puts the project’s before the user’s before Belay’s, and names the line of an unknown variable', async () => {
    const [home, root] = [tempFolder(), tempFolder()];
    writeFiles(home, { 'tasks/edit.md': 'Mine', 'tasks/commit.md': 'Mine', 'tasks/db/migrate.md': 'Mine' });
    writeFiles(root, {
      '.belay/tasks/edit.md': Buffer.from('\uFEFF---\r\ndescription: Ours\r\n---\r\nEdit {{ file }}\r\n', 'utf16le'),
      '.belay/tasks/review.md': '---\nmode: ask\n---\n\nOne\n\n\nTwo\nand {{staged|dif}}\n',
    });
    const found = await readTaskTemplates(home, root);
    assert.deepEqual(
      ['edit', 'commit', 'db-migrate', 'explain'].map((name) => findTaskTemplate(found, name).origin),
      ['.belay/tasks/edit.md', join(home, 'tasks/commit.md'), join(home, 'tasks/db/migrate.md'), 'built in'],
    );
    assert.equal(findTaskTemplate(found, 'edit').description, 'Ours');
    assert.throws(() => findTaskTemplate(found, 'review'), {
      message: '.belay/tasks/review.md:9: "dif" is not a variable.',
    });
  });

  it('never reads a value as a template', async () => {
    const template = parseTemplate('{{input}}|{{diff}}|\\{{x}} ${{ y }}\n\nGone: {{staged?}}', 't.md');
    const piece = fc.constantFrom('{{diff}}', '{{nope}}', '{{', '}}', '\\{{', '$&', '\n\n', 'a');
    const value = fc.array(piece, { minLength: 1 }).map((pieces) => pieces.join(''));
    const law = fc.asyncProperty(value, value, async (input, diff) => {
      const values: Record<string, string> = { input, diff };
      const text = await fillTemplate(template, async (name) => values[name] ?? '', assert.fail);
      assert.equal(text, `${input}|${diff}|{{x}} \${{ y }}`);
    });
    await fc.assert(law, { seed: 1 });
  });

  it('quotes whole lines within a limit, and refuses a file that stays out of the copy', async () => {
    const root = gitProject({ '.gitignore': 'local.txt\n', 'a.md': '\uFEFFone\r\n```\r\nthree\r\n', 'k.pem': KEY });
    writeFiles(root, { 'local.txt': 'x', '.env': 'x', 'big.txt': `${'x'.repeat(1023)}\n`.repeat(40) });
    symlinkSync(tempFolder(), join(root, 'out'));
    const of = (path: string, last = 1) =>
      written(root, '{{place}}\n{{selection}}', { input: 'Why?', file: { path, lines: { first: 1, last } } });
    assert.equal(await of('a.md', 2), 'a.md:1-2\n````md\none\n```\n````\n\nWhy?');
    assert.match(await of('big.txt', 40), /x\n\[8 more lines left out\]\n```/);
    await assert.rejects(of('a.md', 9), /has no line 9/);
    await assert.rejects(of('.env'), /withheld/);
    await assert.rejects(of('k.pem'), /withheld as a secret/);
    await assert.rejects(of('local.txt'), /ignored/);
    await assert.rejects(of('out/x'), /no such file/);
    await assert.rejects(written(root, '{{input}}', { input: 'x'.repeat(300_000) }), /more than 256 KiB/);
  });

  it('gives the diff with new files, without secrets, and without running a filter or writing to .git', async () => {
    const root = gitProject({ 'a b.txt': 'old\n', same: 'same\n', '.env': 'A=hidden\n', 'k.pem': KEY, lock: '' });
    writeFiles(root, { 'a b.txt': 'staged\n', '.env': 'A=hidden2\n' });
    git(root, 'add', '--all');
    rmSync(join(root, 'k.pem'));
    utimesSync(join(root, 'same'), 1, 1);
    writeFiles(root, { 'a b.txt': 'newest\n', 'né.txt': 'added\n', 'n.key': KEY, lock: 'line\n'.repeat(50_000) });
    writeFiles(root, { 'node_modules/x.js': 'hidden', '.git/info/attributes': '* filter=mark\n' });
    git(root, 'config', 'filter.mark.clean', 'touch ran; cat');
    git(root, 'config', 'filter.mark.required', 'true');
    const before = snapshotFolder(join(root, '.git'));

    const [diff, staged] = [await written(root, '{{diff}}'), await written(root, '{{staged|diff}}\n{{commits}}')];
    assert.match(
      diff,
      /-old\n\+newest\n[^]*more lines left out\]\ndiff --git a\/né.txt b\/né.txt\nnew file\n\+added\n```/,
    );
    assert.match(diff, /withheld as secrets: .env, k.pem, n.key$/);
    assert.ok(diff.length < 66_000);
    assert.match(staged, /-old\n\+staged\n```\nChanged too, but withheld as secrets: .env\n```\nStart\n```$/);
    assert.doesNotMatch(diff + staged, /hidden|same/);
    assert.ok(!existsSync(join(root, 'ran')));
    assert.deepEqual(snapshotFolder(join(root, '.git')), before);
  });

  it('works before the first commit and in a subfolder, and says when there is nothing to show', async () => {
    const root = tempFolder();
    await assert.rejects(written(root, '{{diff}}'), /no git repository/);
    git(root, 'init');
    await assert.rejects(written(root, '{{staged|diff}}'), /no uncommitted changes/);
    writeFiles(root, { 'app/a.txt': 'in\n', 'b.txt': 'outside\n' });
    git(root, 'add', '--all');
    const text = await written(join(root, 'app'), '{{staged}}\n\nLike {{commits?}}');
    assert.match(text, /^```diff\ndiff --git a\/a.txt b\/a.txt\n[^]*\+in\n```$/);
  });
});
