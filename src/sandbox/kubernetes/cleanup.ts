import type { SessionResources } from '../backend';
import type { Cluster, Place } from './cluster';
import { LISTENER, PART_LABEL, SESSION_LABEL, STORE_LABEL } from './names';
import { deletePod } from './pod';
import type { Records } from './records';

/** Deletes the pods that are recorded for a session, wherever they were made. */
export async function deletePods(
  records: Records,
  sessionId: string,
  open: (place: Place) => Promise<Cluster>,
  signal: AbortSignal,
): Promise<void> {
  for (const pod of records.podsOf(sessionId)) {
    await deletePod(await open(pod.place), pod.name, signal);
    pod.forget();
  }
}

/** Records the store's pods that the cluster has, so that clean-up finds those whose records were lost. */
export async function findPods(records: Records, cluster: Cluster, store: string, signal: AbortSignal): Promise<void> {
  const { core, namespace, place } = cluster;
  const labelSelector = `${STORE_LABEL}=${store}`;
  const { items } = await cluster.call(() => core.listNamespacedPod({ namespace, labelSelector }), signal);
  for (const { metadata: { name = '', labels = {}, deletionTimestamp } = {}, status } of items) {
    // A listener belongs to no session, and is in use for as long as it runs.
    const isOver = ['Succeeded', 'Failed'].includes(status?.phase ?? '');
    const sessionId = labels[PART_LABEL] === LISTENER ? isOver && LISTENER : labels[SESSION_LABEL];
    if (sessionId && !deletionTimestamp) records.addPod(sessionId, name, place);
  }
}

/** A pod holds nothing that outlasts its guest, so each counts as running: clean-up then deletes any that has no owner. */
export function listResources(records: Records): SessionResources[] {
  return [
    ...records.sessionsWithPods().map((sessionId) => ({ sessionId, running: true, bytes: 0 })),
    ...records.savedCopies().map((copy) => ({ ...copy, running: false })),
  ];
}
