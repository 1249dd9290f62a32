import * as z from 'zod';
import { checkRunSchema, VERDICTS } from '../harness/protocol/checks';
import { historyTargetSchema } from '../harness/protocol/commands';
import { costTotalSchema, gaugesSchema } from '../harness/protocol/cost';
import { envelopeSchema, eventBodySchema, problemSchema } from '../harness/protocol/events';
import { agentQuestionSchema, choiceSchema, consentQuestionSchema } from '../harness/protocol/questions';
import { conflictSchema, skippedSchema, stepDiffSchema } from '../harness/protocol/review';
import { MODES } from '../harness/protocol/settings';
import { taskSchema } from '../harness/protocol/tasks';
import { composerMessages, composerRequests } from './composer-messages';
import { setupSchema } from './setup-messages';

/** The only things that a button in the panel can make the editor do. The panel never names a command. */
const actionSchema = z.enum([
  'set_key',
  'choose_model',
  'choose_role',
  'open_folder',
  'settings',
  'without_docker',
  'prepare_sandbox',
  'open_session',
  'new_session',
  'review_all',
  'check_all',
  'follow_branch',
  'send_comments',
]);

/** A file, or all files, of the revision on the screen: a click never decides what the user has not been shown. */
const decision = { sessionId: z.string(), revision: z.number(), path: z.string().optional() };

/** From the panel to the extension host, which sends nothing until it has had `ready`. */
export const panelRequestSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('ready') }),
  ...composerRequests,
  z.object({ type: z.literal('typing') }),
  z.object({ type: z.literal('stop') }),
  z.object({ type: z.literal('extend_limit') }),
  z.object({ type: z.literal('use_found'), provider: z.string() }),
  z.object({ type: z.literal('undo_memory'), changeId: z.string() }),
  z.object({ type: z.literal('earlier') }),
  /** The page has grown long, and nobody is reading its start. */
  z.object({ type: z.literal('trim') }),
  z.object({ type: z.literal('step_diff'), checkpoint: z.number() }),
  z.object({ type: z.literal('open_file'), path: z.string(), line: z.int().positive().optional() }),
  z.object({ type: z.literal('image'), blob: z.string() }),
  z.object({ type: z.literal('open_diff'), sessionId: z.string(), path: z.string() }),
  z.object({ type: z.literal('include'), sessionId: z.string(), path: z.string() }),
  z.object({ type: z.literal('accept'), ...decision }),
  z.object({ type: z.literal('reject'), ...decision }),
  z.object({ type: z.literal('open_project_config'), sessionId: z.string() }),
  z.object({ type: z.literal('preview'), sessionId: z.string(), port: z.number() }),
  z.object({ type: z.literal('remember'), correction: z.number() }),
  z.object({ type: z.literal('undo'), sessionId: z.string(), acceptId: z.number() }),
  z.object({ type: z.literal('show_conflict'), sessionId: z.string(), id: z.string() }),
  z.object({
    type: z.literal('resolve_conflict'),
    sessionId: z.string(),
    id: z.string(),
    choice: z.enum(['take', 'drop', 'redo']),
  }),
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
  z.object({ type: z.literal('action'), action: actionSchema }),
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
  cost: costTotalSchema.optional(),
  gauges: gaugesSchema.optional(),
  /** Of the whole branch, since the page of history may not reach back to its event. */
  tasks: z.array(taskSchema).optional(),
  setup: setupSchema.optional(),
  /** What stands between the user and the next turn. */
  problem: problemSchema.optional(),
});

const changedFileSchema = z.object({
  path: z.string(),
  status: z.enum(['added', 'modified', 'deleted', 'renamed']),
  binary: z.boolean(),
  linesAdded: z.number(),
  linesRemoved: z.number(),
  flag: z.string().optional(),
  clash: z.string().optional(),
});

/** The length of a list, and its first rows. */
function listOf<Row extends z.ZodType>(row: Row): z.ZodObject<{ count: z.ZodNumber; rows: z.ZodArray<Row> }> {
  return z.object({ count: z.number(), rows: z.array(row) });
}

const changesSchema = z.object({
  revision: z.number(),
  files: listOf(changedFileSchema),
  linesAdded: z.number(),
  linesRemoved: z.number(),
  conflicts: listOf(conflictSchema.omit({ before: true, after: true })),
  skipped: listOf(skippedSchema),
  undelivered: listOf(skippedSchema),
  branchSwitch: z.object({ from: z.string(), to: z.string() }).optional(),
  undoable: z.array(z.number()),
});

const checksSchema = z.object({
  verdict: z.enum(VERDICTS).optional(),
  checks: z.array(z.object({ run: checkRunSchema, isStale: z.boolean() })),
  unflagged: z.enum(VERDICTS).optional(),
});

/** From the extension host to the panel. */
export const hostMessageSchema = z.discriminatedUnion('type', [
  /** Starts the transcript afresh, with the newest page of a session or with none. */
  z.object({ type: z.literal('session'), sessionId: z.string().nullable(), damage: z.array(z.string()), ...page }),
  z.object({ type: z.literal('earlier'), ...page }),
  /** The page is to forget the events before this id. */
  z.object({ type: z.literal('trimmed'), earliest: z.number() }),
  /** Null when it cannot be worked out. */
  z.object({ type: z.literal('step_diff'), checkpoint: z.number(), diff: stepDiffSchema.nullable() }),
  z.object({ type: z.literal('updates'), updates: z.array(updateSchema) }),
  z.object({ type: z.literal('status'), status: statusSchema }),
  z.object({ type: z.literal('changes'), changes: changesSchema, checks: checksSchema.optional() }),
  z.object({ type: z.literal('comments'), count: z.number() }),
  /** Scrolls to a tool call, given as its reply's event id and its place in that reply. */
  z.object({ type: z.literal('reveal'), reply: z.number(), block: z.number() }),
  ...composerMessages,
  z.object({ type: z.literal('focus') }),
  /** Empty when the session has no such image. */
  z.object({ type: z.literal('image'), blob: z.string(), base64: z.string() }),
]);

/** How much of a running command's output the panel keeps, in characters. */
export const LIVE_OUTPUT_LIMIT = 8000;

export type PanelRequest = z.infer<typeof panelRequestSchema>;
export type PanelAction = z.infer<typeof actionSchema>;
export type HostMessage = z.infer<typeof hostMessageSchema>;
export type PanelUpdate = z.infer<typeof updateSchema>;
export type PanelStatus = z.infer<typeof statusSchema>;
export type PanelChanges = z.infer<typeof changesSchema>;
export type PanelChecks = z.infer<typeof checksSchema>;
export type ChangedFile = z.infer<typeof changedFileSchema>;
