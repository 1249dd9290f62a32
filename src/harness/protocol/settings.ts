import * as z from 'zod';
import { Problem } from '../../base/problem';

export const MODES = ['act', 'plan', 'ask'] as const;
/** The kinds of sandbox. Each needs a backend in `harness.ts`. */
export const SANDBOXES = ['docker', 'local', 'kubernetes'] as const;
export const DEFAULT_MODEL = 'anthropic/claude-sonnet-5-6';
export const DEFAULT_MAX_STEPS = 100;

const DEFAULT_OPENAI_MODEL = 'openai/gpt-6.2-sol';
const EFFORTS = ['none', 'low', 'medium', 'high', 'xhigh', 'max'] as const;
const MAX_IDLE_SECONDS = 86_400;
const MAX_CHECKS = 20;
export const MAX_ADDED_FOLDERS = 100;

export const checkCommandsSchema = z.array(z.string().regex(/\S/)).max(MAX_CHECKS);

export interface SettingRow {
  schema: z.ZodType;
  /** One line, for `--help` and the docs. */
  help: string;
  /** Completes "It must be …", where the schema's type does not say enough. */
  expected?: string;
  /** Gives the setting a flag on each command that runs a turn. `belay eval` takes only its `SHARED_SETTINGS`. */
  cli?: {
    /** As in `--max-steps <N>`. Without a value it is a switch that sets `true`. For a list, it may be repeated. */
    flag: string;
    /** Its section of `--help`. */
    group: 'Model' | 'Way of working' | 'Checking' | 'Sandbox' | 'Permissions' | 'Limits';
    /** A second flag, which sets this fixed value. */
    off?: { flag: string; help: string; value: unknown };
  };
  /** Makes it the VS Code setting `belay.<name>`. */
  editor?: {
    /** Markdown. By default, `help`. */
    description?: string;
    /** VS Code's settings page sorts by this. */
    order?: number;
    /** The default in VS Code. Without it, the setting starts empty. */
    default?: unknown;
    /** VS Code shows `default`, but Belay does not use it: until the user sets a value, `config.json` decides. */
    onlyIfSet?: true;
    enumDescriptions?: string[];
  };
}

/**
 * Every setting of a session. The schema, the CLI's flags, the library's options, the editor's settings and the docs
 * all come from this table. After changing it, run `npm run docs`. Settings are logged, so none may hold an API key.
 */
export const SETTINGS = {
  model: {
    schema: z.string().min(1),
    help: `The model, such as ${DEFAULT_MODEL}`,
    cli: { flag: '--model <PROVIDER/NAME>', group: 'Model' },
    editor: {
      order: 1,
      default: DEFAULT_MODEL,
      description:
        'The model, as `provider/id`. [Choose Model](command:belay.chooseModel) lists the providers and sets this for you.',
    },
  },
  baseUrl: {
    schema: z.string().optional(),
    help: "The address of the model's server",
    cli: { flag: '--base-url <URL>', group: 'Model' },
    editor: {
      order: 2,
      description:
        "Where requests for `#belay.model#` go, along with its provider's key. A `compat/…` model needs this. Leave it empty for the provider's own address.",
    },
  },
  effort: {
    schema: z.enum(EFFORTS).optional(),
    help: `How hard the model thinks: ${EFFORTS.join(', ')}`,
    cli: { flag: '--effort <LEVEL>', group: 'Model' },
    editor: {
      order: 2,
      description: 'How hard the model thinks. More is slower and costs more. When empty, the provider decides.',
    },
  },
  contextWindow: {
    schema: z.number().int().positive().optional(),
    help: "The model's context window, in place of the one that Belay finds",
    cli: { flag: '--context-window <TOKENS>', group: 'Model' },
    editor: {
      order: 2,
      description:
        'The context window of `#belay.model#`, in tokens. When empty, Belay looks it up. Choosing another model clears it.',
    },
  },
  idleSeconds: {
    schema: z.number().positive().max(MAX_IDLE_SECONDS).optional(),
    help: "How long the model's server may stay silent",
    expected: `a number above 0, up to ${MAX_IDLE_SECONDS}`,
    cli: { flag: '--idle-timeout <SECONDS>', group: 'Model' },
    editor: {
      order: 2,
      description:
        "How long the model's server may stay silent before Belay tries again. When empty, 300 seconds, or 900 for a local server.",
    },
  },
  mode: {
    schema: z.enum(MODES).optional(),
    help: 'With plan or ask, the agent changes nothing',
    cli: { flag: `--mode <${MODES.join('|')}>`, group: 'Way of working' },
  },
  judge: {
    schema: z.boolean().optional(),
    help: 'Have a model review the changes against the task when the agent finishes',
    cli: {
      flag: '--judge',
      group: 'Checking',
      off: { flag: '--no-judge', help: 'Run no judge, whatever the session or your config says', value: false },
    },
    editor: {
      default: false,
      onlyIfSet: true,
      description:
        'Have a model review the changes against the task when the agent finishes. Its findings appear as comments in the diff.',
    },
  },
  // The CLI's `--output-schema` names a file, so it is not made from this row.
  outputSchema: {
    schema: z.record(z.string(), z.unknown()).optional(),
    help: "The JSON Schema that a turn's last reply must fit",
  },
  sandbox: {
    schema: z.enum(SANDBOXES).optional(),
    help: 'Where commands run; local is a weaker sandbox that needs no Docker',
    cli: { flag: `--sandbox <${SANDBOXES.join('|')}>`, group: 'Sandbox' },
    editor: {
      order: 3,
      default: 'docker',
      description:
        "Where the agent's commands run. They always work on a private copy, and cannot see your home folder.",
      enumDescriptions: [
        'A container for each session.',
        'Bubblewrap on Linux, Seatbelt on macOS. Weaker: commands can read your installed software, and have no limits on memory or CPU. Images, packages and services do not apply.',
        'A pod for each session, in the cluster of your kubeconfig.',
      ],
    },
  },
  image: {
    schema: z.string().min(1).optional(),
    help: "The sandbox's image; otherwise the project's files decide",
    cli: { flag: '--image <IMAGE>', group: 'Sandbox' },
    editor: {
      order: 3,
      description:
        'The container image in which the agent works. When empty, the project decides: its `.belay/config.json`, its `devcontainer.json`, or its language.',
    },
  },
  addDirs: {
    schema: z.array(z.string().min(1)).max(MAX_ADDED_FOLDERS).optional(),
    help: 'Let the agent read this folder too, at /extra/NAME',
    expected: `the paths of up to ${MAX_ADDED_FOLDERS} folders`,
    cli: {
      flag: '--add-dir <DIR>',
      group: 'Sandbox',
      off: { flag: '--no-add-dir', help: 'Take away the folders that were added to the session', value: [] },
    },
  },
  allowHosts: {
    schema: z.array(z.string().min(1)).optional(),
    help: 'Let the sandbox reach this host',
    cli: { flag: '--allow-host <HOST[:PORT]>', group: 'Permissions' },
  },
  allow: {
    schema: z.array(z.string()).optional(),
    help: 'Run such calls without asking, as in "bash(npm test)"',
    cli: { flag: '--allow <RULE>', group: 'Permissions' },
  },
  deny: {
    schema: z.array(z.string()).optional(),
    help: 'Refuse such calls, as in "edit(migrations/)"',
    cli: { flag: '--deny <RULE>', group: 'Permissions' },
  },
  agent: {
    schema: z.string().min(1).optional(),
    help: 'Work in this role; see "belay agents"',
    cli: { flag: '--agent <NAME>', group: 'Way of working' },
  },
  team: {
    schema: z.string().min(1).optional(),
    help: 'Have this team of roles take turns, or none; see "belay agents"',
    cli: { flag: '--team <NAME>', group: 'Way of working' },
  },
  subagents: {
    schema: z.boolean().optional(),
    help: 'Allow all subagents, not only those that read',
    cli: { flag: '--subagents', group: 'Way of working' },
    editor: {
      order: 4,
      description:
        'True allows all subagents, and false none. When not set, your `config.json` decides. Without that: those that only read, or all if a role is defined.',
    },
  },
  encoding: {
    schema: z.string().min(1).optional(),
    help: 'For files that are not UTF-8 and declare no encoding. The editor passes its files.encoding',
  },
  checks: {
    schema: checkCommandsSchema.optional(),
    help: "A command that must pass, in place of the project's checks",
    expected: `up to ${MAX_CHECKS} commands, none of them empty`,
    cli: {
      flag: '--check <CMD>',
      group: 'Checking',
      off: { flag: '--no-checks', help: "Run none of the project's checks or check rules", value: [] },
    },
  },
  maxSteps: {
    schema: z.number().int().positive().optional(),
    help: `Model replies allowed in one turn; ${DEFAULT_MAX_STEPS} unless set`,
    cli: { flag: '--max-steps <N>', group: 'Limits' },
    editor: {
      order: 4,
      default: DEFAULT_MAX_STEPS,
      onlyIfSet: true,
      description: 'How many model replies one turn may take before Belay pauses and asks whether to continue.',
    },
  },
  maxTokens: {
    schema: z.number().int().positive().optional(),
    help: 'Tokens allowed in one turn, in and out',
    cli: { flag: '--max-tokens <N>', group: 'Limits' },
  },
  maxTime: {
    schema: z.number().positive().optional(),
    help: 'Wall time allowed in one turn',
    cli: { flag: '--max-time <SECONDS>', group: 'Limits' },
    editor: {
      order: 4,
      description: 'How many seconds one turn may take. A request or command that is running then is ended.',
    },
  },
  maxCost: {
    schema: z.number().positive().optional(),
    help: 'US dollars allowed in one turn',
    cli: { flag: '--max-cost <USD>', group: 'Limits' },
    editor: {
      order: 4,
      description: 'How many US dollars one turn may cost. Belay pauses before a request that could pass this.',
    },
  },
  maxDailyCost: {
    schema: z.number().positive().optional(),
    help: 'US dollars allowed in a day, for all sessions together',
    editor: {
      order: 4,
      description:
        'How many US dollars all sessions together may cost in a day. Belay pauses before a request that could pass this.',
    },
  },
} satisfies Record<string, SettingRow>;

/** The VS Code settings that concern only the editor, and so are no part of a session. */
export const EDITOR_PREFERENCES: Record<string, Pick<SettingRow, 'schema' | 'editor'>> = {
  autoAccept: {
    schema: z.boolean(),
    editor: {
      order: 5,
      default: false,
      description:
        'Accept the pending changes when the agent finishes a turn and they pass the checks, and offer to undo that. Flagged files, and files with unsaved changes, stay pending.',
    },
  },
  notifications: {
    schema: z.boolean(),
    editor: {
      order: 6,
      default: true,
      description:
        'Show a notification when a session that is out of sight needs you or has finished. The status bar and the badge tell of it either way.',
    },
  },
  addWorkspaceFolders: {
    schema: z.boolean(),
    editor: {
      default: true,
      description:
        "In a trusted multi-root workspace, let the agent read the folders other than the session's own. It gets no ignored or secret files, and cannot change any.",
    },
  },
  warmSandbox: {
    schema: z.boolean(),
    editor: {
      default: true,
      description:
        'Start the sandbox before you send: when the panel shows a new session, or when you type a follow-up. This never pulls or builds an image, runs setup or calls a model.',
    },
  },
};

export type SettingName = keyof typeof SETTINGS;
export const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];

export const settingsSchema = z.object(
  Object.fromEntries(SETTING_NAMES.map((name) => [name, SETTINGS[name].schema])) as {
    [Name in SettingName]: (typeof SETTINGS)[Name]['schema'];
  },
);

export type Settings = z.infer<typeof settingsSchema>;
export type Mode = (typeof MODES)[number];

/** The editor keeps these out of a session's settings, and passes them to the harness before each request. */
export const LIMIT_SETTINGS = ['maxSteps', 'maxTokens', 'maxTime', 'maxCost', 'maxDailyCost'] as const;
export type LimitSettings = Pick<Settings, (typeof LIMIT_SETTINGS)[number]>;

/** The settings of a new session. `chosen` overrides the environment variables, which override the defaults. */
export function newSettings(chosen: Partial<Settings>, env: Record<string, string | undefined>): Settings {
  const onlyOpenAi = env.OPENAI_API_KEY?.trim() && !env.ANTHROPIC_API_KEY?.trim();
  const sandbox = chosen.sandbox === undefined && env.BELAY_SANDBOX;
  return changedSettings(chosen, {
    model: env.BELAY_MODEL || chosen.model || (onlyOpenAi ? DEFAULT_OPENAI_MODEL : DEFAULT_MODEL),
    baseUrl: env.BELAY_BASE_URL || undefined,
    ...(sandbox && { sandbox: parseSetting('sandbox', 'BELAY_SANDBOX', sandbox) }),
    image: env.BELAY_IMAGE || undefined,
  });
}

/** Returns a session's `current` settings, overridden by those given in the first argument. */
export function changedSettings({ model, baseUrl, ...others }: Partial<Settings>, current: Settings): Settings {
  const given = Object.entries<unknown>(others).filter(([, value]) => value !== undefined);
  return { ...withModel(current, { model, baseUrl }), ...Object.fromEntries(given) };
}

/**
 * Applies a change of model. The base URL is dropped if the provider changes, or the new provider's API key would be
 * sent to the old server. The context window is dropped if the model changes.
 */
function withModel(current: Settings, chosen: { model?: string; baseUrl?: string }): Settings {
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

/** Reads a setting from the text of a flag or variable, which `source` names. For a list, it adds to `earlier`. */
export function parseSetting<Name extends SettingName>(
  name: Name,
  source: string,
  text: string,
  earlier: unknown = [],
): NonNullable<Settings[Name]> {
  const schema = valueSchema(name);
  const isNumber = schema instanceof z.ZodNumber;
  let value: unknown = text;
  if (isNumber && /^\d{0,9}\.?\d{1,9}$/.test(text)) value = Number(text);
  if (schema instanceof z.ZodArray) value = [earlier, text].flat();
  if (schema.safeParse(value).success) return value as NonNullable<Settings[Name]>;
  const nextStep = `Give ${expectedValue(name)}${isNumber ? ', with no unit' : ''}.`;
  throw new Problem('usage', `${source} cannot be "${text}".`, nextStep);
}

/** What a valid value of a setting is, in words that complete "It must be …". */
export function expectedValue(name: SettingName): string {
  const { expected }: SettingRow = SETTINGS[name];
  const schema = valueSchema(name);
  if (expected) return expected;
  if (schema instanceof z.ZodEnum)
    return schema.options.length === 2 ? schema.options.join(' or ') : `one of ${schema.options.join(', ')}`;
  if (schema instanceof z.ZodNumber)
    return `a ${schema.format === 'safeint' ? 'whole ' : ''}number${schema.minValue === 0 ? ' above 0' : ''}`;
  return schema instanceof z.ZodBoolean ? 'true or false' : 'text';
}

/** A setting's schema without its `.optional()`. */
export function valueSchema(name: SettingName): z.ZodType {
  const { schema }: SettingRow = SETTINGS[name];
  return schema instanceof z.ZodOptional ? (schema.unwrap() as z.ZodType) : schema;
}
