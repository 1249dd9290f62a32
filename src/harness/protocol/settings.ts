import * as z from 'zod';
import { Problem } from '../../base/problem';

export const MAX_IDLE_SECONDS = 86_400;
export const MODES = ['act', 'plan', 'ask'] as const;
/** Each has a backend in `harness.ts`. */
export const SANDBOXES = ['docker', 'local'] as const;
export const EFFORTS = ['none', 'low', 'medium', 'high', 'xhigh', 'max'] as const;

export const MAX_CHECKS = 20;
export const checkCommandsSchema = z.array(z.string().regex(/\S/)).max(MAX_CHECKS);

/** What a session runs with. It is logged, so it never holds a key. */
export const settingsSchema = z.object({
  /** `provider/name` */
  model: z.string().min(1),
  baseUrl: z.string().optional(),
  /** How hard the model thinks. When absent, the provider decides. */
  effort: z.enum(EFFORTS).optional(),
  /** In tokens. It outranks what Belay or the server knows of the model. */
  contextWindow: z.number().int().positive().optional(),
  /** How long the model's server may stay silent. */
  idleSeconds: z.number().positive().max(MAX_IDLE_SECONDS).optional(),
  /** Absent means `act`. */
  mode: z.enum(MODES).optional(),
  /** Whether the judge reviews a finished turn. When absent, the user's config decides. */
  judge: z.boolean().optional(),
  /** The JSON Schema that a turn's last reply must fit. */
  outputSchema: z.record(z.string(), z.unknown()).optional(),
  /** `local` is the system's own sandbox, and is never chosen for the user. Absent means `docker`. */
  sandbox: z.enum(SANDBOXES).optional(),
  /** When absent, the project's files decide. */
  image: z.string().min(1).optional(),
  /** `HOST` or `HOST:PORT` */
  allowHosts: z.array(z.string().min(1)).optional(),
  /** Permission rules, such as `bash(git push)`. */
  allow: z.array(z.string()).optional(),
  deny: z.array(z.string()).optional(),
  /** The session's role. */
  agent: z.string().min(1).optional(),
  /** When absent, the user's config decides, and then whether any role is defined. */
  subagents: z.boolean().optional(),
  /** The editor's `files.encoding`, for files that are not UTF-8 and for which the project declares none. */
  encoding: z.string().min(1).optional(),
  /** Commands in place of the project's checks. */
  checks: checkCommandsSchema.optional(),
  /** The limits of one turn: model replies, tokens, seconds and US dollars. When absent, the user's config decides. */
  maxSteps: z.number().int().positive().optional(),
  maxTokens: z.number().int().positive().optional(),
  maxTime: z.number().positive().optional(),
  maxCost: z.number().positive().optional(),
  maxDailyCost: z.number().positive().optional(),
});

export type Mode = (typeof MODES)[number];
export type Settings = z.infer<typeof settingsSchema>;

export const LIMIT_SETTINGS = ['maxSteps', 'maxTokens', 'maxTime', 'maxCost', 'maxDailyCost'] as const;
export type LimitSettings = Pick<Settings, (typeof LIMIT_SETTINGS)[number]>;

export const DEFAULT_MODEL = 'anthropic/claude-sonnet-5-6';
export const DEFAULT_MAX_STEPS = 100;

const DEFAULT_OPENAI_MODEL = 'openai/gpt-6.2-sol';

/** What a new session starts from, before the caller's `chosen` settings are laid over it. */
export function environmentSettings(
  env: Record<string, string | undefined>,
  chosen: { model?: string; sandbox?: string },
): Settings {
  const onlyOpenAi = env.OPENAI_API_KEY?.trim() && !env.ANTHROPIC_API_KEY?.trim();
  return {
    model: env.BELAY_MODEL || chosen.model || (onlyOpenAi ? DEFAULT_OPENAI_MODEL : DEFAULT_MODEL),
    baseUrl: env.BELAY_BASE_URL || undefined,
    ...(chosen.sandbox === undefined && env.BELAY_SANDBOX && sandboxSetting('BELAY_SANDBOX', env.BELAY_SANDBOX)),
    image: env.BELAY_IMAGE || undefined,
  };
}

/** A URL belongs to its provider: carried over to another, it would send that one's key to the wrong server. */
export function withModel(current: Settings, chosen: { model?: string; baseUrl?: string }): Settings {
  const { baseUrl: currentUrl, contextWindow, ...rest } = current;
  const model = chosen.model ?? current.model;
  const sameProvider = model.split('/')[0] === current.model.split('/')[0];
  const baseUrl = chosen.baseUrl ?? (sameProvider ? currentUrl : undefined);
  return {
    ...rest,
    model,
    ...(baseUrl && { baseUrl }),
    ...(contextWindow && model === current.model && { contextWindow }),
  };
}

export function sandboxSetting(source: string, sandbox: string): Pick<Settings, 'sandbox'> {
  const known = SANDBOXES.find((name) => name === sandbox);
  if (known) return { sandbox: known };
  throw new Problem('usage', `${source} cannot be "${sandbox}".`, `Give ${SANDBOXES.join(' or ')}.`);
}
