import type { EventOf } from '../../protocol/events';
import { INSTRUCTION_SEPARATOR } from '../../protocol/instructions';
import { toolSpec } from '../tools/toolbox';
import type { TurnContext } from '../turn';
import { conversationFold } from './conversation';

type Sources = Pick<TurnContext, 'log' | 'tools' | 'features'>;

/** A session keeps the system text and tools that it started with, through restarts and upgrades, until one must change. */
export async function currentEpoch(turn: Sources, model: string): Promise<EventOf<'epoch'>> {
  const { epoch, changed } = turn.log.fold(conversationFold);
  const names = (list: { name: string }[]): string => list.map(({ name }) => name).join();
  if (!changed && epoch?.model === model && names(epoch.tools) === names(turn.tools)) return epoch;
  const reason = !epoch ? 'start' : epoch.model === model ? (changed ?? 'tools changed') : 'model changed';
  return startEpoch(turn, model, reason);
}

/** Reads the instructions afresh. */
export async function startEpoch(
  { log, tools, features }: Sources,
  model: string,
  reason: string,
): Promise<EventOf<'epoch'>> {
  const instructions = (
    await Promise.all(features.map(async (feature) => (await feature.instructions?.()) ?? []))
  ).flat();
  const system = instructions.map(({ text }) => text).join(INSTRUCTION_SEPARATOR);
  const parts = instructions.map(({ origin, text }) => ({ origin, length: text.length }));
  return log.append({ type: 'epoch', reason, model, system, parts, tools: tools.map(toolSpec) });
}
