import * as z from 'zod';

const checkOutcomeSchema = z.object({
  passed: z.boolean(),
  /** Completes "The check ...". */
  ending: z.string(),
  /** The end of the check's output. */
  output: z.string(),
  /** The protected files that the agent changed. The check saw their original content. */
  restored: z.array(z.string()),
});

const failureSchema = z.object({ cause: z.string(), summary: z.string(), nextStep: z.string() });

export const attemptSchema = z.object({
  case: z.string(),
  configuration: z.string(),
  /** Counted from 1. */
  run: z.number(),
  /** `error` means that the attempt could not be judged. It counts as neither a pass nor a failure. */
  outcome: z.enum(['passed', 'failed', 'error']),
  session: z.string().optional(),
  steps: z.number(),
  /** How long the agent's turn took. */
  seconds: z.number(),
  /** Null when a request has no price. */
  usd: z.number().nullable(),
  tokens: z.number(),
  check: checkOutcomeSchema.optional(),
  failure: failureSchema.optional(),
});

/** What a run measured. A report's figures are derived from this, and a baseline file is parsed with this schema. */
export const measurementsSchema = z.object({
  version: z.literal(1),
  suite: z.string(),
  runs: z.number(),
  configurations: z.array(z.object({ name: z.string(), model: z.string() })),
  cases: z.array(z.object({ name: z.string(), heldOut: z.boolean(), fingerprint: z.string() })),
  attempts: z.array(attemptSchema),
});

export type CheckOutcome = z.infer<typeof checkOutcomeSchema>;
export type Failure = z.infer<typeof failureSchema>;
export type Attempt = z.infer<typeof attemptSchema>;
export type Measurements = z.infer<typeof measurementsSchema>;

/** What `belay eval --verify` found for one case. */
export interface Verification {
  case: string;
  heldOut: boolean;
  untouched?: CheckOutcome;
  fixed?: CheckOutcome;
  /** Why the case failed verification. Absent if it passed. */
  fault?: string;
}
