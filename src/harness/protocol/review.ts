import * as z from 'zod';
import { hashSchema } from './content';
import type { Delivery } from './git';
import { pluralize } from './wording';

const entrySchema = z.object({
  kind: z.enum(['file', 'executable', 'link']),
  hash: hashSchema,
  size: z.number(),
});
/** One version of a path; `null` when the path does not exist in it. */
export const versionSchema = entrySchema.nullable();
export const skippedSchema = z.object({ path: z.string(), reason: z.string() });
/** A file that the agent moved to a path whose changes are not offered for review. */
export const movedSchema = z.object({ from: z.string(), to: z.string() });

/** A change by the agent that was taken out of the proposal, because the user changed the same lines. */
export const conflictSchema = z.object({
  id: z.string(),
  path: z.string(),
  /** `before` is the file without either change. `after` is that file with only the agent's change. */
  before: versionSchema,
  after: versionSchema,
  /** The line of the user's overlapping change when the conflict arose, counted from 1. */
  line: z.number(),
  text: z.string(),
});

export type Version = z.infer<typeof versionSchema>;
export type Skipped = z.infer<typeof skippedSchema>;
export type Moved = z.infer<typeof movedSchema>;
export type Conflict = z.infer<typeof conflictSchema>;

/** A conflict as it stands against the user's present file, to which `line` refers here. */
export interface OpenConflict extends Conflict {
  /** The user's file, and that file with the agent's change in place of theirs. */
  own: Version;
  taken: Version;
  /** How many of the user's lines are at stake. None, if it is the file as a whole. */
  lines: number;
  /** Those lines, and what would replace them. For display: they are cut when long. */
  mine: string;
  theirs: string;
}

/** A change that a user can accept or reject. Its lines can be decided apart, too: see `Session.splitHunk`. */
export interface Hunk {
  id: string;
  /** `file` is all of the content at once: an added, deleted or binary file, or a link. */
  kind: 'lines' | 'file' | 'mode' | 'rename';
  /** Lines count from 1. An empty range starts at the line that follows it. */
  oldStart: number;
  oldLines: number;
  newStart: number;
  newLines: number;
  /** The `-` and `+` lines, or a few words for a change that has none. For display: it is cut when long. */
  text: string;
  /** The newest step and tool call that touched these lines; absent when only the user did. */
  step?: number;
  callId?: string;
  /** The judge's findings on this hunk. */
  findings?: HunkFinding[];
}

/** Whether a hunk has several lines that can be decided apart. */
export function hasParts({ kind, oldLines, newLines }: Hunk): boolean {
  return kind === 'lines' && Math.max(oldLines, newLines) > 1;
}

/** The id of a hunk's part, by its index from 0. */
export function partId(hunkId: string, index: number): string {
  return `${hunkId}.${index + 1}`;
}

/** The id of the hunk that has this part. A hunk's own id stays as it is. */
export function wholeHunkId(id: string): string {
  return id.replace(/\..*/s, '');
}

export interface FileChange {
  path: string;
  oldPath?: string;
  status: 'added' | 'modified' | 'deleted' | 'renamed';
  before: Version;
  after: Version;
  binary: boolean;
  linesAdded: number;
  linesRemoved: number;
  /** Why this change needs a closer look than its diff suggests. No bulk accept covers a flagged file. */
  flag?: string;
  /** Why this name cannot exist, or would be another file, on Windows or macOS. */
  clash?: string;
  /** A lockfile or a generated file, which a review may fold. */
  isGenerated?: true;
  hunks: Hunk[];
}

/** A rejection, or a choice about a conflict. Unlike an accept, it changes only the proposal. */
export interface Revision {
  /** The id of its `rejected`, `conflict_resolved` or `changes_taken` event. */
  id: number;
  at: number;
  kind: 'reject' | 'take' | 'drop' | 'redo' | 'copy';
  /** How many files the decision affects, and the first few paths. */
  changed: { count: number; paths: string[] };
}

/** What to call each decision. */
export const DECISION_NAMES = {
  accept: 'accept',
  reject: 'rejection',
  take: `choice "Use Agent's"`,
  drop: 'choice "Keep Mine"',
  redo: 'choice "Ask Agent to Redo"',
  copy: 'copy from another attempt',
} as const;

/** All that waits for the user's decision. */
export interface Review {
  files: FileChange[];
  conflicts: OpenConflict[];
  /** Files in the user's folder that were left out of the sandbox's copy. */
  skipped: Skipped[];
  /** Files in the sandbox that are never offered for review. */
  undelivered: Skipped[];
  /** A command was cut off before its checkpoint, so the sandbox may hold changes that the next turn will find. */
  unsavedWork?: true;
  /** Set while sync and accept are paused because the folder is on another branch, where the pending changes conflict. */
  branchSwitch?: { from: string; to: string };
  /** Accepts that can be undone, newest first. `id` is that of the `accepted` event. */
  undoable: { id: number; at: number; paths: string[] }[];
  /** The other decisions that can be undone, newest first. */
  revisions: Revision[];
  /** Whether the project is a git repository, so that the changes can be accepted as commits. */
  canCommit?: true;
  /** What is in progress in the user's repository. Its commit is theirs to make. */
  operation?: 'rebase' | 'merge' | 'cherry-pick' | 'revert';
  /** Set if the agent has made commits that are not delivered yet, has gone on from a branch that the session made, or has left something in git that the user should know of. */
  commits?: CommitSeries;
  /** Without `commits`: the message that was drafted or typed for the one commit that Belay would make. */
  commitMessage?: string;
  /** The commits that were made in the user's repository and can be undone, newest first. `id` is that of the event. */
  deliveries?: (Delivery & { id: number; at: number })[];
}

/** The flag of a file that differs from the user's because the agent has gone on from a branch that the session made. */
export const ON_DELIVERED_BRANCH =
  'it holds work that is on the branch that this session made, so it belongs on that branch and not in your files';

/** The start of the `reason` of a file that was skipped because it holds a secret. */
export const WITHHELD = 'withheld as a secret';

export function isWithheld({ reason }: { reason: string }): boolean {
  return reason.startsWith(WITHHELD);
}

export const severitySchema = z.enum(['problem', 'suggestion']);

export const judgementSchema = z.object({
  /** The hash of the proposed tree that was judged. */
  hash: z.string(),
  findings: z.array(
    z.object({
      severity: severitySchema,
      text: z.string(),
      path: z.string(),
      /**
       * Absent for a finding on the change as a whole. `hash` identifies the hunk by its content. `twins` means that
       * another hunk of the file has the same content, so the position must match too.
       */
      hunk: z.object({ hash: z.string(), oldStart: z.number(), newStart: z.number(), twins: z.boolean() }).optional(),
    }),
  ),
  /** How many hunks were too long to show whole, or did not fit at all. */
  cut: z.number(),
  /** Why there is no verdict. */
  failure: z.string().optional(),
});

export type Judgement = z.infer<typeof judgementSchema>;
export type HunkFinding = Pick<Judgement['findings'][number], 'severity' | 'text'>;

export function judgementText({ findings, cut, failure }: Judgement): [title: string, body: string] {
  if (failure !== undefined) return ['The judge gave no verdict', failure];
  const partial = cut > 0 ? ` (it saw ${pluralize(cut, 'hunk')} in part or not at all)` : '';
  const lines = findings.map(
    ({ path, hunk, severity, text }) => `${hunk ? `${path}:${Math.max(1, hunk.newStart)}: ` : ''}${severity}: ${text}`,
  );
  return [
    `The judge has ${findings.length > 0 ? pluralize(findings.length, 'finding') : 'no findings'}${partial}`,
    lines.join('\n'),
  ];
}

/** What one tool call changed. `count` is the number of files, and `files` has the start of the first few diffs. */
export const stepDiffSchema = z.object({
  count: z.number(),
  files: z.array(
    z.object({
      path: z.string(),
      linesAdded: z.number(),
      linesRemoved: z.number(),
      /**
       * A line begins with `+` or `-`, unless it is a remark. A hunk's first line has `startsHunk`: its line number in
       * the new file.
       */
      lines: z.array(z.object({ text: z.string(), startsHunk: z.number().optional() })),
      isCut: z.boolean(),
    }),
  ),
});

export type StepDiff = z.infer<typeof stepDiffSchema>;

/** One of the commits that the `commit` command would make. */
export interface ProposedCommit {
  /** Names the commit in `edit_commit_message`. It outlasts a rebase, which a git id does not. */
  key: string;
  /** Empty for a commit with `isRest` until a message has been drafted or typed. */
  message: string;
  /** The commit is Belay's own, and holds the session's changes that the agent did not commit. */
  isRest?: true;
  /** The ids of a merge's other parents. */
  merges: string[];
  /** What the commit changes. These hunks cannot be decided, so their ids have no use. */
  files: FileChange[];
  /** Set if this is one of the repository's own commits, rebased or cherry-picked. It keeps that commit's author. */
  original?: {
    id: string;
    author: string;
    message: string;
    /** How the commit differs from the original on its new base. Where those two conflict, it is compared with the lines of both. */
    differences: FileChange[];
    /** The files in which the original no longer applied as it was. */
    conflicted: string[];
  };
}

/** The session's work as commits: without what the user rejected, and without their own uncommitted changes. */
export interface CommitSeries {
  /** Changes whenever anything but a message does. */
  id: string;
  /** The branch that the user is on. Null for a detached HEAD. */
  branch: string | null;
  /** The commit that the series starts from. Null in a repository that has none. */
  onto: string | null;
  /** The series does not continue the user's HEAD, as after a rebase, so it can only go to another branch. */
  isRewritten: boolean;
  /** The branch that this session made earlier, if the series starts from its tip and the user is elsewhere. */
  continues?: string;
  /** The branch to offer: the one that the series continues, or else a name that no branch has yet. */
  suggestedBranch: string;
  /** Oldest first. */
  commits: ProposedCommit[];
  /** Files in which the agent committed uncommitted changes of the user's. Those stay out, unless `withMine` is set. */
  mine: string[];
  /** Files in which the session's changes cannot be told apart from the user's. Committing them takes `withMine`. */
  entangled: string[];
  /** Flagged files that must be named in `flagged` before anything is committed. */
  flagged: { path: string; reason: string }[];
  /** All else that is left out or deserves a look, in sentences. */
  warnings: string[];
  /** Why no commit can be made at present. */
  obstacle?: { message: string; nextStep: string };
}
