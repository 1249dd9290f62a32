import { shorten } from '../../../base/text/cut';
import type { Feature, TurnHooks } from '../../agent/feature';
import { Secrets } from '../../environment/secrets';
import { INSTRUCTION_SEPARATOR } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import { INDEX } from '../../protocol/memory';
import { warnOnce, type Fold } from '../../store/event-log';
import type { Workspace } from '../../workspace/state/workspace';
import { CAUTION, indexLines, linesText, MAX_INDEX_BYTES } from './index-text';
import { ProjectMemory } from './project-memory';
import { memoryTool } from './tool';

const ORIGIN = 'Memory';
const SOURCE = 'memory';
const OUTDATED = 'Outdated:';
const TOLD_LINE = new RegExp(`^(-|${OUTDATED}) \\[([\\da-f]{8})\\] (.*)`);

export const memoryFeature: Feature = {
  open: ({ id, workspace, environment: { secrets }, control }) => ({
    commands: {
      undo_memory: ({ changeId }) =>
        control.withLock(async () => {
          const change = await new ProjectMemory(workspace, secrets).undo(changeId);
          workspace.log.append({ type: 'memory_changed', ...change });
        }),
    },
    turn: () => memoryHooks(id, workspace, secrets),
  }),
};

/** The index in the system text, the `memory` tool, and a note when someone else changes the memory. */
function memoryHooks(sessionId: string, workspace: Workspace, secrets: Secrets): TurnHooks {
  const { log } = workspace;
  const { redactor } = secrets;
  const memory = new ProjectMemory(workspace, secrets, `session ${sessionId}`);
  return {
    tools: [memoryTool(memory, { ...workspace, redactor }, sessionId)],

    async instructions() {
      const { lines } = indexLines((await memory.read()).entries);
      const text = redactor.redact(`Your memory of this project. ${CAUTION}\n${linesText(lines)}`);
      return lines.length === 0 ? [] : [{ origin: ORIGIN, text }];
    },

    async beforeStep() {
      const { entries, warnings } = await memory.read();
      const { lines, leftOut } = indexLines(entries);
      if (leftOut > 0)
        warnings.push(
          `The index in ${memory.folder} is over ${MAX_INDEX_BYTES} bytes, so its last ${leftOut} are not loaded. Move entries to topics.`,
        );
      warnOnce(log, warnings);
      const { told } = log.fold(toldFold);
      if (!told) return;
      const outdated = [...told].filter(([id]) => !lines.some((line) => line.id === id));
      const news = [
        ...outdated.map(([id, text]) => `${OUTDATED} [${id}] ${shorten(text, 200)}`),
        linesText(lines.filter(({ id }) => !told.has(id))),
      ].filter(Boolean);
      const lead = `The user or another session changed your memory of this project. ${CAUTION}`;
      if (news.length > 0) log.append({ type: 'note', source: SOURCE, text: [lead, ...news].join('\n') });
    },
  };
}

/** The lines of the index that the model holds, by id, read from what it was sent. Before the first epoch, none are due. */
const toldFold: Fold<{ told?: Map<string, string> }> = {
  followsBranch: true,
  initial: () => ({}),
  apply(state, event) {
    if (event.type === 'epoch') hear((state.told = new Map<string, string>()), memoryPart(event));
    const { told } = state;
    if (told && event.type === 'note' && event.source === SOURCE) hear(told, event.text);
    if (told && event.type === 'memory_changed' && !event.undoesId) {
      const { oldLineId, newLineId, topic, after = '' } = event;
      // A topic that someone else changed first is still news.
      const wasKnown = oldLineId === undefined || told.delete(oldLineId);
      const text = topic === INDEX ? after.replaceAll('\n', ' ') : `Topic "${topic}"`;
      if (newLineId && wasKnown) told.set(newLineId, text);
    }
  },
};

function hear(told: Map<string, string>, text: string): void {
  for (const line of text.split('\n')) {
    const [, kind, id = '', rest = ''] = TOLD_LINE.exec(line) ?? [];
    if (kind === OUTDATED) told.delete(id);
    else if (kind) told.set(id, rest);
  }
}

function memoryPart({ system, parts = [] }: EventOf<'epoch'>): string {
  let start = 0;
  for (const { origin, length } of parts) {
    if (origin === ORIGIN) return system.slice(start, start + length);
    start += length + INSTRUCTION_SEPARATOR.length;
  }
  return '';
}
