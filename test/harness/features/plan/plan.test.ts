import assert from 'node:assert/strict';
import { editPlan, keptPlanText, proposePlan, tellOfPlanEdit } from '../../../../src/harness/features/plan/feature';
import { planOf } from '../../../../src/harness/protocol/modes';
import { eventsOf } from '../../../support/scenario';
import { said } from '../../../webview/events';
import { newLog } from '../../llm/budget/books';

describe('a plan that the user has edited', () => {
  const edited = '1. Read\n2. Keep the API\n3. Fix';
  function withEditedPlan() {
    const log = newLog();
    proposePlan(log, '1. Read\n2. Fix');
    editPlan(log, { type: 'edit_plan', plan: planOf(log.branch)!.id, text: edited });
    return log;
  }

  const replies: [message: string, reply: string, isNewPlan: boolean][] = [
    ['Why read first?', 'To find the cause.', false],
    ['Why read first? Be brief.', 'Two reasons:\n1. One\n2. Two', false],
    ['Explain the first step', '**Answer:**\n1. It reads.', false],
    ['Can you add tests?', '1. Read\n2. Test', true],
    ['Can you add tests?', '## Plan\nRead, and test.', true],
    ['why read first', 'To find the cause.', false],
    ['Why is step 2 needed', 'Two reasons:\n1. One\n2. Two', false],
    ['Explain step 1.', '1. It reads.\n2. It thinks.', false],
    ['Could you explain step 1?', 'Sure:\n- It reads.', false],
    ['Can you do it without reading?', 'Sure:\n1. Fix', true],
    ['Is reading needed?', 'No. Revised plan:\n1. Fix', true],
    ['Use a?.b in it', 'Here it is:\n1. Use it', true],
  ];
  for (const [message, reply, isNewPlan] of replies) {
    it(`${isNewPlan ? 'is replaced' : 'stands'} after ${JSON.stringify([message, reply])}`, () => {
      const log = withEditedPlan();
      log.append(said(message));
      proposePlan(log, reply);
      assert.equal(planOf(log.branch)!.text, isNewPlan ? reply : edited);
    });
  }

  it('is told to the model once, and kept through a compaction', () => {
    const log = withEditedPlan();
    assert.deepEqual([tellOfPlanEdit(log), tellOfPlanEdit(log)], [true, false]);
    assert.ok(eventsOf(log.branch, 'note')[0]!.text.endsWith(edited));
    assert.ok(keptPlanText(log)!.endsWith(edited));
  });

  it("has the user's lines named when a new plan lacks them, and only then", () => {
    const named = (reply: string) => {
      const log = withEditedPlan();
      proposePlan(log, reply);
      return eventsOf(log.branch, 'notice').flatMap(({ text }) => text.split('\n').slice(1));
    };
    assert.deepEqual(named('1. Rewrite'), ['2. Keep the API']);
    assert.deepEqual(named('1. Keep the API\n2. Rewrite'), []);
  });
});
