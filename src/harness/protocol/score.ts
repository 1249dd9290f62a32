import * as z from 'zod';
import { formatBytes, formatDollars, pluralize } from './wording';

/** From 0 to 1, or null when the log cannot tell. */
const share = z.number().nullable();
const recoveries = z.object({ errors: z.number(), recovered: z.number() });

export const diagnosisSchema = z.object({
  cause: z.enum(['model', 'provider', 'sandbox', 'limit', 'harness']),
  summary: z.string(),
  nextStep: z.string(),
  /** The events that point to the cause, oldest first. `step` is the last step before the event, or 0. */
  evidence: z.array(z.object({ event: z.number(), step: z.number(), text: z.string() })),
});

/** docs/evals.md#score defines each figure. */
export const scoreSchema = z.object({
  contextFidelity: z.object({ share, instructions: z.number(), lost: z.array(z.number()) }),
  toolOutput: z.object({ share, results: z.number(), cut: z.number(), cutBytes: z.number(), masked: z.number() }),
  errorRecovery: z.object({ share, calls: recoveries, requests: recoveries, checks: recoveries }),
  harnessTax: z.object({ prompt: share, time: share }),
  cacheHitRate: share,
  costPerOutcome: z.object({
    usd: z.number().nullable(),
    finishedTurns: z.number(),
    acceptedHunks: z.number(),
    perFinishedTurn: z.number().nullable(),
    perAcceptedHunk: z.number().nullable(),
  }),
  diagnosis: diagnosisSchema.nullable(),
});

export type Diagnosis = z.infer<typeof diagnosisSchema>;
export type Score = z.infer<typeof scoreSchema>;

export interface Figure {
  name: string;
  value: string;
  /** What the value was made from, or why there is none. */
  detail: string;
}

export function shareOf(part: number, whole: number): number | null {
  return whole > 0 ? part / whole : null;
}

/** The score in words, the same in the terminal and in the trace. */
export function figuresOf(score: Score): Figure[] {
  const { contextFidelity: context, toolOutput: output, errorRecovery, harnessTax: tax, cacheHitRate } = score;
  const kept = context.instructions - context.lost.length;
  const lost = context.lost.length > 0 ? `; lost: ${context.lost.map((id) => `#${id}`).join(', ')}` : '';
  const bytes = output.cutBytes > 0 ? `, by at least ${formatBytes(output.cutBytes)}` : '';
  const { calls, requests, checks } = errorRecovery;
  const recovered = Object.entries({ 'failed call': calls, 'failed request': requests, 'failed check run': checks })
    .filter(([, { errors }]) => errors > 0)
    .map(([noun, tally]) => `${tally.recovered} of ${pluralize(tally.errors, noun)}`);
  return [
    {
      name: 'Context fidelity',
      value: percent(context.share),
      detail:
        context.share === null
          ? 'No instruction has been sent'
          : `${kept} of ${pluralize(context.instructions, 'instruction')} in the last request${lost}`,
    },
    {
      name: 'Output cut',
      value: output.results === 0 ? 'no calls' : percent(output.share),
      detail: `${output.cut} of ${pluralize(output.results, 'tool result')} cut${bytes}; ${output.masked} masked or compacted since`,
    },
    {
      name: 'Error recovery',
      value: recovered.length === 0 ? 'no errors' : percent(errorRecovery.share),
      detail: recovered.join('; ') || 'No call, request or check failed',
    },
    {
      name: 'Harness tax',
      value: percent(tax.prompt),
      detail: `Belay's share of the text sent; its share of the time is ${percent(tax.time)}`,
    },
    {
      name: 'Cache hit rate',
      value: percent(cacheHitRate),
      detail: cacheHitRate === null ? 'No server counted the tokens' : 'Of the input tokens that a server counted',
    },
    costFigure(score.costPerOutcome),
  ];
}

function costFigure(cost: Score['costPerOutcome']): Figure {
  const name = 'Cost per outcome';
  const outcomes = `${pluralize(cost.finishedTurns, 'finished turn')} and ${pluralize(cost.acceptedHunks, 'accepted hunk')}`;
  if (cost.usd === null) return { name, value: 'unknown', detail: `A request has no price; ${outcomes}` };
  const perHunk = cost.perAcceptedHunk === null ? '' : `; ${formatDollars(cost.perAcceptedHunk)} a hunk`;
  const value = cost.perFinishedTurn === null ? 'no outcome' : `${formatDollars(cost.perFinishedTurn)} a turn`;
  return { name, value, detail: `${formatDollars(cost.usd)} for ${outcomes}${perHunk}` };
}

/** Rounds so that only exactly 1 shows as 100%, and only exactly 0 as 0%. */
function percent(value: number | null): string {
  if (value === null) return 'unknown';
  return value > 0 && value < 0.01 ? 'under 1%' : `${Math.floor(value * 100 + 1e-9)}%`;
}

/** `#12, step 3` */
export function placeOf({ event, step }: Diagnosis['evidence'][number]): string {
  return step > 0 ? `#${event}, step ${step}` : `#${event}`;
}
