import fc from 'fast-check';
import type { Step } from '../support/scripted-model';

/** Where a blow can land, and among how many of the next moments of that kind its own is chosen. */
const MOMENTS = { 'log event': 18, 'model request': 3, command: 4, 'engine request': 14 };
export type Moment = keyof typeof MOMENTS;

const BLOWS = [
  'Stop',
  'kill -9',
  'kill the container',
  'remove the container',
  'remove the volume',
  'kill -9 and remove the volume',
  'restart the engine',
  'stop the engine',
] as const;
export type Blow = (typeof BLOWS)[number];

const refusal = (status: number) => (): Step => ({ status, headers: { 'retry-after': '0' }, body: 'Try again.' });
const cutArguments = (step: Step): Step => ({
  ...step,
  calls: step.calls!.map((call) => ({ ...call, args: JSON.stringify(call.args).slice(0, -2) })),
});

/** Each spoils a reply so that none of its calls may run. */
export const PROVIDER_FAULTS = {
  cut: (step: Step): Step => ({ ...step, fault: 'cut' }),
  reset: (step: Step): Step => ({ ...step, fault: 'reset' }),
  overloaded: (step: Step): Step => ({ ...step, fault: 'overloaded' }),
  'status 429': refusal(429),
  'status 529': refusal(529),
  'output limit': (step: Step): Step => ({ ...step, stop: 'length' }),
  'output limit within the JSON': (step: Step): Step => ({ ...cutArguments(step), stop: 'length' }),
  'unfinished JSON': cutArguments,
};

const strike = fc.constantFrom(...(Object.keys(MOMENTS) as Moment[])).chain((moment) =>
  fc.record({
    blow: fc.constantFrom(...BLOWS),
    moment: fc.constant(moment),
    after: fc.nat(MOMENTS[moment] - 1),
    resumeWithMessage: fc.boolean(),
  }),
);

const reply = fc.record({
  calls: fc.integer({ min: 1, max: 3 }),
  reasons: fc.boolean(),
  text: fc.constantFrom(undefined, '', '\n\n', 'I will go on with the next part.'),
  /** Whether a blow at this request lands after the first delta, or before the headers. */
  midStream: fc.boolean(),
});

const plan = fc.record({
  strikes: fc.array(strike, { minLength: 3, maxLength: 3 }),
  /** Used in a circle. */
  replies: fc.array(reply, { minLength: 7, maxLength: 7 }),
  faults: fc.array(
    fc.record({
      request: fc.integer({ min: 1, max: 5 }),
      name: fc.constantFrom(...(Object.keys(PROVIDER_FAULTS) as (keyof typeof PROVIDER_FAULTS)[])),
    }),
    { minLength: 2, maxLength: 2 },
  ),
});

/** A seed fixes the faults and their moments. What else is under way at such a moment is up to the machine. */
export function planFor(seed: number) {
  return fc.sample(plan, { seed, numRuns: 1, unbiased: true })[0]!;
}
