import * as z from 'zod';
import { rankingSchema } from './attempts';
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
import { deliverySchema, pushSchema } from './git';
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
  /** Set when a limit was reached: how much `extend_limit` would raise it by. */
  extension: extensionSchema.optional(),
});

/**
 * A counter. Its maximum is far below the largest safe integer, so that even a number from a damaged log line can
 * safely be incremented.
 */
const count = z
  .int()
  .min(0)
  .max(2 ** 48);

/** A list that may be long: its length, and its first few paths. */
const pathSummary = z.object({ count: z.number(), paths: z.array(z.string()) });

/**
 * Keeps a file's remaining hunks as they were after a decision on its other hunks, where a fresh diff would split the
 * change differently. The key names the two file versions, as `before:after`. Each hunk is
 * `[oldAt, oldCount, newAt, newCount]`.
 */
const layouts = z.record(z.string(), z.array(z.tuple([z.number(), z.number(), z.number(), z.number()]))).optional();

/**
 * The blob with all that the agent has done to the repository, such as its commits. Null if it has done nothing, and
 * absent if the event does not change it. `gitWork` is what counts, and `gitMirror` what the sandbox is known to hold.
 */
const gitWork = hashSchema.nullable().optional();

/** A change to one file in the user's folder, and the change to base that goes with it. */
const fileWrite = z.object({
  path: z.string(),
  live: z.object({ before: versionSchema, after: versionSchema }),
  base: z.object({ before: versionSchema, after: versionSchema }),
  /** The permission bits for a file that the write creates: those that it had before it was renamed or deleted. */
  permissions: z.number().optional(),
});

function event<Type extends string, Shape extends z.ZodRawShape>(
  type: Type,
  shape: Shape,
): z.ZodObject<z.util.Writeable<{ type: z.ZodLiteral<Type> } & Shape>> {
  return z.object({ type: z.literal(type), ...shape });
}

const conversationEvents = [
  /** The first line of every log. `folder`, such as `packages/api/`, is where the agent starts, if not at `root`. */
  event('session', { version: z.number(), sessionId: z.string(), root: z.string(), folder: z.string().optional() }),
  event('settings', { settings: settingsSchema }),
  event('renamed', { title: z.string() }),
  event('turn_started', {}),
  event('user_message', { content: z.array(inputBlockSchema), attachments: z.array(attachmentSchema).optional() }),
  /** Text that Belay adds to the conversation. The model reads it with the next request. */
  event('note', {
    source: z.string(),
    text: z.string(),
    /** Set if the note delivers an instruction: its origin and version. A null `hash` means that it is withdrawn. */
    instruction: z.object({ origin: z.string(), hash: hashSchema.nullable() }).optional(),
    endedJobs: z.array(z.string()).optional(),
  }),
  /** Text for the user alone. */
  event('notice', {
    level: z.enum(['info', 'warning']),
    text: z.string(),
    /**
     * The container image that the notice announces. `basis` stands for the project settings that chose it, and the
     * session keeps the image while those stay the same.
     */
    image: z.object({ name: z.string(), basis: z.string(), buildContext: z.string().optional() }).optional(),
    /** The system packages that the agent was given. The session keeps them. */
    packages: z.array(z.string()).optional(),
    /** The hook whose run the text reports. */
    hook: hookRunSchema.optional(),
  }),
  /** Freezes the system text and the tools until the next epoch. */
  event('epoch', {
    reason: z.string(),
    model: z.string(),
    system: z.string(),
    /** The parts of `system`, in order. A blank line separates them. */
    parts: z.array(z.object({ origin: z.string(), length: z.number() })).optional(),
    tools: z.array(toolSpecSchema),
  }),
  /**
   * A request's body, stored as a difference from request number `from` (by default the previous one): the first
   * `keepStart` characters of that body, then `insert`, then its last `keepEnd` characters.
   */
  event('request', {
    number: count,
    /** Set for a side request, which is no part of the conversation. */
    purpose: purposeSchema.optional(),
    from: count.optional(),
    keepStart: count,
    insert: z.string(),
    keepEnd: count,
  }),
  /** A request failed and will be sent again. If `model` is set, it goes to that fallback model. */
  event('retry', { attempt: z.number(), delayMs: z.number(), reason: z.string(), model: z.string().optional() }),
  event('reply', {
    step: z.number(),
    model: z.string(),
    content: z.array(replyBlockSchema),
    /** The text of the cut-off replies that this one continues. The full text is `continues`, then `content`. */
    continues: z.string().optional(),
    stop: stopReasonSchema,
    usage: usageSchema.optional(),
    durationMs: z.number(),
  }),
  /** `hold` is the id of the budget that was reserved for this request in the day's spending ledger. */
  event('spend', { ...spendSchema.shape, hold: z.string().optional() }),
  event('limit_extended', extensionSchema.shape),
  /** The whole task list. `removed` names the unfinished items of the previous list that this one leaves out. */
  event('tasks', { items: z.array(todoItemSchema), removed: z.array(z.string()).optional() }),
  event('plan_proposed', { text: z.string() }),
  /** `plan` is the id of the `plan_proposed` event. */
  event('plan_edited', { plan: z.number(), text: z.string() }),
  event('plan_approved', { plan: z.number() }),
  event('question_asked', agentQuestionSchema.shape),
  /** `request` is the id of the `question_asked` event. With no `answer`, the question was declined or withdrawn. */
  event('question_closed', { request: z.number(), answer: z.string().optional() }),
  event('judged', judgementSchema.shape),
  /** The model's last reply as one line of JSON, once it fits the output schema. */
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
  /**
   * A member of a team has the floor, or without `role` a single agent again. With `isPrivate`, the model sees none of
   * the other members' steps.
   */
  event('speaker_changed', {
    team: z.string().optional(),
    role: z.string().optional(),
    isPrivate: z.boolean().optional(),
  }),
  event('team_message', { from: z.string(), to: z.string(), text: z.string() }),
  /** The session is one of several attempts at a task. `sessions` has the ids of all, in the order of their numbers. */
  event('attempt_started', { number: z.number(), sessions: z.array(z.string().regex(/^[0-9a-f]+$/)) }),
  event('attempts_ranked', rankingSchema.shape),
  /** The user goes on with this attempt. `removed` has the ids of the sessions that are deleted for that. */
  event('attempt_kept', { removed: z.array(z.string()) }),
  event('tool_started', { callId: z.string(), readOnly: z.boolean() }),
  event('tool_result', {
    callId: z.string(),
    status: z.enum(['ok', 'error', 'interrupted', 'not_run']),
    content: z.array(inputBlockSchema),
    /** The output was cut, and `content` tells the model so. */
    truncated: z.boolean().optional(),
    /** `startedJob` is the background job that the call started. `endedJobs` are the jobs whose end it reports. */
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

/** The estimated size of the whole prompt, before and after the change. */
const shrinkage = { tokensBefore: z.number(), tokensAfter: z.number() };

/** Changes to what the model sees. An item is named by the id of its event. */
const contextEvents = [
  /** Replaces each of these outputs with a placeholder line. With `keepBytes`, its start and end are kept too. */
  event('masked', { items: z.array(z.number()), keepBytes: z.number().optional(), ...shrinkage }),
  /** Replaces the items with the model's `summary` and with `kept`, which is text copied from them word for word. */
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

/**
 * Changes to files. `base`, `proposed` and `mirror` (what the sandbox is known to hold) are tree hashes. Each event has
 * the new hash of every tree that it changes.
 */
const workspaceEvents = [
  event('synced', {
    base: hashSchema,
    proposed: hashSchema,
    ignoreRules: hashSchema,
    branch: z.string().nullable(),
    changed: pathSummary,
    conflicts: z.array(conflictSchema),
    skipped: z.array(skippedSchema),
    /** The ids of the conflicts that fit again, or that have followed their file to a new name. */
    withdrawn: z.array(z.string()).optional(),
    /** The blob with the refs, index and operation in progress of the user's git repositories. */
    repositories: hashSchema.optional(),
    gitWork,
    /** In a replay: the `history` of a `git_updated` event, to use in place of the user's repositories. */
    history: hashSchema.optional(),
  }),
  /** `to` is null once the folder is back on the session's branch. */
  event('branch_switched', { to: z.string().nullable() }),
  event('copy_created', { copyId: z.string(), mirror: hashSchema }),
  /** `purged` says that files left the copy as secret or ignored, so the sandbox's git must lose them too. */
  event('copy_updated', { mirror: hashSchema, purged: z.boolean().optional() }),
  /**
   * The sandbox's repositories were given the user's state. `history` is the blob that names their packs, and `basis`
   * stands for all that decided those. `isFilled` says that the project's own repository is among them.
   */
  event('git_updated', {
    basis: hashSchema,
    repositories: hashSchema,
    history: hashSchema,
    isFilled: z.boolean(),
    gitMirror: gitWork,
    gitWork,
  }),
  /** The sandbox's repository was deleted or damaged. */
  event('git_lost', {}),
  /** The message that the user typed for a proposed commit, or that was drafted for it. */
  event('commit_message', { key: z.string(), message: z.string(), isDraft: z.boolean().optional() }),
  /** `isOnHead` says that the commits moved the user's HEAD, as opposed to another branch. */
  event('committed', { ...deliverySchema.shape, isOnHead: z.boolean(), proposed: hashSchema, gitWork }),
  /** `undoes` is the id of the `committed` event. */
  event('commit_undone', { undoes: z.number(), proposed: hashSchema, conflicts: z.array(conflictSchema), gitWork }),
  /** A pull request's title and description for the commit `to`: as drafted, or as the user gave them to `push`. */
  event('pull_request_text', {
    deliveryId: z.number(),
    to: z.string(),
    title: z.string(),
    body: z.string(),
    isDraft: z.boolean().optional(),
  }),
  event('pushed', pushSchema.shape),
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
    gitMirror: gitWork,
    gitWork,
  }),
  /**
   * Logged before the user's files are written. An `accepted` or `accept_undone` event completes it, even after a
   * crash, and has this event's id as its `intent`.
   */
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
    gitWork,
    forkOf: z.string().optional(),
    /** The attachments of the message that was rewound, so that the message which replaces it can reuse them. */
    attached: z.object({ images: z.array(hashSchema), attachments: z.array(attachmentSchema) }).optional(),
  }),
  /** `inCommit` marks an edit that was made while a commit was tried, as by a git hook. */
  event('proposal_edited', { proposed: hashSchema, path: z.string(), inCommit: z.literal(true).optional() }),
  /** A drafted rule was added to the proposal, as a file. */
  event('rule_drafted', { proposed: hashSchema, ...draftedRuleSchema.shape }),
  /** `from` is the number of the attempt whose changes the user took. */
  event('changes_taken', { proposed: hashSchema, from: z.number(), changed: pathSummary }),
  /** Tuned instructions were added to the proposal. `results` has the figures before and after. */
  event('tuned', {
    proposed: hashSchema,
    changed: pathSummary,
    conflicts: z.array(conflictSchema),
    results: z.string(),
  }),
  event('conflict_resolved', {
    conflictId: z.string(),
    path: z.string(),
    choice: z.enum(['take', 'drop', 'redo']),
    proposed: hashSchema,
    /** New conflicts: the agent's later changes that overlap the change which was taken. */
    conflicts: z.array(conflictSchema).optional(),
    /** Set if this conflict was dropped as part of a larger rejection: the id of that rejection's first event. */
    partOf: z.number().optional(),
  }),
  /**
   * Undoes the decision with the event id `undoes`. Undoing an accept logs this only if the accepted changes were no
   * longer in the proposal.
   */
  event('proposal_restored', {
    undoes: z.number(),
    kind: z.enum(['accept', 'reject', 'take', 'drop', 'redo', 'copy']),
    proposed: hashSchema,
    changed: pathSummary,
    conflicts: z.array(conflictSchema),
    /** The ids of the conflicts that the decision had caused. */
    withdrawn: z.array(z.string()).optional(),
  }),
] as const;

const sandboxEvents = [
  /**
   * The kind `build` reruns the part of setup that reads source files. For `packages`, `command` lists the package
   * names. `hash` covers every input that decides the result.
   */
  event('setup_started', {
    kind: z.enum(['dependencies', 'build', 'packages']),
    command: z.string(),
    hash: hashSchema,
  }),
  /** `started` is the id of the `setup_started` event. Long `output` is cut in the middle. */
  event('setup_ended', {
    started: z.number(),
    outcome: z.enum(['ok', 'cached', 'failed', 'timed_out', 'stopped']),
    exitCode: z.number().optional(),
    durationMs: z.number(),
    output: z.string(),
  }),
  /**
   * Withheld or ignored files that the user included were written to the sandbox, or deleted from it if `stamp` is
   * null. Their content is not stored. With no `files`, it was the added folders that were written.
   */
  event('included', { files: z.array(z.object({ path: z.string(), stamp: z.string().nullable() })) }),
  /** The folders that the user added, as one tree with a subfolder for each `name`. `path` is on the user's machine. */
  event('extra_folders', {
    extraTree: hashSchema,
    folders: z.array(z.object({ name: z.string(), path: z.string(), skipped: z.array(skippedSchema) })),
  }),
  event('consent_requested', consentQuestionSchema.shape),
  /** `request` is the id of the `consent_requested` event. `unattended` means that there was nobody to ask. */
  event('consent_answered', {
    request: z.number(),
    choice: choiceSchema,
    by: z.enum(['user', 'unattended', 'withdrawn']),
  }),
  /**
   * A network connection from the sandbox, logged when it closes. The verdict `private` means that the host name
   * resolved to an address that is not allowed.
   */
  event('connection', {
    host: z.string(),
    port: z.number(),
    verdict: z.enum(['allowed', 'forwarded', 'denied', 'private', 'failed']),
    sent: z.number(),
    received: z.number(),
    /** Set for a long-lived connection that is still open. Another event follows when it closes. */
    open: z.boolean().optional(),
    /** Set when many connections come at once: how many of them this one event stands for. */
    count: z.number().optional(),
  }),
  /** No longer written. In older logs, the agent's sandbox was used for checks from here to the next `copy_updated`. */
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

/** The problem code of a `turn_ended` event that was logged later, because the turn's process died. */
export const INTERRUPTED = 'interrupted';

/** Whether an event is a request for a step of the conversation, as opposed to a side request such as a summary. */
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
  /** The pending changes are different now, so call `review()` again. */
  | { type: 'review_changed' };
