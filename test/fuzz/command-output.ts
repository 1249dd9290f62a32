import assert from 'node:assert/strict';
import fc from 'fast-check';
import { missingNames } from '../../src/harness/features/attempts/own-names';
import { missingProgram, namesFailures } from '../../src/harness/features/checks/results';
import { failingNames } from '../../src/harness/protocol/check-output';
import { TerminalText } from '../../src/sandbox/guest/terminal-text';
import type { Law } from './law';
import { chunkSizes, mutatedLines, mutatedText, pick } from './mutate';

const RUNNERS = [
  '> node --test | tee log\nnot ok 1 - adds\n✖ sums (1.2ms)\nTypeError: a.flip is not a function\n# fail 1\n',
  '  1 failing\n\n  1) cart\n       adds:\n     AssertionError: 1 == 2\n',
  "FAILED test_a.py::test_b - ImportError: cannot import name 'c'\nsh: 1: jq: not found\n[Exit status 127]",
];
const RUNNER_TOKENS = ['a', ': ', '(', "'", '1', '|', '✖ ', 'not ok 1 ', 'FAILED ', '\n  1) ', '\n        a'];

const SCREENS = [
  'one\r\n\x1b[32mtwo\x1b[0m\n 10%\r 50%\r100%\n',
  'a\nb\n\x1b[2A\x1b[2Kc\n\x1b]0;title\x07d\be\x1b[1Gf\n',
];
const SCREEN_TOKENS = ['\x1b', '\x1b[', '\x1b[A', '\x1b[9B', '\x1b[K', '\x1b[J', '\b', '\x07', '9', ';', 'a'];

function shown(pieces: string[]): string {
  const screen = new TerminalText();
  return pieces.map((piece) => screen.push(piece)).join('') + screen.end();
}

export const commandOutputLaws: Law[] = [
  {
    name: "a check's output: each name that is read from a damaged one stands in it",
    quickRuns: 40,
    property: fc.property(mutatedText(mutatedLines(fc.constantFrom(...RUNNERS)), RUNNER_TOKENS), (output) => {
      const result = { name: 'test', command: 'npm test', outcome: 'failed' as const, output };
      for (const name of [...(missingNames(output) ?? []), missingProgram(result) ?? ''])
        assert.ok(output.includes(name), name);
      assert.ok(!namesFailures(result) || failingNames(output).length > 0);
    }),
  },
  {
    name: "a command's output: no escape character reaches the model, however it is cut",
    quickRuns: 40,
    property: fc.property(mutatedText(fc.constantFrom(...SCREENS), SCREEN_TOKENS), chunkSizes, (text, sizes) => {
      const pieces: string[] = [];
      for (let at = 0; at < text.length; at += pieces.at(-1)!.length)
        pieces.push(text.slice(at, at + pick(sizes, pieces.length)));
      assert.ok(!shown(pieces).includes('\x1b'));
    }),
  },
];
