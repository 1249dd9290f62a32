import * as z from 'zod';
import { ACTIONS, type Action } from './actions';
import { checkRunSchema, VERDICTS } from './checks';
import { historyTargetSchema } from './commands';
import { hashSchema } from './content';
import { costTotalSchema, gaugesSchema } from './cost';
import { envelopeSchema, eventBodySchema, problemSchema } from './events';
import { agentQuestionSchema, choiceSchema, consentQuestionSchema } from './questions';
import { stepDiffSchema } from './review';
import { MODES } from './settings';
import { todoItemSchema } from './todo';

const label = z.string();
/** The project in which a chip was found. Its paths are named from the subfolder `folder`, if there is one. */
const project = { root: z.string(), folder: z.string().optional() };
/** `file` is an absolute path. */
const place = { label, ...project, file: z.string() };

/** An attachment of the draft message. Only a selection holds its content; other kinds are read at send time. */
export const chipSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.enum(['file', 'folder']), ...place }),
  z.object({ kind: z.literal('symbol'), ...place, name: z.string(), line: z.number() }),
  z.object({ kind: z.enum(['problems', 'diff']), label, ...project }),
  z.object({ kind: z.literal('selection'), label, text: z.string(), root: z.string().optional() }),
  /** Pasted or dropped bytes, which the extension host stores under `hash`. */
  z.object({ kind: z.enum(['image', 'dropped']), label, hash: hashSchema }),
]);

/** What the user has typed in one session and not sent. */
export const draftSchema = z.object({
  text: z.string(),
  chips: z.array(chipSchema),
  /** For the agent's question with the id `request`. */
  answer: z.object({ request: z.number(), text: z.string(), isSent: z.boolean().optional() }).optional(),
});

const toQueue = { sessionId: z.string(), text: z.string(), chips: z.array(chipSchema), mode: z.enum(MODES) };

/** A message for after the turn. One that `isHeld` waits until the user sends it. */
export const queuedSchema = z.object({ ...toQueue, id: z.string(), isHeld: z.boolean() });

const triggerSchema = z.enum(['@', '/']);

const suggestionSchema = z.object({
  icon: z.string(),
  name: z.string(),
  detail: z.string(),
  /** Replaces what was typed after the trigger. */
  insert: z.string(),
  chip: chipSchema.optional(),
  /** A command that takes no input is sent as soon as it is picked. */
  isComplete: z.boolean().optional(),
});

const composerRequests = [
  z.object({ type: z.literal('send'), text: z.string().optional(), chips: z.array(chipSchema).optional() }),
  z.object({ type: z.literal('enqueue'), ...toQueue }),
  z.object({ type: z.literal('dequeue'), id: z.string(), then: z.enum(['send', 'edit', 'remove']) }),
  z.object({ type: z.literal('save_draft'), sessionId: z.string().nullable(), draft: draftSchema }),
  z.object({ type: z.literal('save_history'), texts: z.array(z.string()) }),
  z.object({ type: z.literal('suggest'), trigger: triggerSchema, query: z.string() }),
  z.object({ type: z.literal('attach_bytes'), name: z.string(), base64: z.string() }),
  z.object({ type: z.literal('attach_uris'), uris: z.array(z.string()) }),
  z.object({ type: z.literal('pasted_image'), blob: hashSchema }),
] as const;

const composerMessages = [
  /** Adds to the draft: a message that could not be sent, or new chips. */
  z.object({ type: z.literal('unsent'), text: z.string(), chips: z.array(chipSchema).optional() }),
  z.object({
    type: z.literal('suggestions'),
    trigger: triggerSchema,
    query: z.string(),
    items: z.array(suggestionSchema),
    /** More suggestions may follow, in a list that starts with these. */
    isPartial: z.boolean().optional(),
  }),
  /** The user's earlier messages, newest first. */
  z.object({ type: z.literal('history'), texts: z.array(z.string()) }),
  z.object({ type: z.literal('composer_problem'), text: z.string() }),
] as const;

export type Chip = z.infer<typeof chipSchema>;
export type SessionDraft = z.infer<typeof draftSchema>;
export type QueuedMessage = z.infer<typeof queuedSchema>;
export type Trigger = z.infer<typeof triggerSchema>;
export type Suggestion = z.infer<typeof suggestionSchema>;
export type ComposerRequest = z.infer<(typeof composerRequests)[number]>;

/** What the empty panel shows until a first change has been accepted, and whenever there is no usable model. */
export const setupSchema = z.object({
  hasModel: z.boolean(),
  /** The providers at which models were found that need no API key. If a provider has one model, `only` is its name. */
  sources: z.array(
    z.object({ provider: z.string(), label: z.string(), count: z.number(), only: z.string().optional() }),
  ),
  /**
   * Absent once the first run is over. `found` means that a container engine answers, and `ready` that a sandbox has
   * started on it.
   */
  sandbox: z
    .object({
      state: z.enum(['checking', 'found', 'preparing', 'ready', 'no_engine', 'failed']),
      text: z.string(),
      nextStep: z.string().optional(),
      done: z.number().optional(),
      total: z.number().optional(),
    })
    .optional(),
});

export type Setup = z.infer<typeof setupSchema>;
export type SandboxStep = NonNullable<Setup['sandbox']>;

/** `revision` names the changes on the screen, so that a click never decides on one that the user has not seen. */
const decision = { sessionId: z.string(), revision: z.number() };

/** From the panel to the extension host, which sends nothing until it has had `ready`. */
export const panelRequestSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('ready') }),
  ...composerRequests,
  z.object({ type: z.literal('typing') }),
  z.object({ type: z.literal('stop') }),
  z.object({ type: z.literal('open_session'), id: z.string() }),
  /** From the side bar, while the conversation is in an editor tab. */
  z.object({ type: z.literal('move_here') }),
  z.object({ type: z.literal('extend_limit') }),
  z.object({ type: z.literal('use_found'), provider: z.string() }),
  z.object({ type: z.literal('undo_memory'), changeId: z.string() }),
  z.object({ type: z.literal('earlier') }),
  /** Asks to drop the oldest events, because the page has grown long and the user is at its end. */
  z.object({ type: z.literal('trim') }),
  z.object({ type: z.literal('step_diff'), checkpoint: z.number() }),
  /** `path` is as the model wrote it, unless `isExact` says that it is a file's path from the project's root. */
  z.object({
    type: z.literal('open_file'),
    path: z.string(),
    line: z.int().positive().optional(),
    isExact: z.boolean().optional(),
  }),
  z.object({ type: z.literal('image'), blob: z.string() }),
  z.object({ type: z.literal('accept'), ...decision }),
  z.object({ type: z.literal('reject'), ...decision }),
  /** `series` is the id of the commits on the screen, if there are any. */
  z.object({ type: z.literal('commit'), sessionId: z.string(), series: z.string().optional(), toBranch: z.boolean() }),
  z.object({ type: z.literal('push'), sessionId: z.string(), deliveryId: z.number() }),
  z.object({ type: z.literal('remember'), correction: z.number() }),
  z.object({ type: z.literal('undo'), sessionId: z.string(), acceptId: z.number() }),
  z.object({ type: z.literal('answer'), sessionId: z.string(), request: z.number(), choice: choiceSchema }),
  z.object({
    type: z.literal('answer_question'),
    sessionId: z.string(),
    request: z.number(),
    answer: z.string().optional(),
  }),
  z.object({ type: z.literal('plan'), verb: z.enum(['edit', 'approve']) }),
  z.object({ type: z.literal('choose_mode'), mode: z.enum(MODES) }),
  z.object({ type: z.literal('inspect'), step: z.number().optional() }),
  z.object({ type: z.literal('go_back'), how: z.enum(['rewind', 'fork']), to: historyTargetSchema }),
  z.object({ type: z.literal('action'), action: z.enum(Object.keys(ACTIONS) as Action[]) }),
]);

const eventSchema = z.intersection(envelopeSchema, eventBodySchema);
const page = { events: z.array(eventSchema), hasEarlier: z.boolean() };
const progressSchema = z.object({ label: z.string(), done: z.number().optional(), total: z.number().optional() });
const deltaSchema = z.union([
  z.object({ kind: z.literal('text'), text: z.string() }),
  z.object({ kind: z.literal('reasoning'), text: z.string() }),
  z.object({ kind: z.literal('tool_call'), name: z.string() }),
]);

const updateSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('event'), event: eventSchema }),
  z.object({ type: z.literal('delta'), delta: deltaSchema }),
  z.object({ type: z.literal('tool_output'), callId: z.string(), text: z.string() }),
  z.object({ type: z.literal('progress'), progress: progressSchema.nullable() }),
  z.object({ type: z.literal('ports'), ports: z.array(z.number()) }),
]);

const statusSchema = z.object({
  model: z.string(),
  activity: z.enum(['idle', 'running', 'interrupted']),
  /** The session's log has not been read yet, so this status says nothing of its turn or its questions. */
  isOpening: z.boolean().optional(),
  /** A message that has left the composer and is not in the log yet. */
  sending: z.string().optional(),
  /** The ids of messages that came during the turn, and wait for its next request. */
  waiting: z.array(z.number()).optional(),
  /** The name of the session's folder, in a workspace that has several. */
  folder: z.string().optional(),
  question: consentQuestionSchema.extend({ id: z.number() }).optional(),
  agentQuestion: agentQuestionSchema.extend({ id: z.number() }).optional(),
  mode: z.enum(MODES).optional(),
  role: z.string().optional(),
  team: z.string().optional(),
  /** How many attempts the next message starts, if several. */
  attempts: z.number().optional(),
  /** The session's place among several attempts: in words, and whether going on with it deletes the others. */
  attempt: z.object({ label: z.string(), isClearWinner: z.boolean() }).optional(),
  cost: costTotalSchema.optional(),
  gauges: gaugesSchema.optional(),
  /** Sent with the status because the last `tasks` event may be older than the events that the panel has loaded. */
  tasks: z.array(todoItemSchema).optional(),
  setup: setupSchema.optional(),
  queue: z.array(queuedSchema).optional(),
  /** When the API key of the model's provider was saved. */
  keySavedAt: z.number().optional(),
  /** A problem that the user must fix before the next turn, such as a missing API key. */
  problem: problemSchema.optional(),
});

const recentSchema = z.object({ id: z.string(), title: z.string(), icon: z.string(), detail: z.string() });

const changesSchema = z.object({
  revision: z.number(),
  files: z.number(),
  /** How many of the files Accept All leaves out. */
  flagged: z.number(),
  linesAdded: z.number(),
  linesRemoved: z.number(),
  conflicts: z.number(),
  /** The first few of the other reasons to open the Changes view before accepting. */
  warnings: z.array(z.string()),
  branchSwitch: z.object({ from: z.string(), to: z.string() }).optional(),
  /** The agent's commits. */
  series: z.object({ id: z.string(), commits: z.number(), isBlocked: z.boolean() }).optional(),
  /** Where the changes can be accepted as commits. */
  commitPlaces: z.object({ head: z.boolean(), branch: z.boolean() }),
  /** The user's merge or rebase in progress. */
  operation: z.string().optional(),
  undoable: z.array(z.number()),
});

const checksSchema = z.object({
  verdict: z.enum(VERDICTS).optional(),
  checks: z.array(z.object({ run: checkRunSchema, isStale: z.boolean() })),
  unflagged: z.enum(VERDICTS).optional(),
  proposesConfig: z.boolean().optional(),
});

/** From the extension host to the panel. */
export const hostMessageSchema = z.discriminatedUnion('type', [
  /** Replaces the transcript with a session's newest events, or empties it if `sessionId` is null. */
  z.object({
    type: z.literal('session'),
    sessionId: z.string().nullable(),
    damage: z.array(z.string()),
    ...page,
    draft: draftSchema.optional(),
    /** The session was created for the message that the empty panel has just sent. */
    isJustCreated: z.boolean().optional(),
  }),
  /** The session that this one was forked from. It has no title if it has been deleted. */
  z.object({ type: z.literal('fork_of'), id: z.string(), title: z.string().optional() }),
  z.object({ type: z.literal('recent'), sessions: z.array(recentSchema) }),
  /** The conversation is in an editor tab, until the next `session`. */
  z.object({ type: z.literal('moved') }),
  z.object({ type: z.literal('earlier'), ...page }),
  /** The page is to forget the events before this id. */
  z.object({ type: z.literal('trimmed'), earliest: z.number() }),
  /** What a checkpoint changed. Null when its files are no longer in the store. */
  z.object({ type: z.literal('step_diff'), checkpoint: z.number(), diff: stepDiffSchema.nullable() }),
  z.object({ type: z.literal('updates'), updates: z.array(updateSchema) }),
  z.object({ type: z.literal('status'), status: statusSchema }),
  z.object({ type: z.literal('changes'), changes: changesSchema, checks: checksSchema.optional() }),
  z.object({ type: z.literal('comments'), count: z.number() }),
  /** Scrolls to a tool call, given as its reply's event id and its place in that reply. */
  z.object({ type: z.literal('reveal'), reply: z.number(), block: z.number() }),
  ...composerMessages,
  z.object({ type: z.literal('focus') }),
  /** `base64` is empty when the session has no such image. */
  z.object({ type: z.literal('image'), blob: z.string(), base64: z.string() }),
]);

/** How much of a running command's output the panel keeps, in characters. */
export const LIVE_OUTPUT_LIMIT = 8000;

export type PanelRequest = z.infer<typeof panelRequestSchema>;
export type HostMessage = z.infer<typeof hostMessageSchema>;
export type PanelUpdate = z.infer<typeof updateSchema>;
export type PanelStatus = z.infer<typeof statusSchema>;
export type PanelChanges = z.infer<typeof changesSchema>;
export type PanelChecks = z.infer<typeof checksSchema>;
export type RecentSession = z.infer<typeof recentSchema>;
