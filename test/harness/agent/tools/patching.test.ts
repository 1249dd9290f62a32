import assert from 'node:assert/strict';
import fc from 'fast-check';
import { ToolRefusal } from '../../../../src/harness/agent/tool';
import { applyHunks } from '../../../../src/harness/agent/tools/apply-hunks';
import { toolsFor } from '../../../../src/harness/agent/tools/core-tools';
import { parsePatch } from '../../../../src/harness/agent/tools/parse-patch';
import { summarizeCall } from '../../../../src/harness/protocol/tools';

const wrap = (body) => `*** Begin Patch\n${body}\n*** End Patch\n`;

function patched(text, hunks) {
  const [section] = parsePatch(wrap(`*** Update File: f\n${hunks}`));
  assert.ok(section?.kind === 'update');
  return applyHunks(text, section.hunks);
}

const twins = 'class A:\n  def f():\n    x\n  def g():\n    x\nclass B:\n  def f():\n    x\n';

describe('patching text', () => {
  for (const [what, before, hunks, after, loose = false] of [
    ['CRLF', 'a\r\nb\r\nc\r\n', '@@\n a\n+x\n b', 'a\r\nx\r\nb\r\nc\r\n'],
    ['mixed line ends', 'a\nb\r\nc\nd\n', '-b\n-c\n+B\n+C', 'a\nB\r\nC\nd\n'],
    ['no final newline', 'a\nb', ' b\n+c', 'a\nb\nc'],
    ['blank lines at the end', 'a\nb\n\n\n', '-a\n+A', 'A\nb\n\n\n'],
    ['an empty file', '', '+a', 'a\n'],
    ['spaces for a tab', 'all:\n\tcc a.c\n', ' all:\n-    cc a.c\n+    cc b.c', 'all:\n\tcc b.c\n', true],
    ['trailing spaces in context', 'a  \nb\n', ' a\n-b\n+B', 'a  \nB\n', true],
    ['blank context without its space', 'a\n\nb\n', ' a\n\n-b\n+B\n', 'a\n\nB\n'],
    ['an anchor', twins, '@@ def g():\n-    x\n+    y', twins.replace('g():\n    x', 'g():\n    y')],
    ['nested anchors', twins, '@@ class A\n@@ def f():\n-    x\n+    y', twins.replace('x', 'y')],
    ['an anchor repeated as context', 'f\n a\ng\n a\n', '@@ f\n f\n- a', 'f\ng\n a\n'],
    ['one anchor for two hunks', 'f\n a\n b\ng\n b\n', '@@ f\n- a\n@@ f\n- b', 'f\ng\n b\n'],
    ['an insertion at an anchor', 'a\nb\n', '@@ a\n+x', 'a\nx\nb\n'],
    ['End of File', 'x\ny\nx\n', '-x\n+z\n*** End of File', 'x\ny\nz\n'],
    ['context that two hunks share', 'a\nb\nc\n', '@@\n-a\n b\n@@\n b\n-c', 'b\n'],
    ['unified line numbers', 'a\n', '@@ -1 +1 @@\n-a\n+$&', '$&\n'],
  ] as const) {
    it(`handles ${what}`, () => assert.deepEqual(patched(before, hunks), { text: after, loose }));
  }

  for (const [before, hunks, reason] of [
    ['x\ny\nx\n', '-x\n+z', /Hunk 1: It fits in 2 places, such as lines 1, 3/],
    [twins, '@@ def f():\n-    x', /fits in 2 places/],
    [twins, '@@ def h():\n-    x', /@@ line "def h\(\):" is not in the file/],
    ['one\nconst total = 1;\n', '-const totals = 1;', /nearest text:\n1\|one\n2\|const total = 1;/],
    ['a\nb\n', '@@\n-b\n@@\n-a', /Hunk 2: .* after the previous hunk/],
    ['a\nb\n', '-a\n*** End of File', /not at the end of the file/],
    ['if a:\n  b\nc\n', '   b\n-  c\n+  d', /other indentation/],
    ['a\n', '-a\nb', /Line 4 of the patch is "b"/],
    ['a\n', '@@\n+a\n'.repeat(1001), /over 1000 hunks/],
  ] as const) {
    it(`refuses with ${reason}`, () => assert.throws(() => patched(before, hunks), reason));
  }

  it('refuses a patch that was cut short', () => {
    assert.throws(() => parsePatch('*** Begin Patch\n*** Delete File: src'), /last line must be/);
  });

  it('changes the lines that a patch names, and no other character', () => {
    const row = fc.record({
      text: fc.string({ unit: fc.constantFrom(' ', '\t', 'é', '😀', '@@', '*** ', '+', '-', '\u2028'), maxLength: 4 }),
      end: fc.constantFrom('\n', '\r\n'),
      action: fc.constantFrom('keep', 'replace', 'remove', 'follow'),
    });
    const law = fc.property(fc.array(row, { minLength: 1 }), fc.boolean(), (rows, finalNewline) => {
      const hunks = ['@@\n first'];
      let [before, after] = ['first\n', 'first\n'];
      for (const [index, { text, end, action }] of rows.entries()) {
        const [old, fresh] = [`${text}${index}`, `${text}new`];
        before += old + end;
        after += { keep: old + end, replace: fresh + end, remove: '', follow: old + end + fresh + end }[action];
        const body = { replace: `-${old}\n+${fresh}`, remove: `-${old}`, follow: ` ${old}\n+${fresh}` }[action];
        if (body) hunks.push(`@@\n${body}`);
      }
      const last = finalNewline ? 'last\n' : 'last';
      assert.deepEqual(patched(before + last, hunks.join('\n')), { text: after + last, loose: false });
    });
    fc.assert(law, { seed: 1, numRuns: 300 });
  });

  it('either refuses any hunks or changes the line count by just what they say', () => {
    const word = fc.constantFrom('a', 'b', ' a', '\tb', '');
    const line = fc.tuple(fc.constantFrom(' ', '-', '+', '@@ '), word).map((parts) => parts.join(''));
    let applied = 0;
    const law = fc.property(fc.array(word), fc.array(line, { maxLength: 5 }), (words, lines) => {
      const count = (sign) => lines.filter((text) => text.startsWith(sign)).length;
      try {
        const { text } = patched(words.map((text) => `${text}\n`).join(''), lines.join('\n'));
        assert.equal(text.split('\n').length - 1, words.length + count('+') - count('-'));
        applied++;
      } catch (error) {
        if (!(error instanceof ToolRefusal)) throw error;
      }
    });
    fc.assert(law, { seed: 1, numRuns: 2000 });
    assert.ok(applied > 200);
  });

  it('is offered in place of edit to the models trained on it', () => {
    const trained = ['openai/gpt-5', 'openai/gpt-6.2-sol', 'openai/codex-mini-latest', 'compat/openai/GPT-5.1-codex'];
    const others = [
      'openai/scripted',
      'openai/gpt-4.1',
      'compat/gpt-35-turbo',
      'ollama/gpt-oss:20b',
      'compat/mygpt-6b',
    ];
    for (const model of [...trained, ...others]) {
      const editor = trained.includes(model) ? 'apply_patch' : 'edit';
      const tools = toolsFor(model);
      assert.deepEqual(
        tools.map(({ name }) => name),
        ['bash', 'read', editor, 'write', 'search', 'jobs'],
        model,
      );
      assert.ok(tools[3]?.description.endsWith(`use ${editor}.`));
    }
  });

  it('shows its files and lines in the panel', () => {
    const input = wrap('*** Update File: a\n*** Move to: b\n-x\n+y\n+z');
    assert.deepEqual(summarizeCall('apply_patch', JSON.stringify({ input })), {
      icon: 'edit',
      verb: 'Patch',
      subject: 'a, b',
      input: [
        { text: '*** Update File: a\n*** Move to: b' },
        { text: '-x', tone: 'removed' },
        { text: '+y\n+z', tone: 'added' },
      ],
    });
  });
});
