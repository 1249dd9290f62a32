import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { ToolRefusal } from '../../src/harness/agent/tool';
import { applyHunks } from '../../src/harness/agent/tools/apply-hunks';
import { parsePatch } from '../../src/harness/agent/tools/parse-patch';
import { pathFault } from '../../src/harness/workspace/trees/paths';
import { closeDesks, contentsOf, desk, EXECUTABLE, LINK } from '../harness/workspace/desk';
import { git, tempFolder } from '../support/folders';
import { orRefusal, type Law } from './law';
import { mutatedLines, mutatedText } from './mutate';

const SOURCE =
  'class Cart:\n    def total(self):\n        sum = 0\n\n        return sum\n\n    def clear(self):\n        pass\n';
const PATCH = `*** Begin Patch
*** Add File: notes.txt
+first
*** Update File: cart.py
*** Move to: basket.py
@@ class Cart:
@@     def total(self):
-        sum = 0
+        sum = 1

         return sum
@@
     def clear(self):
-        pass
+        self.items = []
*** End of File
*** Delete File: old.py
*** End Patch
`;
const PATCH_TOKENS = ['@@', '@@ -1,2 +1,2 @@', '+', '-', '\n+', '\n-', '\n ', '\n@@\n', '*** ', '\n*** End of File\n'];
const GIT_TOKENS = [
  '-- a/x\n',
  '++ b/x\n',
  '@@ -1 +1 @@\n',
  '\\ No newline at end of file\n',
  'diff --git a/x b/x\n',
  '\f',
];

const updated = (source: string, patch: string) =>
  parsePatch(patch).flatMap((section) => (section.kind === 'update' ? applyHunks(source, section.hunks).text : []));

/** Lines that differ from each other, each kept, removed or added. */
const edits = fc.array(fc.tuple(fc.constantFrom(' ', ' ', '-', '+'), fc.string({ unit: 'grapheme', maxLength: 5 })), {
  minLength: 1,
});

const sources = mutatedText(mutatedLines(fc.constant(SOURCE)), GIT_TOKENS).map((text) =>
  Buffer.from(text).toString('latin1'),
);
const contents = fc.oneof(
  { arbitrary: sources, weight: 6 },
  sources.map((text) => EXECUTABLE + text),
  fc.constantFrom('', EXECUTABLE, `${LINK}x`, `${LINK}y z`),
);
const namePart = fc.constantFrom(
  'a',
  'b',
  ' ',
  '"',
  '\\',
  '\t',
  '\n',
  '\r',
  'é',
  '\x7F',
  '-',
  '+',
  '@@',
  '*',
  ' 2026-01-01 00:00:00',
);
const paths = fc
  .tuple(fc.constantFrom('', '', 'a.d/', 'dev/', 'x b/'), fc.array(namePart, { minLength: 1, maxLength: 3 }))
  .map(([folder, parts]) => folder + parts.join(''))
  .filter((path) => !pathFault(path));
const change = fc.tuple(paths, fc.option(contents), fc.option(paths, { freq: 2 }), fc.option(contents), fc.boolean());

export const patchLaws: Law[] = [
  {
    name: 'apply_patch: a damaged patch on a damaged file gives text or a ToolRefusal',
    quickRuns: 60,
    property: fc.asyncProperty(
      fc.oneof(fc.constant(SOURCE), mutatedText(mutatedLines(fc.constant(SOURCE)), ['    '])),
      fc.oneof(mutatedLines(fc.constant(PATCH)), mutatedText(fc.constant(PATCH), PATCH_TOKENS)),
      async (source, patch) => {
        const result = await orRefusal(ToolRefusal, () => updated(source, patch));
        const { length } = result instanceof ToolRefusal ? result.message : result.join('');
        assert.ok(length < 10 * (source.length + patch.length) + 2000);
      },
    ),
  },
  {
    name: 'apply_patch: the patch from one text to another gives the other, with the line ends of the first',
    quickRuns: 40,
    property: fc.property(
      edits,
      fc.constantFrom('\n', '\r\n'),
      fc.constantFrom('\n', '\r\n'),
      (made, inFile, inPatch) => {
        const lines = [' top', ...made.map(([sign, text], index) => `${sign}${text}:${index}`)];
        const without = (sign: string) =>
          lines.map((line) => (line[0] === sign ? '' : line.slice(1) + inFile)).join('');
        const patch = ['*** Begin Patch', '*** Update File: a', '@@', ...lines, '*** End Patch'].join(inPatch);
        assert.deepEqual(updated(without('+'), patch), [without('-')]);
      },
    ),
  },
  {
    name: 'git patch: git applies it to base to give the proposal',
    quickRuns: 5,
    property: fc
      .asyncProperty(fc.array(change, { minLength: 1, maxLength: 5 }), async (changes) => {
        const base: Record<string, string> = {};
        const proposed: Record<string, string> = {};
        for (const [path, before, newPath, after, isKept] of changes) {
          const content = isKept ? before : after;
          if (before !== null) base[path] = before;
          if (content !== null) proposed[newPath ?? path] = content;
        }
        const at = await desk(base, proposed);
        const folder = tempFolder();
        writeFileSync(join(folder, 'patch'), await at.patch());
        git(at.root, 'apply', '--allow-empty', '--whitespace=nowarn', join(folder, 'patch'));
        assert.deepEqual(contentsOf(at.root), proposed);
        for (const used of [folder, at.root]) rmSync(used, { recursive: true });
      })
      .afterEach(closeDesks),
  },
];
