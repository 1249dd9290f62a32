import { existsSync } from 'node:fs';
import { Problem } from '../../../base/problem';
import type { Host } from '../../agent/host';
import { Secrets } from '../../environment/secrets';
import { formatList, pluralize } from '../../protocol/wording';
import { healFromFolder } from '../../session/heal';
import { loadSession, storedSessionIds, summaryOf } from '../../session/stored-session';
import { workspaceFold } from '../../workspace/state/folds';
import type { LostFiles } from '../../workspace/trees/trees';
import { WorkerClient } from '../../workspace/worker/client';
import type { Outcome } from './machine';

/**
 * Reads back all that is still needed: the files of each session with pending changes, and of each folder's newest.
 * What the folders can mend is mended. Gives nothing if all was whole.
 */
export async function checkSessions(host: Host): Promise<Outcome | undefined> {
  const { home, assets } = host;
  const summaries = storedSessionIds(home)
    .map((id) => summaryOf(home, id))
    .sort((a, b) => b.updatedAt - a.updatedAt);
  const sessions = summaries
    .filter(
      ({ root, pendingFiles }, at) => pendingFiles > 0 || summaries.findIndex((other) => other.root === root) === at,
    )
    .filter(({ status }) => status !== 'damaged')
    .map(({ id, root }) => {
      const { log } = loadSession(home, id);
      const { base, proposed } = log.fold(workspaceFold);
      return { id, root, trees: [base, proposed], hasDamagedLog: log.damage.length > 0 };
    });
  const worker = new WorkerClient(assets, home);
  const withLosses = async (some: typeof sessions): Promise<typeof sessions> => {
    const lost =
      some.length > 0
        ? await worker.run(
            'findLostFiles',
            some.flatMap(({ trees }) => trees),
          )
        : [];
    const isLoss = ({ lacksListing, files }: LostFiles): boolean => lacksListing || files.length > 0;
    return some.filter((_, at) => lost.slice(2 * at, 2 * at + 2).some(isLoss));
  };
  try {
    const hurt = await withLosses(sessions);
    for (const root of new Set(hurt.map((session) => session.root)))
      if (existsSync(root)) await healFromFolder({ home, root, worker }, new Secrets(host, root));
    const ids = (await withLosses(hurt)).map(({ id }) => id);
    if (ids.length > 0)
      throw new Problem(
        'store_failed',
        `The store has lost files of ${pluralize(ids.length, 'session')}, and your folders have no copy: ${formatList(ids, ids.length, 10)}.`,
        'Run "belay status ID" for each, which fetches its pending files from its sandbox, or delete it with "belay rm ID".',
      );
    const damaged = [
      ...summaries.filter(({ status }) => status === 'damaged'),
      ...sessions.filter(({ hasDamagedLog }) => hasDamagedLog),
    ];
    if (damaged.length > 0) {
      const detail = `These sessions have a damaged log: ${formatList(
        damaged.map(({ id }) => id),
        damaged.length,
        10,
      )}.`;
      return {
        status: 'warning',
        detail,
        nextStep: '"belay status ID" names the lines, and "belay rm ID" deletes the session.',
      };
    }
    if (hurt.length === 0) return undefined;
    const detail = `Files of ${pluralize(hurt.length, 'session')} were lost or damaged in the store, and are now restored from your folders.`;
    return {
      status: 'warning',
      detail,
      nextStep: 'If this happens again, check the disk, and what else writes to the store.',
    };
  } finally {
    await worker.close();
  }
}
