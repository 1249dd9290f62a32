import { LIVE_OUTPUT_LIMIT, type PanelUpdate } from '../messages';

/** Adds an update to those that wait for the panel, joining it to the last one where that means the same. */
export function addToBatch(batch: PanelUpdate[], update: PanelUpdate): void {
  const last = batch.at(-1);
  const both = last && joined(last, update);
  if (both) batch[batch.length - 1] = both;
  else batch.push(update);
}

function joined(first: PanelUpdate, second: PanelUpdate): PanelUpdate | undefined {
  if (first.type === 'progress' && second.type === 'progress') return second;
  if (first.type === 'ports' && second.type === 'ports') return second;
  if (first.type === 'tool_output' && second.type === 'tool_output' && first.callId === second.callId) {
    return { ...first, text: (first.text + second.text).slice(-LIVE_OUTPUT_LIMIT) };
  }
  if (first.type !== 'delta' || second.type !== 'delta') return undefined;
  if (first.delta.kind === 'tool_call' || second.delta.kind !== first.delta.kind) return undefined;
  return { type: 'delta', delta: { kind: first.delta.kind, text: first.delta.text + second.delta.text } };
}
