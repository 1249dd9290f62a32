import * as z from 'zod';
import { attachedSchema, hashSchema, type StopReason } from './content';
import type { BodyOf, EventOf } from './events';
import { choiceSchema, MAX_ANSWER_CHARACTERS } from './questions';
import type { Judgement } from './review';
import { checkCommandsSchema, settingsSchema } from './settings';

const MAX_FOCUS_CHARACTERS = 2000;

/** The hunks with these ids, plus all in these files or folders. With neither list, everything. */
const selection = { hunks: z.array(z.string()).optional(), paths: z.array(z.string()).optional() };

/** Without `allowInvalidJson`, a decision on part of a change that breaks a valid JSON file is refused. */
const decision = { ...selection, allowInvalidJson: z.boolean().optional() };

/** Where to go on from: after a step and its results, or just before the `user_message` event with this id. */
export const historyTargetSchema = z.union([
  z.strictObject({ step: z.number().int().min(0) }),
  z.strictObject({ beforeMessage: z.number() }),
]);

export const commandSchema = z.discriminatedUnion('type', [
  /**
   * Runs a turn, and resolves when it ends. Without text, the agent goes on from where it was. During a turn, the
   * text reaches the model at its next step, and the settings are left as they are.
   */
  z.object({
    type: z.literal('send'),
    text: z.string().optional(),
    ...attachedSchema.shape,
    settings: settingsSchema.optional(),
    /** For this turn alone, agrees to all that the project's files ask for. */
    trustProject: z.boolean().optional(),
    /**
     * For this turn alone: the session's own mode returns when it ends. Without text or a mode here, a turn in Ask or
     * Plan that did not finish goes on in that mode.
     */
    task: z.object({ mode: settingsSchema.shape.mode, tools: z.boolean().optional() }).optional(),
  }),
  /** `plan` is the id of the newest `plan_proposed` event. */
  z.object({ type: z.literal('edit_plan'), plan: z.number(), text: z.string() }),
  /** Puts the session in Act. A `send` then carries the plan out. */
  z.object({ type: z.literal('approve_plan'), plan: z.number() }),
  /** `request` is the id of a `question_asked` event. With no `answer`, the user declines. */
  z.object({
    type: z.literal('answer_question'),
    request: z.number(),
    answer: z.string().max(MAX_ANSWER_CHARACTERS).optional(),
  }),
  /** Between turns, has the judge review the pending changes. `stop` cancels it. */
  z.object({ type: z.literal('judge'), settings: settingsSchema.optional() }),
  /** Between turns, drafts a rule from the correction with this event id, or the newest one. `stop` cancels it. */
  z.object({
    type: z.literal('remember'),
    correction: z.number().optional(),
    /** What the rule is to prevent, in the user's words. */
    reason: z.string().max(MAX_FOCUS_CHARACTERS).optional(),
    settings: settingsSchema.optional(),
    trustProject: z.boolean().optional(),
  }),
  /** Adds the room that the last turn's ending offered. A `send` then goes on. */
  z.object({ type: z.literal('extend_limit') }),
  z.object({ type: z.literal('rename'), title: z.string() }),
  /** Ends the running turn and any check, or with `checksOnly` just the checks outside a turn, and then resolves. */
  z.object({ type: z.literal('stop'), checksOnly: z.boolean().optional() }),
  /** A flagged file is accepted only by its own path or its hunks' ids, and never when `bulk` is set. */
  z.object({
    type: z.literal('accept'),
    ...decision,
    bulk: z.boolean().optional(),
    /** The tree of a `checked` event. Unless the accept would make the user's files just that, it is refused. */
    tree: hashSchema.optional(),
  }),
  z.object({ type: z.literal('reject'), ...decision, reason: z.string().optional() }),
  /**
   * Accepts a finished turn's work with nobody looking, if just what that writes passes the checks, which it runs if
   * need be. Flagged files stay pending, as do those in `except`. With `dryRun` it stops short of writing.
   */
  z.object({
    type: z.literal('auto_accept'),
    except: z.array(z.string()).optional(),
    dryRun: z.boolean().optional(),
    /** The user has asked for the work of a turn that did not end as done. */
    unfinished: z.boolean().optional(),
    trustProject: z.boolean().optional(),
  }),
  /** Runs the checks on the user's files plus these hunks. It holds up no other command, and `stop` ends it. */
  z.object({
    type: z.literal('check'),
    ...selection,
    checks: checkCommandsSchema.optional(),
    trustProject: z.boolean().optional(),
  }),
  /**
   * Undoes a decision, whose hunks are then pending again: by default the newest accept, or with `rejection` the newest
   * rejection or dropped conflict. `accept` is the event id of an accept, and `decision` that of any decision.
   */
  z.object({
    type: z.literal('undo'),
    accept: z.number().optional(),
    rejection: z.boolean().optional(),
    decision: z.number().optional(),
  }),
  /** Takes back the write to the project's memory that a `memory_changed` event names. */
  z.object({ type: z.literal('undo_memory'), changeId: z.string() }),
  /** Brings the user's changes into the proposal. `followBranch` agrees to do so after a branch switch. */
  z.object({ type: z.literal('sync'), followBranch: z.boolean().optional() }),
  /** Saves the user's edit of the proposed file whose hash was `from`, merging in what the agent changed since. */
  z.object({ type: z.literal('edit_proposal'), path: z.string(), from: hashSchema, bytes: z.instanceof(Uint8Array) }),
  /** `take` makes the displaced change a pending hunk again; `redo` asks the model to make it anew. */
  z.object({ type: z.literal('resolve_conflict'), id: z.string(), choice: z.enum(['take', 'drop', 'redo']) }),
  /** Stops a running turn, takes the conversation and the proposal back, and syncs. Accepted work stays. */
  z.object({ type: z.literal('rewind'), to: historyTargetSchema }),
  /** Replaces the steps so far with a summary. It runs as a turn of its own, after the one that is running. */
  z.object({
    type: z.literal('compact'),
    focus: z.string().max(MAX_FOCUS_CHARACTERS).optional(),
    settings: settingsSchema.optional(),
  }),
  /** `item` is an event's id. A pinned item is never masked or compacted, and comes back if it was. `false` unpins. */
  z.object({ type: z.literal('pin'), item: z.number(), pinned: z.boolean().optional() }),
  /** Takes an item out of the context. A reply takes its results along; a result leaves a line that says so. */
  z.object({ type: z.literal('drop'), item: z.number() }),
  /** `item` is the id of a `compacted` event, and `text` replaces its `summary`. */
  z.object({ type: z.literal('edit_summary'), item: z.number(), text: z.string() }),
  /** `request` is the id of a `consent_requested` event. */
  z.object({ type: z.literal('answer_consent'), request: z.number(), choice: choiceSchema }),
  /** Makes a port in the sandbox reachable on the user's loopback, whether or not anything listens there yet. */
  z.object({ type: z.literal('preview'), port: z.number().int().min(1).max(65535) }),
]);

export type Command = z.infer<typeof commandSchema>;
export type CommandOf<Type extends Command['type']> = Extract<Command, { type: Type }>;
export type HistoryTarget = z.infer<typeof historyTargetSchema>;
export type Selection = Pick<CommandOf<'accept'>, 'hunks' | 'paths' | 'bulk' | 'tree' | 'allowInvalidJson'>;

export interface Decision {
  hunks: number;
  paths: string[];
  /** Selected but still pending: flagged files in a bulk accept, and files with conflicted hunks. */
  held: { path: string; why: 'flagged' | 'conflicted' | 'unsaved' | 'undone'; reason: string }[];
  warnings: string[];
  /** Set if an accept wrote something. `undo` takes this id. */
  acceptId?: number;
  /** Set if a rejection dropped something. `undo` takes this id as its `decision`. */
  rejectionId?: number;
}

/** How a turn ended, and what came of it. */
export type TurnResult = BodyOf<'turn_ended'> & {
  /** The text of the model's last reply. */
  text: string;
  /** The JSON that fits `outputSchema`, if the turn ended in that. */
  answer?: string;
  /** Why the model's last reply ended. */
  stop?: StopReason;
  /** How many replies the model gave. */
  steps: number;
  /** The id of the plan that the turn proposed, for `approve_plan`. */
  planId?: number;
};

/** A command that cannot be carried out rejects with a Problem. A turn that fails once started resolves. */
export interface CommandResults {
  send: BodyOf<'turn_ended'>;
  edit_plan: undefined;
  approve_plan: undefined;
  answer_question: undefined;
  judge: Judgement;
  remember: EventOf<'rule_drafted'>;
  extend_limit: undefined;
  rename: undefined;
  stop: undefined;
  accept: Decision;
  auto_accept: Decision;
  reject: Decision;
  /** `isStale`: the user's files or the pending changes moved on while the checks ran. */
  check: EventOf<'checked'> & { isStale: boolean };
  undo: Decision;
  undo_memory: undefined;
  sync: { changed: number; conflicts: number; paused: boolean };
  edit_proposal: undefined;
  /** `undo` takes the id as its `decision`. */
  resolve_conflict: { decisionId: number };
  rewind: { step: number; notRestored: string[] };
  compact: BodyOf<'turn_ended'>;
  pin: undefined;
  drop: undefined;
  edit_summary: undefined;
  answer_consent: undefined;
  preview: { url: string };
}
