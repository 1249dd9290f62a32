import { actionsIn } from '../../harness/protocol/actions';
import { verdictOf } from '../../harness/protocol/checks';
import { textOf, type ReplyBlock } from '../../harness/protocol/content';
import type { SessionEvent } from '../../harness/protocol/events';
import { pushLink } from '../../harness/protocol/git';
import { presentEvent, setupOutputId, TASKS_REMOVED } from '../../harness/protocol/presenter';
import { isCorrection } from '../../harness/protocol/rules';
import { leftOpenText } from '../../harness/protocol/todo';
import { adviceAbove } from './advice';
import {
  endedSetup,
  setupItem,
  withAgentEvent,
  withConnection,
  withPlan,
  withRetry,
  withTool,
  type Item,
} from './items';

export interface Transcript {
  items: readonly Item[];
  /** The type of the previous event, not counting checkpoints. */
  last?: SessionEvent['type'];
  /** The user's messages since the last reply. */
  unanswered?: readonly { key: string; at: number }[];
  /**
   * Why the agent has work left even without a new message, in which case the panel offers a button to continue.
   * `unproven` means that the checks still failed when the turn ended.
   */
  unfinished?: 'rejected' | 'redo' | 'stopped' | 'limit' | 'failed' | 'unproven';
}

export const emptyTranscript: Transcript = { items: [] };

/** One step of the fold from events to what the panel shows. Items that do not change keep their identity. */
export function withEvent(transcript: Transcript, event: SessionEvent): Transcript {
  if (event.type === 'checkpoint')
    return { ...transcript, items: withTool(transcript.items, event.callId ?? '', { checkpoint: event.id }) };
  const items = itemsAfter(transcript, event);
  let unanswered = event.type === 'reply' ? undefined : transcript.unanswered;
  if (event.type === 'user_message') unanswered = [...(unanswered ?? []), { key: String(event.id), at: event.at }];
  return { items, unanswered, unfinished: unfinishedAfter(transcript, event), last: event.type };
}

function itemsAfter({ items, last, unanswered = [] }: Transcript, event: SessionEvent): readonly Item[] {
  // A reply is logged when it ends. It goes above the messages that were sent while it streamed, which it had not read.
  if (event.type === 'reply') {
    const late = unanswered.filter(({ at }) => at > event.at - event.durationMs && at < event.at);
    const isLate = (item: Item): boolean => late.some(({ key }) => key === item.key);
    if (late.length > 0) return [...items.filter((item) => !isLate(item)), ...newItems(event), ...items.filter(isLate)];
  }
  if (event.type === 'user_message') {
    const labels = (event.attachments ?? []).map(({ label }) => label);
    const images = event.content.flatMap((block) => (block.type === 'image' ? [block.blob] : []));
    const sent = labels.length + images.length > 0 && { sent: { labels, images } };
    return [
      ...items,
      {
        kind: 'user',
        key: String(event.id),
        text: textOf(event.content),
        startsTurn: last === 'turn_started',
        ...sent,
      },
    ];
  }
  if (event.type === 'plan_proposed' || event.type === 'plan_edited' || event.type === 'plan_approved')
    return withPlan(items, event);
  if ('agentId' in event) return withAgentEvent(items, event);
  if (event.type === 'retry' && !event.model) return withRetry(items, event);
  if (event.type === 'connection') return withConnection(items, event);
  if (event.type === 'tool_started') return withTool(items, event.callId, { status: 'running' });
  if (event.type === 'tool_result') {
    const { status, durationMs } = event;
    const images = event.content.flatMap((block) => (block.type === 'image' ? [block.blob] : []));
    return withTool(items, event.callId, {
      status,
      durationMs,
      output: textOf(event.content),
      ...(images.length > 0 && { images }),
    });
  }
  if (event.type === 'consent_answered') {
    const verdict = presentEvent(event).title;
    return items.map((item) =>
      item.kind === 'remark' && item.key === String(event.request)
        ? { ...item, text: `${verdict}: ${item.asked}` }
        : item,
    );
  }
  if (event.type === 'setup_ended') return withTool(items, setupOutputId(event.started), endedSetup(event));
  // If a process died during setup, there is no `setup_ended`, so the turn's end marks the running card as interrupted.
  const cut = event.type === 'turn_ended' && items.find((item) => item.kind === 'tool' && item.status === 'running');
  if (cut && cut.kind === 'tool') items = withTool(items, cut.callId, { status: 'interrupted' });
  if (event.type === 'memory_changed' && event.undoesId) {
    items = items.map((item) =>
      item.kind === 'memory' && item.change.changeId === event.undoesId ? { ...item, isUndone: true } : item,
    );
  }
  if (event.type === 'rule_drafted') {
    items = items.map((item) =>
      item.kind === 'remark' && item.key === String(event.correction)
        ? { ...item, canRemember: false, rule: event.path }
        : item,
    );
  }
  if (event.type === 'rejected') {
    items = items.map((item) =>
      item.kind === 'remark' && item.rule && event.changed.paths.includes(item.rule)
        ? { ...item, canRemember: true }
        : item,
    );
  }
  // A run with no duration is an earlier one that was logged again with a new finding. It replaces that run's entry.
  if (event.type === 'checked' && event.durationMs === undefined) {
    const earlier = items.findLast((item) => item.kind === 'remark' && item.tree === event.tree);
    items = items.filter((item) => item !== earlier);
  }
  const added = newItems(event);
  return added.length > 0 ? [...items, ...added] : items;
}

const DECISIONS = new Set<SessionEvent['type']>([
  'accepted',
  'rejected',
  'conflict_resolved',
  'changes_taken',
  'accept_undone',
  'proposal_restored',
]);

function newItems(event: SessionEvent): Item[] {
  const key = String(event.id);
  const remark = (icon: string, text: string, quote?: string): Item[] => [
    {
      kind: 'remark',
      key,
      icon,
      text,
      quote,
      ...(isCorrection(event) && { canRemember: true }),
      ...(DECISIONS.has(event.type) && { isDecision: true }),
      ...(event.type === 'committed' && { isDelivery: true }),
    },
  ];
  switch (event.type) {
    case 'reply': {
      const items = event.content.flatMap((block, index) => blockItems(block, `${key}.${index}`, event.step));
      const last = items.at(-1);
      const isAnswer = last?.kind === 'text' && items.every(({ kind }) => kind !== 'tool');
      return isAnswer ? items.with(-1, { ...last, step: event.step }) : items;
    }
    case 'setup_started':
      return [setupItem(event)];
    case 'notice': {
      // A hook's report quotes its output, which is not Belay's advice.
      if (event.hook) return remark(event.level, event.text);
      const actions = actionsIn(event.text);
      const text = adviceAbove(actions, event.text);
      return [{ kind: 'remark', key, icon: event.level, text, ...(actions.length > 0 && { actions }) }];
    }
    // The source is named above the conversation.
    case 'rewound':
      return event.forkOf
        ? remark('repo-forked', `Forked here, after step ${event.step}`)
        : remark('history', presentEvent(event).title);
    case 'speaker_changed':
      return event.role === undefined
        ? remark('person', presentEvent(event).title)
        : [{ kind: 'speaker', key, role: event.role }];
    case 'compacted':
    case 'summary_edited': {
      const { title, details = '' } = presentEvent(event);
      return [{ kind: 'summary', key, label: title, text: details }];
    }
    // The list itself is shown below the conversation.
    case 'tasks':
      return event.removed ? remark('checklist', TASKS_REMOVED, event.removed.join('\n')) : [];
    case 'checked': {
      const { icon, title } = presentEvent(event);
      return icon ? [{ kind: 'remark', key, icon, text: title, tree: event.tree }] : [];
    }
    case 'pushed': {
      const { icon = '', title: text, body: quote } = presentEvent({ ...event, compareUrl: undefined });
      return [{ kind: 'remark', key, icon, text, quote, link: pushLink(event) }];
    }
    case 'memory_changed':
      return [{ kind: 'memory', key, change: event }];
    case 'consent_requested': {
      const asked = event.items.map(({ text }) => text).join('; ');
      return [{ kind: 'remark', key, icon: 'shield', text: 'Waiting for your answer', asked }];
    }
    case 'turn_ended':
      // No card is needed: the verdict below the conversation gives the reason, and has the button to fix it.
      if (event.problem?.code === 'not_checked') return [];
      if (event.problem) return [{ kind: 'problem', key, problem: event.problem }];
      if (event.outcome === 'done' && event.openTasks)
        return remark('warning', leftOpenText(event.openTasks), event.openTasks.join('\n'));
      return event.outcome === 'stopped' ? remark('stop-circle', 'Stopped') : [];
    default: {
      const { icon, title, body } = presentEvent(event);
      return icon ? remark(icon, title, body) : [];
    }
  }
}

function blockItems(block: ReplyBlock, key: string, step: number): Item[] {
  if (block.type !== 'tool_call') return block.text.trim() ? [{ kind: block.type, key, text: block.text }] : [];
  return [
    { kind: 'tool', key, step, callId: block.id, name: block.name, arguments: block.arguments, status: 'waiting' },
  ];
}

/** The value of `Transcript.unfinished` after this event. `before` is its value until now. */
function unfinishedAfter({ unfinished: before, last }: Transcript, event: SessionEvent): Transcript['unfinished'] {
  switch (event.type) {
    case 'rejected':
      return before ?? 'rejected';
    case 'conflict_resolved':
      return event.choice === 'redo' ? (before ?? 'redo') : before;
    // Undoing the rejection or the redo request leaves the agent nothing to respond to.
    case 'proposal_restored':
      return before === (event.kind === 'reject' ? 'rejected' : event.kind) ? undefined : before;
    // An approved plan still has to be carried out, so it gets the same Continue button as a stopped turn.
    case 'plan_approved':
      return 'stopped';
    // If the rewound conversation now ends in a user message or a tool result, the model has yet to reply to it.
    case 'rewound':
      return last === 'tool_result' || last === 'user_message' ? 'stopped' : before;
    // A request to the model follows both of these events, and tells it of any rejection or redo so far.
    case 'turn_started':
    case 'tool_result':
      return undefined;
    case 'turn_ended':
      if (event.problem?.code === 'checks_failed') return 'unproven';
      return event.outcome === 'done' || event.problem?.code === 'not_checked' ? before : event.outcome;
    // Once the checks pass on the proposal, their earlier failure is no reason to continue.
    case 'checked':
      return before === 'unproven' && event.scope === 'proposal' && verdictOf(event) === 'passed' ? undefined : before;
    default:
      return before;
  }
}
