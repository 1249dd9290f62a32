import { Readable } from 'node:stream';
import * as z from 'zod';
import { createHarness, defaultOptions } from '../harness/harness';
import type { Delta, SessionEvent } from '../harness/protocol/events';
import type { Settings } from '../harness/protocol/settings';
import { changedSettings, checked, givenSettingsSchema, newSettings } from './options';
import { resultOf, type QueryResult } from './result';

export interface QueryOptions extends Partial<Settings> {
  /** What the agent should do. With `resume` it may be left out, and the agent goes on from where it was. */
  task?: string;
  /** The project's folder; by default the current one. */
  cwd?: string;
  /** A session's id, or `last`. It keeps its settings, but for those given here. */
  resume?: string;
  /** Ends the turn with the outcome `stopped`. */
  signal?: AbortSignal;
  /** Agrees, for this turn, to the setup, services, hosts and files that the project asks for. */
  trustProject?: boolean;
  /** Where keys, `BELAY_*` and `DOCKER_HOST` are read from; by default `process.env`. */
  env?: NodeJS.ProcessEnv;
  /** Hears of a fault that belongs to no turn, such as spans that could not be sent. */
  onWarning?: (text: string) => void;
}

/** An event of the log, or a piece of a reply or of a command's output as it streams. */
export type QueryEvent =
  SessionEvent | { type: 'delta'; delta: Delta } | { type: 'tool_output'; callId: string; text: string };

/** Its events can be read once. Leaving the loop early stops the turn and the sandbox. */
export interface Query extends AsyncIterable<QueryEvent> {
  /** Settles once the sandbox has stopped. It rejects with a Problem when the turn could not start. */
  readonly result: Promise<QueryResult>;
}

const optionsSchema = givenSettingsSchema
  .extend({
    task: z.string().regex(/\S/, 'it is empty').optional(),
    cwd: z.string().optional(),
    resume: z.string().optional(),
    signal: z.instanceof(AbortSignal).optional(),
    trustProject: z.boolean().optional(),
    onWarning: z.custom<(text: string) => void>((value) => typeof value === 'function').optional(),
    env: z.custom<NodeJS.ProcessEnv>((value) => typeof value === 'object' && value !== null).optional(),
  })
  .refine(({ task, resume }) => (task ?? resume) !== undefined, 'Give a task, or a session to resume.');

/** Starts one turn of the agent in a sandbox. Nothing reaches your files before the result's `accept`. */
export function query(options: QueryOptions): Query {
  const events = new Readable({ objectMode: true, read: () => undefined });
  const left = new AbortController();
  const result = runTurn(options, left.signal, (event) => events.push(event));
  const end = (): boolean => events.push(null);
  // This also marks a failure as handled, for the caller who meets it in the loop and never looks at `result`.
  const ended = result.then(end, end);
  return {
    result,
    async *[Symbol.asyncIterator]() {
      try {
        yield* events as AsyncIterable<QueryEvent>;
        await result;
      } finally {
        left.abort();
        await ended;
      }
    },
  };
}

async function runTurn(
  options: QueryOptions,
  left: AbortSignal,
  emit: (event: QueryEvent) => void,
): Promise<QueryResult> {
  const given = checked('The options are', optionsSchema, options);
  const { task, cwd = '.', resume, signal, trustProject, env = process.env, onWarning, ...chosen } = given;
  const harness = createHarness({ ...defaultOptions(env), warn: (text) => onWarning?.(text) });
  const session = await (resume === undefined
    ? harness.create(cwd, newSettings(chosen, env))
    : harness.open(resume, cwd));
  try {
    const from = session.events.length;
    // Copies, since the session folds its own events into every later request.
    if (resume === undefined) for (const event of session.events) emit(structuredClone(event));
    session.subscribe((update) => {
      if (update.type === 'event') emit(structuredClone(update.event));
      else if (update.type === 'delta' || update.type === 'tool_output') emit(update);
    });
    const settings = changedSettings(chosen, session.settings);
    const stop = signal ? AbortSignal.any([signal, left]) : left;
    const send = { type: 'send', text: task, settings, trustProject, task: { mode: chosen.mode } } as const;
    const ending = await session.sendUntil(send, stop);
    return await resultOf(harness, session, ending, { from, trustProject });
  } finally {
    await session.close();
  }
}
