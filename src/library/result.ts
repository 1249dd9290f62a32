import * as z from 'zod';
import { Problem } from '../base/problem';
import type { Harness, Session } from '../harness/harness';
import type { Verdict } from '../harness/protocol/checks';
import type { CommandOf, CommandResults, Decision } from '../harness/protocol/commands';
import { replyText } from '../harness/protocol/content';
import type { CostTotal } from '../harness/protocol/cost';
import type { ProblemReport } from '../harness/protocol/events';
import type { FileChange } from '../harness/protocol/review';
import { checked } from './options';

export interface QueryResult {
  /** Pending changes are kept, whatever it is. Checks that still fail, or could not run, make it `failed`. */
  outcome: 'done' | 'stopped' | 'limit' | 'failed';
  /** Why it failed, or which limit it reached. */
  problem?: ProblemReport;
  /** The turn's last reply. With `outputSchema`, the JSON that fits it. */
  text: string;
  /** The pending changes, byte for byte, as `git apply` takes them. */
  patch: Buffer;
  /** The same changes, with the ids of their hunks. */
  files: FileChange[];
  /** What the checks say of those changes. Absent when there are none. */
  verdict?: Verdict;
  sessionId: string;
  /** Of the whole session. */
  cost: CostTotal;
  /** Writes pending changes to your files: all, or those named. A flagged file is held back unless it is named. */
  accept(selection?: { paths?: string[]; hunks?: string[]; allowInvalidJson?: boolean }): Promise<Decision>;
  /** As `--accept` does: writes all but flagged files if just that passes the checks, and otherwise rejects. */
  autoAccept(): Promise<Decision>;
  /** Drops pending changes: all, or those named. The model reads the reason when the session is resumed. */
  reject(selection?: {
    paths?: string[];
    hunks?: string[];
    reason?: string;
    allowInvalidJson?: boolean;
  }): Promise<Decision>;
  /** Takes back the newest accept, or with `rejection` the newest rejection. Its hunks are pending again. */
  undo(which?: { rejection?: boolean }): Promise<Decision>;
}

const acceptSchema = z.strictObject({
  paths: z.array(z.string()).optional(),
  hunks: z.array(z.string()).optional(),
  allowInvalidJson: z.boolean().optional(),
});
const rejectSchema = acceptSchema.extend({ reason: z.string().optional() });
const undoSchema = z.strictObject({ rejection: z.boolean().optional() });

/** It outlives the open session. `from` is the number of events before the turn. */
export async function resultOf(
  harness: Harness,
  session: Session,
  { outcome, problem }: CommandResults['send'],
  { from, trustProject }: { from: number; trustProject?: boolean },
): Promise<QueryResult> {
  const { id, root } = session;
  const last = session.events.slice(from).findLast((event) => event.type === 'answered' || event.type === 'reply');
  const turn = lastTurnOf(session);
  const { verdict } = await session.checks();

  async function decide(command: CommandOf<'accept' | 'reject' | 'auto_accept'>): Promise<Decision> {
    const reopened = await harness.open(id, root);
    try {
      const { paths, hunks } = command.type === 'auto_accept' ? {} : command;
      // Only a hunk's id is sure to mean what this result showed.
      if (lastTurnOf(reopened) !== turn && (paths || !hunks))
        throw new Problem(
          'stale_hunk',
          `Session ${id} has had another turn since this result. Nothing was done.`,
          "Use that turn's result, or name hunks by their ids.",
        );
      const isAll = !paths && !hunks;
      const { files, conflicts } = await reopened.review();
      if (isAll && files.length + conflicts.length === 0) return { hunks: 0, paths: [], held: [], warnings: [] };
      return await reopened.execute(command);
    } finally {
      await reopened.close();
    }
  }

  return {
    outcome,
    ...(problem && { problem }),
    text: last?.type === 'answered' ? last.json : replyText(last),
    patch: await session.patch(),
    files: (await session.review()).files,
    ...(verdict && { verdict }),
    sessionId: id,
    cost: session.cost.total,
    accept: async (given = {}) => decide({ type: 'accept', ...checked('The selection is', acceptSchema, given) }),
    autoAccept: () => decide({ type: 'auto_accept', trustProject }),
    reject: async (given = {}) => decide({ type: 'reject', ...checked('The selection is', rejectSchema, given) }),
    async undo(given = {}) {
      const which = checked('The undo is', undoSchema, given);
      const reopened = await harness.open(id, root);
      return reopened.execute({ type: 'undo', ...which }).finally(() => reopened.close());
    },
  };
}

function lastTurnOf({ events }: Session): number | undefined {
  return events.findLast(({ type }) => type === 'turn_started')?.id;
}
