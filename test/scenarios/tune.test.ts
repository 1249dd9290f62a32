import assert from 'node:assert/strict';
import { testEngine } from '../support/engine';
import { gitProject } from '../support/folders';
import { bash, endScenarios, gate, say, scenario } from '../support/scenario';
import { CONVENTION, greeter, greetingCases, isProposer, proposal } from '../support/tuning';

const OWN = '\ufeff# Rules\r\n\r\nBe polite.\r\n';
const ONE_RUN = ['--runs', '1', '--max-tokens', '1000000'];

async function project(script, files = {}) {
  return scenario(gitProject({ ...greetingCases((await testEngine()).image), ...files }), { script });
}

describe('belay tune', () => {
  afterEach(endScenarios);

  it('finds a planted convention, resumes after a stop, and shows the proposer nothing that is hidden', async () => {
    const reached = gate();
    let isStopped = false;
    const { cli, startCli, flags, model, read, create } = await project(
      (request) => {
        if (!isProposer(request)) {
          if (isStopped || !request.text.includes('Greet cyd')) return greeter(request);
          reached.open();
          return { hold: new Promise(() => undefined) };
        }
        if (!request.text.includes('<tried>')) return proposal('Escape.', { '../outside.md': 'x' });
        // It learns the convention from the user's reason alone.
        const [, learnt] = /Their reason: (.*)/.exec(request.text)!;
        return proposal('State the convention.', { 'AGENTS.md': `# Rules\n\nBe polite.\n${learnt}` });
      },
      { 'AGENTS.md': OWN },
    );
    for (const [task, reason] of [
      ['Go.', CONVENTION],
      ['Greet cyd in greeting.txt.', 'HELD_OUT_REASON'],
    ]) {
      const session = await create();
      model.push(bash('echo Hello >greeting.txt'), say('Done.'));
      await session.execute({ type: 'send', text: task });
      await session.execute({ type: 'reject', reason });
    }

    const words = ['tune', '--rounds', '3', ...ONE_RUN, ...flags];
    const first = startCli(...words);
    await reached.opened;
    first.child.kill('SIGINT');
    const stopped = await first.result;
    assert.equal(stopped.status, 130, stopped.stderr);
    assert.match(
      stopped.stderr,
      /for at most 1,000,000 tokens[^]*outside\.md may not be written[^]*Round 2 of 3: Kept: 100%[^]*nothing more/,
    );
    isStopped = true;
    const sent = model.requests.length;
    const { status, stdout, stderr } = await cli(...words);
    assert.equal(status, 0, stderr);
    assert.deepEqual(
      model.requests.slice(sent).map(({ text }) => /Greet (\w+)/.exec(text)![1]),
      Array(4).fill('cyd'),
    );
    assert.match(
      stdout,
      /Before: 0% \(95% interval: 0% to 79%\).*\nAfter: 100% \(95% interval: 21% to 100%\)[^]*the tuning used [\d,]+ tokens/,
    );

    const asked = model.requests
      .filter(isProposer)
      .map(({ text }) => text)
      .join('\n');
    assert.match(asked, /It failed the hidden tests[^]*Task: Greet bob[^]*\[hidden\]/);
    assert.doesNotMatch(asked, /cyd|HIDDEN_TEST|REFERENCE_FIX|HELD_OUT_REASON/);
    assert.equal(read('AGENTS.md'), Buffer.from(OWN).toString('latin1'));
    assert.equal((await cli('accept', 'last', 'AGENTS.md')).status, 0);
    assert.equal(read('AGENTS.md'), Buffer.from(`${OWN}${CONVENTION}\r\n`).toString('latin1'));
  });

  it('refuses a change that helps only the training cases', async () => {
    const { cli, flags } = await project((request) =>
      isProposer(request)
        ? proposal('Name the answers.', { 'AGENTS.md': 'Write Hello, ada! or Hello, bob!' })
        : greeter(request),
    );
    const { status, stdout, stderr } = await cli('tune', '--rounds', '1', '--json', ...ONE_RUN, ...flags);
    const { isProposed, summary, sessionId } = JSON.parse(stdout);
    assert.deepEqual([status, isProposed], [0, false], stderr);
    assert.match(summary, /gains nothing on the held-out cases[^]*Training cases: 100% passed .* where before 0%/);
    assert.equal((await cli('diff', sessionId)).stdout, '');
  });

  it('spends nothing unless the user has seen a cap, and no more than the cap', async () => {
    const usage = { inputTokens: 9000, outputTokens: 1000 };
    const { cli, flags, model } = await project((request) => ({ ...greeter(request), usage }));
    const unasked = await cli('tune', ...flags);
    assert.match(unasked.stderr, /up to 20 attempts .* at most \$10\.00[^]*Nobody has agreed/);
    assert.match((await cli('tune', '--case', 'ada', ...ONE_RUN, ...flags)).stderr, /none of these are held out/);
    assert.deepEqual([unasked.status, model.requests.length], [2, 0]);

    const capped = await cli('tune', '--runs', '1', '--max-tokens', '35000', ...flags);
    assert.equal(capped.status, 3, capped.stderr);
    assert.match(capped.stderr, /35,000 tokens for all of the tuning[^]*Tune again with a higher cap/);
    assert.ok(model.requests.length <= 3);
  });
});
