import { Problem } from '../../../base/problem';
import { jsonOfReply, lastReplyText } from '../../agent/context/last-reply';
import type { Feature, TurnHooks } from '../../agent/feature';
import type { Settings } from '../../protocol/settings';
import { compileSchema } from './schema';

const MAX_CORRECTIONS = 3;

/** Holds a turn's last reply to the settings' schema. */
export const structuredAnswerFeature: Feature = {
  withoutTools: true,
  open: () => ({ turn: ({ settings }) => answerHooks(settings) }),
};

async function answerHooks({ outputSchema }: Settings): Promise<TurnHooks> {
  if (!outputSchema) return {};
  const faultsOf = await compileSchema(outputSchema);
  const demand = `A program reads your last reply of this turn. It must be JSON alone, and fit this schema:\n${JSON.stringify(outputSchema)}`;
  let told = false;
  let corrections = 0;
  return {
    kept: () => demand,
    beforeStep({ log }) {
      if (!told) log.append({ type: 'note', source: 'output schema', text: demand });
      told = true;
    },
    beforeStop({ log }) {
      const parsed = jsonOfReply(lastReplyText(log));
      const faults = 'fault' in parsed ? [parsed.fault] : faultsOf(parsed.value);
      if ('json' in parsed && faults.length === 0) {
        log.append({ type: 'answered', json: parsed.json });
        return false;
      }
      if (++corrections > MAX_CORRECTIONS)
        throw new Problem(
          'answer_misfit',
          `After ${MAX_CORRECTIONS} corrections, the answer still does not fit the schema. ${faults[0]}`,
          'Any changes are kept for review. Simplify the schema, or choose another model.',
        );
      const text = `Your reply does not fit the schema:\n${faults.join('\n')}\nReply again, with the JSON alone.`;
      log.append({ type: 'note', source: 'output schema', text });
      return true;
    },
  };
}
