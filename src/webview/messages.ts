import * as z from 'zod';
import { envelopeSchema, eventBodySchema, problemSchema } from '../harness/protocol/events';

/** The only things that a button in the panel can make the editor do. The panel never names a command. */
const actionSchema = z.enum(['set_key', 'choose_model', 'open_folder', 'settings', 'open_session', 'new_session']);

/** Hunks are named by the ids on the screen, so a click never decides something that the user has not been shown. */
const decision = { sessionId: z.string(), hunks: z.array(z.string()).min(1), all: z.boolean() };

/** From the panel to the extension host, which sends nothing until it has had `ready`. */
export const panelRequestSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('ready') }),
  z.object({ type: z.literal('send'), text: z.string().optional() }),
  z.object({ type: z.literal('stop') }),
  z.object({ type: z.literal('earlier'), before: z.number() }),
  z.object({ type: z.literal('open_diff'), sessionId: z.string(), path: z.string() }),
  z.object({ type: z.literal('accept'), ...decision }),
  z.object({ type: z.literal('reject'), ...decision }),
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
]);

const statusSchema = z.object({
  model: z.string(),
  activity: z.enum(['idle', 'running', 'interrupted']),
  /** A message that has left the composer and is not in the log yet. */
  sending: z.string().optional(),
  /** What stands between the user and the next turn. */
  problem: problemSchema.optional(),
});

const changedFileSchema = z.object({
  path: z.string(),
  status: z.enum(['added', 'modified', 'deleted', 'renamed']),
  binary: z.boolean(),
  linesAdded: z.number(),
  linesRemoved: z.number(),
  warning: z.string().optional(),
  hunks: z.array(z.string()),
});

/** From the extension host to the panel. */
export const hostMessageSchema = z.discriminatedUnion('type', [
  /** Starts the transcript afresh, with the newest page of a session or with none. */
  z.object({ type: z.literal('session'), sessionId: z.string().nullable(), damage: z.array(z.string()), ...page }),
  z.object({ type: z.literal('earlier'), ...page }),
  z.object({ type: z.literal('updates'), updates: z.array(updateSchema) }),
  z.object({ type: z.literal('status'), status: statusSchema }),
  z.object({ type: z.literal('changes'), files: z.array(changedFileSchema) }),
  /** Gives a message that could not be sent back to the composer. */
  z.object({ type: z.literal('unsent'), text: z.string() }),
  z.object({ type: z.literal('focus') }),
]);

/** How much of a running command's output the panel keeps, in characters. */
export const LIVE_OUTPUT_LIMIT = 8000;

export type PanelRequest = z.infer<typeof panelRequestSchema>;
export type PanelAction = z.infer<typeof actionSchema>;
export type HostMessage = z.infer<typeof hostMessageSchema>;
export type PanelUpdate = z.infer<typeof updateSchema>;
export type PanelStatus = z.infer<typeof statusSchema>;
export type ChangedFile = z.infer<typeof changedFileSchema>;
