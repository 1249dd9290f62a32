import { runTitle, verdictOf } from '../../../harness/protocol/checks';
import { textOf, type ReplyBlock } from '../../../harness/protocol/content';
import { extensionText } from '../../../harness/protocol/cost';
import type { EventOf, ProblemReport, SessionEvent } from '../../../harness/protocol/events';
import type { MemoryChange } from '../../../harness/protocol/memory';
import { contextChangeText, setupOutputId } from '../../../harness/protocol/presenter';
import { DECISION_NAMES, judgementText } from '../../../harness/protocol/review';
import { draftedText, isCorrection } from '../../../harness/protocol/rules';
import { leftOpenText } from '../../../harness/protocol/tasks';
import { formatList, pluralize } from '../../../harness/protocol/wording';
import { duration } from '../../wording';
import { VERDICT_ICONS } from '../verdict-icons';
import {
  endedSetup,
  setupItem,
  withAgentEvent,
  withConnection,
  withPlan,
  type AgentItem,
  type PlanItem,
  type Traffic,
} from './cards';
import type { ToolSummary } from './tool-summary';

export interface ToolItem {
  kind: 'tool';
  key: string;
  callId: string;
  name: string;
  arguments: string;
  status: 'waiting' | 'running' | EventOf<'tool_result'>['status'];
  step?: number;
  output?: string;
  /** The blobs of the result's images. */
  images?: string[];
  durationMs?: number;
  /** The id of the event that holds what the call changed, if it changed anything. */
  checkpoint?: number;
  /** For setup, which has a card like a call's though the model did not ask for it. */
  summary?: ToolSummary;
  agent?: AgentItem;
  remark?: string;
}

export interface MemoryItem {
  kind: 'memory';
  key: string;
  change: MemoryChange;
  isUndone?: boolean;
}

export type Item =
  | { kind: 'user'; key: string; text: string; startsTurn: boolean; sent?: { labels: string[]; images: string[] } }
  /** `step` is on the last words of a step that has no call to carry it. */
  | { kind: 'text' | 'reasoning'; key: string; text: string; step?: number }
  | { kind: 'note'; key: string; texts: string[] }
  | { kind: 'summary'; key: string; label: string; text: string }
  | {
      kind: 'remark';
      key: string;
      icon: string;
      text: string;
      quote?: string;
      asked?: string;
      canRemember?: boolean;
      traffic?: Traffic;
    }
  | { kind: 'problem'; key: string; problem: ProblemReport }
  | MemoryItem
  | PlanItem
  | ToolItem;

export interface Transcript {
  items: readonly Item[];
  last?: SessionEvent['type'];
  /** Why the agent has something to go on with, though the user has written nothing new. */
  unfinished?: 'rejected' | 'redo' | 'stopped' | 'limit' | 'failed' | 'unproven';
}

const VERDICTS = {
  once: 'Allowed once',
  project: 'Allowed for this project',
  always: 'Always allowed',
  deny: 'Denied',
};

export const emptyTranscript: Transcript = { items: [] };

/** One step of the fold from events to what the panel shows. Items that do not change keep their identity. */
export function withEvent(transcript: Transcript, event: SessionEvent): Transcript {
  if (event.type === 'checkpoint')
    return { ...transcript, items: withTool(transcript.items, event.callId ?? '', { checkpoint: event.id }) };
  const items = itemsAfter(transcript, event);
  return { items, unfinished: unfinishedAfter(transcript, event), last: event.type };
}

function itemsAfter({ items, last }: Transcript, event: SessionEvent): readonly Item[] {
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
  const newest = items.at(-1);
  if (event.type === 'note' && newest?.kind === 'note')
    return items.with(-1, { ...newest, texts: [...newest.texts, event.text] });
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
    const verdict = event.by === 'withdrawn' ? 'Not answered' : VERDICTS[event.choice];
    return items.map((item) =>
      item.kind === 'remark' && item.key === String(event.request)
        ? { ...item, text: `${verdict}: ${item.asked}` }
        : item,
    );
  }
  if (event.type === 'setup_ended') return withTool(items, setupOutputId(event.started), endedSetup(event));
  // Only a process that died leaves setup without an end.
  const cut = event.type === 'turn_ended' && items.find((item) => item.kind === 'tool' && item.status === 'running');
  if (cut && cut.kind === 'tool') items = withTool(items, cut.callId, { status: 'interrupted' });
  if (event.type === 'memory_changed' && event.undoesId) {
    items = items.map((item) =>
      item.kind === 'memory' && item.change.changeId === event.undoesId ? { ...item, isUndone: true } : item,
    );
  }
  if (event.type === 'rule_drafted') {
    items = items.map((item) =>
      item.kind === 'remark' && item.key === String(event.correction) ? { ...item, canRemember: false } : item,
    );
  }
  const added = newItems(event);
  return added.length > 0 ? [...items, ...added] : items;
}

function withTool(items: readonly Item[], callId: string, change: Partial<ToolItem>): readonly Item[] {
  const index = items.findLastIndex((item) => item.kind === 'tool' && item.callId === callId);
  const tool = items[index];
  return tool?.kind === 'tool' ? items.with(index, { ...tool, ...change }) : items;
}

function newItems(event: SessionEvent): Item[] {
  const key = String(event.id);
  const remark = (icon: string, text: string, quote?: string): Item[] => [
    { kind: 'remark', key, icon, text, quote, ...(isCorrection(event) && { canRemember: true }) },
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
    case 'note':
      return [{ kind: 'note', key, texts: [event.text] }];
    case 'masked':
    case 'dropped':
      return remark('eye-closed', contextChangeText(event));
    case 'pinned':
      return remark('pin', contextChangeText(event));
    case 'compacted':
      return [
        { kind: 'summary', key, label: contextChangeText(event), text: `${event.summary}\n\n${event.kept}`.trim() },
      ];
    case 'summary_edited':
      return [{ kind: 'summary', key, label: contextChangeText(event), text: event.text }];
    case 'notice':
      return remark(event.level, event.text);
    case 'tasks':
      return event.removed ? remark('checklist', 'Taken off the task list', event.removed.join('\n')) : [];
    case 'question_closed':
      return remark('reply', event.answer === undefined ? 'Not answered' : 'You answered', event.answer);
    case 'judged':
      return remark(event.failure === undefined ? 'law' : 'warning', ...judgementText(event));
    case 'checked':
      // A run on the user's own files only tells old failures from new ones, which the verdict then says.
      return event.scope === 'base' ? [] : remark(VERDICT_ICONS[verdictOf(event)], runTitle(event));
    case 'memory_changed':
      return [{ kind: 'memory', key, change: event }];
    case 'limit_extended':
      return remark('debug-continue', extensionText(event));
    case 'renamed':
      return remark('tag', `Renamed to ${event.title}`);
    case 'preview_opened':
      return remark('plug', `Port ${event.port} is previewed at localhost:${event.hostPort}`);
    case 'consent_requested': {
      const asked = event.items.map(({ text }) => text).join('; ');
      return [{ kind: 'remark', key, icon: 'shield', text: 'Waiting for your answer', asked }];
    }
    case 'retry':
      if (event.model) return remark('arrow-swap', `${event.reason} Going on with ${event.model}.`);
      return remark('sync', `${event.reason.replace(/\.$/, '')}. Trying again in ${duration(event.delayMs)}.`);
    case 'accepted':
      return remark('check', `Accepted ${pluralize(event.hunks, 'change')} in ${formatList(event.paths)}`);
    case 'accept_undone':
      return remark('discard', `Undid the accept in ${formatList(event.paths)}`);
    case 'proposal_restored': {
      const files = formatList(event.changed.paths, event.changed.count);
      return event.kind === 'accept' ? [] : remark('discard', `Undid the ${DECISION_NAMES[event.kind]} in ${files}`);
    }
    case 'rewound':
      return remark(event.forkOf ? 'repo-forked' : 'history', `${event.forkOf ? 'Forked' : 'Rewound'} here`);
    case 'proposal_edited':
      return remark('edit', `You edited the proposal for ${event.path}`);
    case 'rule_drafted':
      return remark('shield', ...draftedText(event));
    case 'synced': {
      const paths = [...new Set(event.conflicts.map(({ path }) => path))];
      return remark(
        'git-merge',
        `Changes in your folder displaced ${pluralize(event.conflicts.length, 'change')} in ${formatList(paths)}`,
      );
    }
    case 'conflict_resolved': {
      const verb = { take: 'Took', drop: 'Dropped', redo: 'Asked the agent to redo' }[event.choice];
      return remark('git-merge', `${verb} the displaced change in ${event.path}`);
    }
    case 'rejected': {
      const files = formatList(event.changed.paths, event.changed.count);
      return remark('discard', `Rejected ${pluralize(event.hunks, 'change')} in ${files}`, event.reason);
    }
    case 'turn_ended':
      // The verdict under the conversation says why, and has the button that mends it.
      if (event.problem?.code === 'not_checked') return [];
      if (event.problem) return [{ kind: 'problem', key, problem: event.problem }];
      if (event.outcome === 'done' && event.openTasks)
        return remark('warning', leftOpenText(event.openTasks), event.openTasks.join('\n'));
      return event.outcome === 'stopped' ? remark('stop-circle', 'Stopped') : [];
    default:
      return [];
  }
}

function blockItems(block: ReplyBlock, key: string, step: number): Item[] {
  if (block.type !== 'tool_call') return block.text.trim() ? [{ kind: block.type, key, text: block.text }] : [];
  return [
    { kind: 'tool', key, step, callId: block.id, name: block.name, arguments: block.arguments, status: 'waiting' },
  ];
}

function unfinishedAfter({ unfinished: before, last }: Transcript, event: SessionEvent): Transcript['unfinished'] {
  switch (event.type) {
    case 'rejected':
      return before ?? 'rejected';
    case 'conflict_resolved':
      return event.choice === 'redo' ? (before ?? 'redo') : before;
    case 'proposal_restored':
      return before === (event.kind === 'reject' ? 'rejected' : event.kind) ? undefined : before;
    case 'plan_approved':
      return 'stopped';
    // What is left may be a task or results that no reply has answered.
    case 'rewound':
      return last === 'tool_result' || last === 'user_message' ? 'stopped' : before;
    // A request follows each of these, and carries any rejection to the model.
    case 'turn_started':
    case 'tool_result':
      return undefined;
    case 'turn_ended':
      if (event.problem?.code === 'checks_failed') return 'unproven';
      return event.outcome === 'done' || event.problem?.code === 'not_checked' ? before : event.outcome;
    case 'checked':
      return before === 'unproven' && event.scope === 'proposal' && verdictOf(event) === 'passed' ? undefined : before;
    default:
      return before;
  }
}
