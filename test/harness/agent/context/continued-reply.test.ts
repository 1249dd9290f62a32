import assert from 'node:assert/strict';
import fc from 'fast-check';
import { lastReplyText } from '../../../../src/harness/agent/context/last-reply';
import { say } from '../../../support/scenario';
import { FORMATS, type Step } from '../../../support/scripted-model';
import { closeModels, print, smallWindow } from './small-window';

const cut = (text: string): Step => ({ text, stop: 'length' });
const playing = (steps: Step[], model?: string) => smallWindow((step) => steps[step - 1]!, { model });

describe('a reply that is cut at the output limit', () => {
  afterEach(closeModels);

  for (const { model } of FORMATS)
    it(`is whole again wherever it was cut: ${model}`, async () => {
      const whole = '# Plan\n\n1. Rename "größe" in a.ts\n2. Run the tests.\n\n```sh\nnpm test\n```';
      const places = fc.tuple(fc.integer({ min: 1, max: 30 }), fc.integer({ min: 35, max: whole.length - 1 }));
      const law = fc.asyncProperty(places, async ([first, second]) => {
        const pieces = [cut(whole.slice(0, first)), cut(whole.slice(first, second)), say(whole.slice(second))];
        const run = await playing(pieces, model);
        await run.send('Go.');
        assert.equal(lastReplyText(run.log), whole);
        assert.match(run.requests[1]!.text, /very character where it stopped/);
      });
      await fc.assert(law, { seed: 1, numRuns: 6 });
    });

  for (const [name, steps, whole] of [
    ['a start from the top replaces it', [cut('One, tw'), say('One, two.')], 'One, two.'],
    [
      'a piece of thinking alone adds nothing',
      [cut('One, '), { reasoning: 'Hm', stop: 'length' }, say('two.')],
      'One, two.',
    ],
    ['a discarded reply is no piece', [cut('One, '), { text: 'junk', stop: 'invalid' }, say('two.')], 'One, two.'],
    ['the words before a cut call are no piece', [{ ...print('a', 10), ...cut('Look: ') }, say('Done.')], 'Done.'],
  ] as [string, Step[], string][])
    it(name, async () => {
      const run = await playing(steps, 'anthropic/scripted');
      await run.send('Go.');
      assert.equal(lastReplyText(run.log), whole);
    });

  it('is no part of the answer to a new message', async () => {
    const run = await playing([cut('a'), cut('b'), cut('c'), say('New.')]);
    await assert.rejects(run.send('Go.'), /3 replies in a row/);
    assert.equal(lastReplyText(run.log), 'abc');
    await run.send('Something else.');
    assert.equal(lastReplyText(run.log), 'New.');
  });
});
