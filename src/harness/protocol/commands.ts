import * as z from 'zod';
import { attachedSchema, hashSchema, type StopReason } from './content';
import type { BodyOf, EventOf } from './events';
import { MAX_MESSAGE_CHARACTERS, type Delivery, type PullRequestPlan, type Push } from './git';
import { choiceSchema, MAX_ANSWER_CHARACTERS } from './questions';
import type { CommitSeries, Judgement } from './review';
import { checkCommandsSchema, settingsSchema, type Mode } from './settings';

const MAX_FOCUS_CHARACTERS = 2000;

/** Selects the hunks with these ids, plus every hunk under these paths. With neither list, it selects all hunks. */
const selection = { hunks: z.array(z.string()).optional(), paths: z.array(z.string()).optional() };

/** Accepting or rejecting only some hunks is refused if that breaks a valid JSON file, unless `allowInvalidJson`. */
const decision = { ...selection, allowInvalidJson: z.boolean().optional() };

const commitChoices = {
  /** Also commits the user's own uncommitted changes to the files that the session has changed or committed. */
  withMine: z.boolean().optional(),
  /** The flagged files that the user has looked at, and wants in the commits. */
  flagged: z.array(z.string()).optional(),
  /** For the model that drafts a message. */
  settings: settingsSchema.optional(),
};

const pushChoices = {
  /** The id of one of `Review.deliveries`, by default the newest. Its branch is pushed as it is now. */
  deliveryId: z.number().optional(),
  /** The branch that the pull request is to merge into, in place of the one that Belay finds. */
  base: z.string().optional(),
  /** Makes no pull request. Only with this are commits on the base branch itself pushed. */
  pushOnly: z.boolean().optional(),
};

/** Where a rewind or fork goes back to: after a step and its results, or before the `user_message` with this id. */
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
    /** Consents, for this turn only, to everything that the project's config asks for. */
    trustProject: z.boolean().optional(),
    /**
     * Overrides the mode, or turns the tools off, for this turn only. If the last turn was in Ask or Plan and did not
     * finish, a `send` with no text and no `mode` here continues in that mode.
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
  /** Has a model (the judge) review the pending changes. It runs only between turns, and `stop` cancels it. */
  z.object({ type: z.literal('judge'), settings: settingsSchema.optional() }),
  /**
   * Drafts a rule from a correction: the user's rejection or edit with the event id `correction`, by default the
   * newest. It runs only between turns, and `stop` cancels it.
   */
  z.object({
    type: z.literal('remember'),
    correction: z.number().optional(),
    /** What the rule is to prevent, in the user's words. */
    reason: z.string().max(MAX_FOCUS_CHARACTERS).optional(),
    settings: settingsSchema.optional(),
    trustProject: z.boolean().optional(),
  }),
  /** Raises the limit that ended the last turn, by the `extension` in that turn's problem. A `send` then continues. */
  z.object({ type: z.literal('extend_limit') }),
  z.object({ type: z.literal('rename'), title: z.string() }),
  /**
   * Stops the running turn and any checks, and resolves once they have ended. `checksOnly` stops only the checks that
   * run outside a turn.
   */
  z.object({ type: z.literal('stop'), checksOnly: z.boolean().optional() }),
  /**
   * Writes the selected hunks to the user's files. A flagged file is accepted only if its own path or its hunks' ids
   * are given, and never when `bulk` is set.
   */
  z.object({
    type: z.literal('accept'),
    ...decision,
    bulk: z.boolean().optional(),
    /** The tree of a `checked` event. The accept is refused unless the user's files would then be exactly this tree. */
    tree: hashSchema.optional(),
  }),
  z.object({ type: z.literal('reject'), ...decision, reason: z.string().optional() }),
  /**
   * Accepts a finished turn's changes without review, if exactly the files that would result pass the checks. It runs
   * the checks if needed. Flagged files and the paths in `except` stay pending. `dryRun` writes nothing.
   */
  z.object({
    type: z.literal('auto_accept'),
    except: z.array(z.string()).optional(),
    dryRun: z.boolean().optional(),
    /** Allows the accept even if the last turn did not end as `done`. Set it only when the user has asked for that. */
    unfinished: z.boolean().optional(),
    trustProject: z.boolean().optional(),
  }),
  /** Syncs, and returns the commits that `commit` would make. It has a model draft the message that is missing, if one is. */
  z.object({ type: z.literal('plan_commits'), ...commitChoices }),
  /** `key` is that of a proposed commit. */
  z.object({
    type: z.literal('edit_commit_message'),
    key: z.string(),
    message: z.string().max(MAX_MESSAGE_CHARACTERS),
  }),
  /**
   * Accepts all changes as commits, made by the user's git on their HEAD. With `branch`, it makes them on that new branch
   * instead, and leaves the user's files, index and HEAD alone. It runs only between turns, and `stop` cancels it.
   */
  z.object({
    type: z.literal('commit'),
    ...commitChoices,
    branch: z.string().optional(),
    /** The id of the series that the user was shown. Nothing is committed if the series is another by now. */
    series: z.string().optional(),
    /** The message of the only commit, or of the one with the changes that the agent did not commit. */
    message: z.string().max(MAX_MESSAGE_CHARACTERS).optional(),
  }),
  /**
   * Returns what `push` would do, without writing to the repository or asking the remote. It has a model draft the title
   * and description, unless the log has them from an earlier plan or push.
   */
  z.object({ type: z.literal('plan_pull_request'), ...pushChoices, settings: settingsSchema.optional() }),
  /**
   * Pushes a delivery's branch with the user's git, never by force, and creates a pull request with their `gh`. Once the
   * push has succeeded it resolves, even if no pull request could be made. It runs only between turns, and `stop` cancels it.
   */
  z.object({
    type: z.literal('push'),
    ...pushChoices,
    /** The plan's `tip`. Nothing is pushed if the branch has moved since. */
    tip: z.string().optional(),
    /** Needed unless `pushOnly` is set. The title and body are sent as they are. */
    title: z.string().optional(),
    body: z.string().optional(),
    /** Lets git and ssh ask for a password on this process's terminal. Set it only if the user is looking at that. */
    canPrompt: z.boolean().optional(),
  }),
  /** Runs the checks on the user's files plus these hunks. It holds up no other command, and `stop` ends it. */
  z.object({
    type: z.literal('check'),
    ...selection,
    checks: checkCommandsSchema.optional(),
    trustProject: z.boolean().optional(),
  }),
  /**
   * Undoes a decision, so that its hunks are pending again. By default that is the newest accept, commits included; with `rejection`, the
   * newest rejection or dropped conflict. `accept` names an accept by its event id, and `decision` names a decision of
   * any kind.
   */
  z.object({
    type: z.literal('undo'),
    accept: z.number().optional(),
    rejection: z.boolean().optional(),
    decision: z.number().optional(),
  }),
  /** Takes back the write to the project's memory that a `memory_changed` event names. */
  z.object({ type: z.literal('undo_memory'), changeId: z.string() }),
  /** Brings the user's changes into the proposal. `followBranch` agrees to do so on a branch where the pending changes conflict. */
  z.object({ type: z.literal('sync'), followBranch: z.boolean().optional() }),
  /** Saves the user's edit of the proposed file whose hash was `from`, merging in what the agent changed since. */
  z.object({ type: z.literal('edit_proposal'), path: z.string(), from: hashSchema, bytes: z.instanceof(Uint8Array) }),
  /**
   * Settles a conflict. `take` makes the agent's change a pending hunk again, `drop` discards it, and `redo` asks the
   * model to make it again.
   */
  z.object({ type: z.literal('resolve_conflict'), id: z.string(), choice: z.enum(['take', 'drop', 'redo']) }),
  /** Brings the selected changes of the attempt with the number `from` into this attempt's proposal. */
  z.object({ type: z.literal('take_changes'), from: z.int(), ...selection }),
  /** Makes this attempt an ordinary session, and deletes the others from which nothing was accepted. */
  z.object({ type: z.literal('keep_attempt') }),
  /** Stops a running turn, returns the conversation and the proposal to `to`, and syncs. Accepted changes stay. */
  z.object({ type: z.literal('rewind'), to: historyTargetSchema }),
  /** Replaces the steps so far with a summary. It runs as a turn of its own, after the one that is running. */
  z.object({
    type: z.literal('compact'),
    focus: z.string().max(MAX_FOCUS_CHARACTERS).optional(),
    settings: settingsSchema.optional(),
  }),
  /**
   * Keeps a context item, named by its event id, from being masked or compacted, and restores it if it already was.
   * `pinned: false` unpins it.
   */
  z.object({ type: z.literal('pin'), item: z.number(), pinned: z.boolean().optional() }),
  /**
   * Removes an item from the context. A reply's tool results go with it. A dropped result leaves a placeholder line.
   */
  z.object({ type: z.literal('drop'), item: z.number() }),
  /** `item` is the id of a `compacted` event, and `text` replaces its `summary`. */
  z.object({ type: z.literal('edit_summary'), item: z.number(), text: z.string() }),
  /** `request` is the id of a `consent_requested` event. */
  z.object({ type: z.literal('answer_consent'), request: z.number(), choice: choiceSchema }),
  /**
   * Allows, for this project and from the next turn on, what the project asked for in this session and was denied.
   * `grants` are those of the items in the `consent_requested` events.
   */
  z.object({ type: z.literal('allow_denied'), grants: z.array(z.string()) }),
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
  /** Files that were selected but are still pending, each with the reason. */
  held: { path: string; why: 'flagged' | 'conflicted' | 'unwritable' | 'unsaved' | 'undone'; reason: string }[];
  warnings: string[];
  /** The one of `warnings` that says what an accept leaves to do in git. A front end may offer a button in its place. */
  gitReminder?: string;
  /** Set if an accept changed dependencies. */
  installs?: InstallOffer[];
  /** Set if an accept wrote something. Pass it to `undo` as its `accept`. */
  acceptId?: number;
  /** Set if a rejection dropped something. Pass it to `undo` as its `decision`. */
  rejectionId?: number;
  /** Set if an undo took commits back: which, such as `2 commits on main`. */
  undoneCommits?: string;
}

/** A command that installs a project's changed dependencies on the user's machine. Only the user runs it. */
export interface InstallOffer {
  command: string;
  /** The absolute path of the folder to run it in. */
  cwd: string;
  /** The offer as a sentence, with the command. */
  text: string;
}

/** How a turn ended, and what came of it. */
export type TurnResult = BodyOf<'turn_ended'> & {
  /** The text of the model's last reply. */
  text: string;
  /** The model's JSON answer, if `outputSchema` is set and the last reply fits it. */
  answer?: string;
  /** Why the model's last reply ended. */
  stop?: StopReason;
  /** The mode that the turn ran in. */
  mode?: Mode;
  /** How many replies the model gave. */
  steps: number;
  /** The id of the plan that the turn proposed, for `approve_plan`. */
  planId?: number;
};

/**
 * What each command resolves to. A command that cannot be carried out rejects with a Problem. A turn that starts and
 * then fails resolves, with the outcome `failed`.
 */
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
  plan_commits: CommitSeries;
  edit_commit_message: undefined;
  /** Pass `id` to `undo` as its `decision`. */
  commit: Delivery & { id: number; warnings: string[]; installs?: InstallOffer[] };
  plan_pull_request: PullRequestPlan;
  push: Push;
  /** `isStale` means that the user's files or the pending changes changed while the checks ran. */
  check: EventOf<'checked'> & { isStale: boolean };
  undo: Decision;
  undo_memory: undefined;
  sync: { changed: number; conflicts: number; paused: boolean };
  edit_proposal: undefined;
  /** Pass `decisionId` to `undo` as its `decision`. */
  resolve_conflict: { decisionId: number };
  /** Pass `decisionId` to `undo` as its `decision`. It is absent if the proposal had those changes already. */
  take_changes: { paths: string[]; decisionId?: number };
  /** The ids of the deleted sessions. */
  keep_attempt: { removed: string[] };
  rewind: { step: number; notRestored: string[] };
  compact: BodyOf<'turn_ended'>;
  pin: undefined;
  drop: undefined;
  edit_summary: undefined;
  answer_consent: undefined;
  allow_denied: undefined;
  preview: { url: string };
}
