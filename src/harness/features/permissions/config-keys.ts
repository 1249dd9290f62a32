import * as z from 'zod';
import { isRegExp } from '../../../base/text/is-regexp';
import { RULE_FORMS, splitRule } from '../../environment/permission-rules';
import { configKey } from '../../store/config/key';

const rules = z.array(z.string().refine((text) => splitRule(text) !== undefined, `expected ${RULE_FORMS}`)).default([]);

const guardrail = z.strictObject({
  on: z.enum(['input', 'call', 'output', 'reply']).describe('Which text is searched.'),
  pattern: z.string().min(1).refine(isRegExp, 'expected a regular expression').describe('Matched in any case.'),
  action: z.enum(['block', 'stop']).default('stop').describe('Whether only the call or output is held back.'),
  message: z.string().optional().describe('The reason that is given.'),
});

export type Guardrail = z.infer<typeof guardrail>;

export const policyKeys = {
  permissions: configKey(
    'both',
    z
      .strictObject({
        allow: rules.describe("Calls that need no question. Ignored in a project's config."),
        ask: rules.describe('Calls that wait for your yes.'),
        deny: rules.describe('Calls that are refused.'),
      })
      .optional()
      .describe(`Rules for tool calls, each ${RULE_FORMS}.`),
  ),
  guardrails: configKey(
    'both',
    z.array(guardrail).max(100).optional().describe('Patterns that hold back a text or stop the run.'),
  ),
};
