import type { PlanEntry, SessionUpdate as AcpUpdate, ToolCallContent, ToolCallUpdate } from '@agentclientprotocol/sdk';
import type { Session } from '../harness/harness';
import { runLines, runTitle, verdictOf } from '../harness/protocol/checks';
import { textOf, type InputBlock } from '../harness/protocol/content';
import type { EventOf, SessionEvent, SessionUpdate } from '../harness/protocol/events';
import { fullText, presentEvent, setupOutputId, titleAndBody } from '../harness/protocol/presenter';
import type { TodoItem } from '../harness/protocol/todo';
import { cardOf, stepDiffs, verbatim } from './cards';
import type { Screen } from './screen';

/** Each update replaces a card's content, so only the end of a running command's output is sent. */
const LIVE_OUTPUT_CHARACTERS = 2000;
const CHUNKS = { text: 'agent_message_chunk', reasoning: 'agent_thought_chunk' } as const;
const PLAN_STATUS = { pending: 'pending', active: 'in_progress', done: 'completed' } as const;

/**
 * Returns a listener that shows a session's updates to the client. With `isReplay` it also sends the user's messages,
 * which a client shows by itself during a live turn.
 */
export function transcript(session: Session, screen: Screen, isReplay: boolean): (update: SessionUpdate) => void {
  const streamed = new Set<keyof typeof CHUNKS>();
  const outputs = new Map<string, string>();
  const checkpoints = new Map<string, number>();

  function showChunk(kind: keyof typeof CHUNKS, text: string): void {
    if (text) screen.show([{ sessionUpdate: CHUNKS[kind], content: { type: 'text', text } }]);
  }

  /** A call's result and its checkpoint come in either order, and the card shows both. */
  function updateCard(toolCallId: string, status?: ToolCallUpdate['status']): void {
    const [output, checkpoint] = [outputs.get(toolCallId), checkpoints.get(toolCallId)];
    screen.show(async () => {
      const content: ToolCallContent[] = output ? [verbatim(output)] : [];
      if (checkpoint !== undefined) content.push(...stepDiffs(await session.stepDiff(checkpoint), screen));
      return [{ sessionUpdate: 'tool_call_update', toolCallId, status, content }];
    });
  }

  function showReply({ content }: EventOf<'reply'>): void {
    for (const block of content) {
      if (block.type === 'tool_call') screen.show([{ sessionUpdate: 'tool_call', ...cardOf(block, screen) }]);
      else if (!streamed.has(block.type)) showChunk(block.type, block.text);
    }
    streamed.clear();
  }

  function showReport(id: number, title: string, text: string, status: 'completed' | 'failed' = 'completed'): void {
    const content = text ? [verbatim(text)] : [];
    screen.show([{ sessionUpdate: 'tool_call', toolCallId: `event:${id}`, title, status, content }]);
  }

  /** Shows an event that has no layout of its own, if the presenter says that ACP reports it. */
  function report(event: SessionEvent): void {
    const presentation = presentEvent(event);
    if (!presentation.reportedBy?.includes('acp')) return;
    if (presentation.tone === 'warning') screen.say(titleAndBody(presentation));
    else showReport(event.id, presentation.title, fullText(presentation));
  }

  async function userChunk(block: InputBlock): Promise<AcpUpdate> {
    const sessionUpdate = 'user_message_chunk';
    if (block.type === 'text') return { sessionUpdate, content: { type: 'text', text: block.text } };
    const bytes = await session.content({ kind: 'file', hash: block.blob, size: 0 });
    return { sessionUpdate, content: { type: 'image', mimeType: block.mediaType, data: bytes.toString('base64') } };
  }

  function showEvent(event: SessionEvent): void {
    switch (event.type) {
      case 'user_message':
        return isReplay ? screen.show(() => Promise.all(event.content.map(userChunk))) : undefined;
      case 'reply':
        return showReply(event);
      case 'retry':
        streamed.clear();
        return isReplay ? undefined : report(event);
      case 'tool_started':
        outputs.set(event.callId, '');
        return isReplay ? undefined : updateCard(event.callId, 'in_progress');
      case 'tool_result':
        outputs.set(event.callId, textOf(event.content));
        return updateCard(event.callId, event.status === 'ok' ? 'completed' : 'failed');
      case 'checkpoint':
        if (event.callId === undefined || event.changed.count === 0) return;
        checkpoints.set(event.callId, event.id);
        return updateCard(event.callId);
      case 'setup_started': {
        outputs.set(setupOutputId(event.id), '');
        const card = { toolCallId: setupOutputId(event.id), title: presentEvent(event).title };
        return screen.show([{ sessionUpdate: 'tool_call', ...card, kind: 'execute', status: 'in_progress' }]);
      }
      case 'setup_ended':
        outputs.set(setupOutputId(event.started), event.output);
        return updateCard(setupOutputId(event.started), presentEvent(event).state ? 'failed' : 'completed');
      case 'tasks':
        return screen.show([{ sessionUpdate: 'plan', entries: event.items.flatMap(planEntry) }]);
      case 'checked': {
        const status = verdictOf(event) === 'passed' ? 'completed' : 'failed';
        return showReport(event.id, runTitle(event), runLines(event).join('\n'), status);
      }
      case 'turn_ended':
        for (const state of [streamed, outputs, checkpoints]) state.clear();
        return;
      default:
        return report(event);
    }
  }

  return (update) => {
    if (update.type === 'event') showEvent(update.event);
    else if (update.type === 'delta' && update.delta.kind !== 'tool_call') {
      streamed.add(update.delta.kind);
      showChunk(update.delta.kind, update.delta.text);
    } else if (update.type === 'tool_output' && outputs.has(update.callId)) {
      const output = (outputs.get(update.callId) ?? '') + update.text;
      outputs.set(update.callId, output.slice(-LIVE_OUTPUT_CHARACTERS).toWellFormed());
      updateCard(update.callId);
    }
  };
}

function planEntry({ text, status }: TodoItem): PlanEntry[] {
  return status === 'dropped' ? [] : [{ content: text, priority: 'medium', status: PLAN_STATUS[status] }];
}
