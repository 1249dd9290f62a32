import * as z from 'zod';
import { checkRunSchema } from './checks';
import {
  attachmentSchema,
  hashSchema,
  inputBlockSchema,
  replyBlockSchema,
  stopReasonSchema,
  toolSpecSchema,
  usageSchema,
} from './content';
import { extensionSchema, purposeSchema, spendSchema } from './cost';
import { hookRunSchema } from './integrations';
import { memoryChangeSchema } from './memory';
import { agentQuestionSchema, choiceSchema, consentQuestionSchema } from './questions';
import { conflictSchema, judgementSchema, movedSchema, skippedSchema, versionSchema } from './review';
import { draftedRuleSchema } from './rules';
import { agentKindSchema, agentOutcomeSchema } from './sessions';
import { settingsSchema } from './settings';
import { todoItemSchema } from './todo';

export const problemSchema = z.object({
  code: z.string(),
  message: z.string(),
  nextStep: z.string(),
  /** At a limit: the room that `extend_limit` would add. */
  extension: extensionSchema.optional(),
});

/** Stays far below the largest safe integer, so that counting can go on from a number in a damaged line. */
const count = z
  .int()
  .min(0)
  .max(2 ** 48);

/** A list that may be long: its length, and its first few paths. */
const pathSummary = z.object({ count: z.number(), paths: z.array(z.string()) });

/** For a pair of file versions, keyed `before:after`: the hunks left after a decision, where a new diff would differ. */
const layouts = z.record(z.string(), z.array(z.tuple([z.number(), z.number(), z.number(), z.number()]))).optional();

/** A change to one file in the user's folder, and the change to base that goes with it. */
const fileWrite = z.object({
  path: z.string(),
  live: z.object({ before: versionSchema, after: versionSchema }),
  base: z.object({ before: versionSchema, after: versionSchema }),
  /** The permission bits to give a file that does not exist yet: those it had before a rename or a deletion. */
  permissions: z.number().optional(),
});

function event<Type extends string, Shape extends z.ZodRawShape>(
  type: Type,
  shape: Shape,
): z.ZodObject<z.util.Writeable<{ type: z.ZodLiteral<Type> } & Shape>> {
  return z.object({ type: z.literal(type), ...shape });
}

const conversationEvents = [
  /** The first line of every log. */
  event('session', { version: z.number(), sessionId: z.string(), root: z.string() }),
  event('settings', { settings: settingsSchema }),
  event('renamed', { title: z.string() }),
  event('turn_started', {}),
  event('user_message', { content: z.array(inputBlockSchema), attachments: z.array(attachmentSchema).optional() }),
  /** Text that Belay adds to the conversation. The model reads it with the next request. */
  event('note', {
    source: z.string(),
    text: z.string(),
    /** The version of an instruction that the text gives, or with a null `hash` withdraws. */
    instruction: z.object({ origin: z.string(), hash: hashSchema.nullable() }).optional(),
    endedJobs: z.array(z.string()).optional(),
  }),
  /** Text for the user alone. */
  event('notice', {
    level: z.enum(['info', 'warning']),
    text: z.string(),
    /** The image that the text announces. It holds for as long as the project's files give the same `basis`. */
    image: z.object({ name: z.string(), basis: z.string(), buildContext: z.string().optional() }).optional(),
    /** The hook whose run the text reports. */
    hook: hookRunSchema.optional(),
  }),
  /** Freezes the system text and the tools until the next epoch. */
  event('epoch', {
    reason: z.string(),
    model: z.string(),
    system: z.string(),
    /** What `system` is made of, in order, with a blank line between each two. */
    parts: z.array(z.object({ origin: z.string(), length: z.number() })).optional(),
    tools: z.array(toolSpecSchema),
  }),
  /** The body is that of request `from`, by default the one before, with all but `keepStart` and `keepEnd` characters replaced. */
  event('request', {
    number: count,
    /** Set for a side request, which is no part of the conversation. */
    purpose: purposeSchema.optional(),
    from: count.optional(),
    keepStart: count,
    insert: z.string(),
    keepEnd: count,
  }),
  /** With `model`, the next attempt goes to that fallback. */
  event('retry', { attempt: z.number(), delayMs: z.number(), reason: z.string(), model: z.string().optional() }),
  event('reply', {
    step: z.number(),
    model: z.string(),
    content: z.array(replyBlockSchema),
    /** The text of the cut replies that this one continues. The whole is that, and then this reply's own. */
    continues: z.string().optional(),
    stop: stopReasonSchema,
    usage: usageSchema.optional(),
    durationMs: z.number(),
  }),
  /** `hold` names its reservation in the day's ledger. */
  event('spend', { ...spendSchema.shape, hold: z.string().optional() }),
  event('limit_extended', extensionSchema.shape),
  /** The whole task list. `removed` names open items of the list before that are no longer on it. */
  event('tasks', { items: z.array(todoItemSchema), removed: z.array(z.string()).optional() }),
  event('plan_proposed', { text: z.string() }),
  /** `plan` is the id of the event above. */
  event('plan_edited', { plan: z.number(), text: z.string() }),
  event('plan_approved', { plan: z.number() }),
  event('question_asked', agentQuestionSchema.shape),
  /** `request` is the id of the event above. With no `answer`, it was declined or withdrawn. */
  event('question_closed', { request: z.number(), answer: z.string().optional() }),
  event('judged', judgementSchema.shape),
  /** The last reply, which fits the output schema, on one line. */
  event('answered', { json: z.string() }),
  event('memory_changed', memoryChangeSchema.shape),
  /** The subagent's own events are in a log of its own. */
  event('agent_started', {
    agentId: z.string().regex(/^a\d+$/),
    callId: z.string(),
    step: z.number(),
    kind: agentKindSchema,
    role: z.string().optional(),
    task: z.string(),
  }),
  event('agent_activity', { agentId: z.string(), lines: z.array(z.string()) }),
  event('agent_ended', { agentId: z.string(), outcome: agentOutcomeSchema, summary: z.string() }),
  event('tool_started', { callId: z.string(), readOnly: z.boolean() }),
  event('tool_result', {
    callId: z.string(),
    status: z.enum(['ok', 'error', 'interrupted', 'not_run']),
    content: z.array(inputBlockSchema),
    /** The content is part of something longer, and says so. */
    truncated: z.boolean().optional(),
    /** The background job that the call began, and those whose end the content reports. */
    startedJob: z.string().optional(),
    endedJobs: z.array(z.string()).optional(),
    durationMs: z.number(),
  }),
  event('turn_ended', {
    outcome: z.enum(['done', 'stopped', 'limit', 'failed']),
    problem: problemSchema.optional(),
    openTasks: z.array(z.string()).optional(),
  }),
] as const;

/** Estimates of the whole prompt. */
const shrinkage = { tokensBefore: z.number(), tokensAfter: z.number() };

/** Changes to what the model sees. An item is named by the id of its event. */
const contextEvents = [
  /** A line stands in for each of these outputs, after `keepBytes` from its two ends. */
  event('masked', { items: z.array(z.number()), keepBytes: z.number().optional(), ...shrinkage }),
  /** The model's `summary`, and `kept`, which is copied word for word, stand in for the items. */
  event('compacted', {
    reason: z.enum(['full', 'overflow', 'asked']),
    focus: z.string().optional(),
    items: z.array(z.number()),
    summary: z.string(),
    kept: z.string(),
    ...shrinkage,
  }),
  event('summary_edited', { item: z.number(), text: z.string() }),
  event('pinned', { item: z.number(), pinned: z.boolean() }),
  event('dropped', { item: z.number() }),
] as const;

/** `base`, `proposed` and `mirror` (what the sandbox is known to hold) are tree hashes; each event names those it moves. */
const workspaceEvents = [
  event('synced', {
    base: hashSchema,
    proposed: hashSchema,
    ignoreRules: hashSchema,
    branch: z.string().nullable(),
    changed: pathSummary,
    conflicts: z.array(conflictSchema),
    skipped: z.array(skippedSchema),
  }),
  /** `to` is null once the folder is back on the session's branch. */
  event('branch_switched', { to: z.string().nullable() }),
  event('copy_created', { copyId: z.string(), mirror: hashSchema }),
  event('copy_updated', { mirror: hashSchema }),
  /** Follows each call that may have changed files, and is also taken when a scan between calls finds a change. */
  event('checkpoint', {
    step: z.number(),
    callId: z.string().optional(),
    proposed: hashSchema,
    mirror: hashSchema,
    changed: pathSummary,
    conflicts: z.array(conflictSchema).optional(),
    undelivered: z.array(skippedSchema).optional(),
    moved: z.array(movedSchema).optional(),
  }),
  /** The intent to change the user's files. One of the next two events completes it, after a crash too. */
  event('write_started', { writes: z.array(fileWrite), hunks: z.number(), undoes: z.number().optional(), layouts }),
  event('accepted', { intent: z.number(), base: hashSchema, hunks: z.number(), paths: z.array(z.string()) }),
  event('accept_undone', {
    intent: z.number(),
    undoes: z.number(),
    base: hashSchema,
    paths: z.array(z.string()),
  }),
  event('rejected', {
    proposed: hashSchema,
    hunks: z.number(),
    changed: pathSummary,
    reason: z.string().optional(),
    layouts,
  }),
  /** The first event of a new branch: its parent is the last one kept. In a fork, `forkOf` is the source session. */
  event('rewound', {
    step: z.number(),
    base: hashSchema,
    proposed: hashSchema,
    conflicts: z.array(conflictSchema),
    forkOf: z.string().optional(),
    /** What went with the message that was taken back, for the one that replaces it. */
    attached: z.object({ images: z.array(hashSchema), attachments: z.array(attachmentSchema) }).optional(),
  }),
  event('proposal_edited', { proposed: hashSchema, path: z.string() }),
  /** A rule's file joins the proposal. */
  event('rule_drafted', { proposed: hashSchema, ...draftedRuleSchema.shape }),
  event('conflict_resolved', {
    conflictId: z.string(),
    path: z.string(),
    choice: z.enum(['take', 'drop', 'redo']),
    proposed: hashSchema,
    /** Later changes of the agent's that the taken one displaced. */
    conflicts: z.array(conflictSchema).optional(),
    /** When one rejection dropped this conflict along with more: the id of that rejection's first event. */
    partOf: z.number().optional(),
  }),
  /** The undo of the decision whose event is `undoes`. An accept's has one only if the proposal had lost its changes. */
  event('proposal_restored', {
    undoes: z.number(),
    kind: z.enum(['accept', 'reject', 'take', 'drop', 'redo']),
    proposed: hashSchema,
    changed: pathSummary,
    conflicts: z.array(conflictSchema),
    /** The ids of the conflicts that the decision had caused. */
    withdrawn: z.array(z.string()).optional(),
  }),
] as const;

const sandboxEvents = [
  /**
   * `build` is the part of setup that reads source files, run again. For `packages`, the command is the list of their
   * names. `hash` stands for all that decides the result.
   */
  event('setup_started', {
    kind: z.enum(['dependencies', 'build', 'packages']),
    command: z.string(),
    hash: hashSchema,
  }),
  /** `started` is the id of the event above. Of long output, the start and the end are kept. */
  event('setup_ended', {
    started: z.number(),
    outcome: z.enum(['ok', 'cached', 'failed', 'timed_out', 'stopped']),
    exitCode: z.number().optional(),
    durationMs: z.number(),
    output: z.string(),
  }),
  /** Included files that were written into the copy, or with a null `stamp` deleted. Their content is not stored. */
  event('included', { files: z.array(z.object({ path: z.string(), stamp: z.string().nullable() })) }),
  event('consent_requested', consentQuestionSchema.shape),
  /** `request` is the id of the question's event. `unattended`: there was nobody to ask. */
  event('consent_answered', {
    request: z.number(),
    choice: choiceSchema,
    by: z.enum(['user', 'unattended', 'withdrawn']),
  }),
  /** A connection from the sandbox, once it is over. `private`: its name led to an address that is not allowed. */
  event('connection', {
    host: z.string(),
    port: z.number(),
    verdict: z.enum(['allowed', 'forwarded', 'denied', 'private', 'failed']),
    sent: z.number(),
    received: z.number(),
    /** It has been open for a while. Another event follows when it closes. */
    open: z.boolean().optional(),
    /** In a flood, this many connections share the event. */
    count: z.number().optional(),
  }),
  /** Only in stored logs: until the next `copy_updated`, the agent's sandbox held files for a check. */
  event('trial_started', {}),
  event('checked', checkRunSchema.shape),
  event('preview_opened', { port: z.number(), hostPort: z.number() }),
] as const;

export const eventBodySchema = z.discriminatedUnion('type', [
  ...conversationEvents,
  ...contextEvents,
  ...workspaceEvents,
  ...sandboxEvents,
]);

/** `id` counts up through the log. `parent` is the event before this one on its branch; `at` is Unix time in ms. */
export const envelopeSchema = z.object({
  id: count,
  parent: z.number().int().nullable(),
  at: z
    .number()
    .min(0)
    .max(2 ** 48),
});

export type EventBody = z.infer<typeof eventBodySchema>;
export type Envelope = z.infer<typeof envelopeSchema>;
export type SessionEvent = Envelope & EventBody;
export type EventOf<Type extends EventBody['type']> = Extract<SessionEvent, { type: Type }>;
export type BodyOf<Type extends EventBody['type']> = Extract<EventBody, { type: Type }>;
export type ProblemReport = z.infer<typeof problemSchema>;
export type PathSummary = z.infer<typeof pathSummary>;
export type FileWrite = z.infer<typeof fileWrite>;
export type Layouts = NonNullable<z.infer<typeof layouts>>;

/** The code of the problem with which a turn is closed after its process died. */
export const INTERRUPTED = 'interrupted';

/** Whether a request is a step of the conversation, and so carries all that was said before it. */
export function isMainRequest(event: EventBody): boolean {
  return event.type === 'request' && event.purpose === undefined;
}

/** A piece of a reply that is still streaming. The `reply` event, or a `retry`, replaces all pieces before it. */
export type Delta =
  { kind: 'text'; text: string } | { kind: 'reasoning'; text: string } | { kind: 'tool_call'; name: string };

export interface Progress {
  label: string;
  done?: number;
  total?: number;
}

/** What a session tells its front ends. Only events are stored; the rest is for the screen. */
export type SessionUpdate =
  | { type: 'event'; event: SessionEvent }
  | { type: 'delta'; delta: Delta }
  | { type: 'tool_output'; callId: string; text: string }
  | { type: 'progress'; progress: Progress | null }
  /** All ports that now listen in the sandbox. */
  | { type: 'ports'; ports: number[] }
  /** `review()` would now give another answer. */
  | { type: 'review_changed' };
