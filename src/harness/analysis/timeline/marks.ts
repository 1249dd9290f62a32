import type { InputBlock, ReplyBlock } from '../../protocol/content';
import { extensionText } from '../../protocol/cost';
import type { SessionEvent } from '../../protocol/events';
import { memoryChangeText } from '../../protocol/memory';
import { contextChangeText } from '../../protocol/presenter';
import { DECISION_NAMES, judgementText } from '../../protocol/review';
import { draftedText } from '../../protocol/rules';
import type { Span, SpanKind } from '../../protocol/timeline';
import { formatBytes, formatList, pluralize } from '../../protocol/wording';

export type Mark = [kind: SpanKind, title: string, text?: string, state?: Span['state']];

/** The row of an event that takes no time. Bookkeeping has none. */
export function markOf(event: SessionEvent): Mark | undefined {
  switch (event.type) {
    case 'user_message': {
      const text = blocksText(event.content);
      return ['message', text, text];
    }
    case 'turn_ended': {
      const { outcome, problem } = event;
      const state = ({ done: undefined, stopped: 'stopped', limit: 'stopped', failed: 'failed' } as const)[outcome];
      return ['harness', `Turn ended: ${outcome}`, problem && `${problem.message}\n${problem.nextStep}`, state];
    }
    case 'note':
      return ['context', `Note to the model: ${event.source}`, event.text];
    case 'notice':
      return ['harness', event.text, event.text];
    case 'epoch':
      return ['context', `System text and ${pluralize(event.tools.length, 'tool')} (${event.reason})`, event.system];
    case 'masked':
    case 'pinned':
    case 'dropped':
      return ['context', contextChangeText(event)];
    case 'compacted':
      return ['context', contextChangeText(event), `${event.summary}\n\n${event.kept}`.trim()];
    case 'summary_edited':
      return ['context', contextChangeText(event), event.text];
    case 'memory_changed':
      return ['context', ...memoryChangeText(event)];
    case 'connection': {
      const { host, port, verdict, count, open, sent, received } = event;
      const title = `${count ? `${count} connections to ` : ''}${host}:${port} ${verdict}`;
      const text = open ? 'Still open at this time.' : `${formatBytes(sent)} out, ${formatBytes(received)} in`;
      return ['connection', title, text, verdict === 'allowed' || verdict === 'forwarded' ? undefined : 'failed'];
    }
    case 'preview_opened':
      return ['connection', `Preview of port ${event.port}`];
    case 'judged': {
      const [title, text] = judgementText(event);
      return ['check', title, text];
    }
    case 'plan_proposed':
      return ['review', 'Plan proposed', event.text];
    case 'plan_approved':
      return ['review', 'You approved the plan'];
    case 'checkpoint': {
      const { count, paths } = event.changed;
      return count > 0 ? ['review', `Changed ${formatList(paths, count)}`, paths.join('\n')] : undefined;
    }
    case 'accepted':
      return ['review', `You accepted ${pluralize(event.hunks, 'hunk')}`, event.paths.join('\n')];
    case 'accept_undone':
      return ['review', 'You undid an accept', event.paths.join('\n')];
    case 'proposal_restored':
      if (event.kind === 'accept') return undefined;
      return ['review', `You undid a ${DECISION_NAMES[event.kind]}`, event.changed.paths.join('\n')];
    case 'rejected':
      return ['review', `You rejected ${pluralize(event.hunks, 'hunk')}`, event.reason];
    case 'rule_drafted':
      return ['review', ...draftedText(event)];
    case 'rewound':
      return ['harness', `${event.forkOf ? `Forked from ${event.forkOf} at` : 'Rewound to'} step ${event.step}`];
    case 'limit_extended':
      return ['harness', extensionText(event)];
    default:
      return undefined;
  }
}

export function blocksText(blocks: readonly (InputBlock | ReplyBlock)[]): string {
  return blocks
    .map((block) => {
      if (block.type === 'tool_call') return `${block.name} ${block.arguments}`;
      if (block.type === 'image') return `[${block.mediaType}]`;
      return block.type === 'reasoning' ? `[Reasoning] ${block.text}` : block.text;
    })
    .join('\n\n');
}
