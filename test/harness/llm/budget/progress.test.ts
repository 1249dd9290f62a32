import assert from 'node:assert/strict';
import { hashBytes } from '../../../../src/base/files/entry';
import { requireProgress } from '../../../../src/harness/agent/loop/limits';
import { eventsOf } from '../../../support/scenario';
import { newLog } from './books';

interface Move {
  command: string;
  name?: string;
  result?: string;
  files?: string;
  startedJob?: string;
}

/** Gives the step after which the run ended, if it did within 20, and the number of nudges. */
function outcomeOf(move: (step: number) => Move): [number | undefined, number] {
  const log = newLog();
  const nudges = () => eventsOf(log.all, 'note').length;
  for (let step = 1; step <= 20; step++) {
    const { command, name = 'bash', result = 'same', files, startedJob } = move(step);
    const call = { type: 'tool_call' as const, id: `c${step}`, name, arguments: JSON.stringify({ command }) };
    log.append({ type: 'reply', step, model: 'compat/x', content: [call], stop: 'end', durationMs: 0 });
    const content = [{ type: 'text' as const, text: result }];
    log.append({ type: 'tool_result', callId: call.id, status: 'ok', content, startedJob, durationMs: 0 });
    try {
      requireProgress(log);
    } catch (error) {
      assert.equal((error as { code: string }).code, 'limit');
      return [step, nudges()];
    }
    // A checkpoint is taken while the model thinks, so it comes after the check.
    const tree = hashBytes(files ?? '');
    const changed = { count: files ? 1 : 0, paths: [] };
    log.append({ type: 'checkpoint', step, proposed: tree, mirror: tree, changed });
  }
  return [undefined, nudges()];
}

describe('a run without progress', () => {
  const circles: [string, (step: number) => Move, number][] = [
    ['one call', () => ({ command: 'ls' }), 7],
    ['two calls in turn', (step) => ({ command: `ls ${step % 2}` }), 8],
    ['four calls in turn', (step) => ({ command: `ls ${step % 4}` }), 10],
    ['a test that differs only in its timing', (step) => ({ command: 'test', result: `1 failed in ${step}.2s` }), 7],
    ['an edit and its undoing', (step) => ({ command: `edit ${step % 2}`, files: `state ${step % 2}` }), 10],
    ['sleeping with no job', () => ({ command: 'sleep 1' }), 7],
  ];
  for (const [name, move, end] of circles)
    it(`gets one nudge and ends: ${name}`, () => assert.deepEqual(outcomeOf(move), [end, 1]));

  const job = { command: 'build', startedJob: 'j1' };
  const work: [string, (step: number) => Move][] = [
    [
      'the same test after each edit',
      (step) => (step % 2 ? { command: 'test' } : { command: 'fix', files: `${step}` }),
    ],
    ['one call with new results', (step) => ({ command: 'cat log', result: `line ${step}` })],
    ['polling a job', (step) => (step === 1 ? job : { name: 'jobs', command: 'j1' })],
    ['sleeping while a job runs', (step) => (step === 1 ? job : { command: 'sleep 5; tail log' })],
  ];
  for (const [name, move] of work) it(`is not ${name}`, () => assert.deepEqual(outcomeOf(move), [undefined, 0]));
});
