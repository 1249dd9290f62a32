import { attachmentBlock } from '../../harness/agent/context/conversation';
import { resultLine, runRemarks, runTitle } from '../../harness/protocol/checks';
import type { InputBlock, ReplyBlock } from '../../harness/protocol/content';
import { extensionText } from '../../harness/protocol/cost';
import type { BodyOf, EventBody, PathSummary } from '../../harness/protocol/events';
import { memoryChangeText } from '../../harness/protocol/memory';
import { contextChangeText, setupSubject, setupVerdict } from '../../harness/protocol/presenter';
import { DECISION_NAMES, judgementText } from '../../harness/protocol/review';
import { draftedText } from '../../harness/protocol/rules';
import { agentLabel } from '../../harness/protocol/sessions';
import { taskLine, taskProgress } from '../../harness/protocol/tasks';
import { formatDollars, pluralize } from '../../harness/protocol/wording';
import { oneLine } from './text';

/** An event in words: a title, and the text that goes with it. Neither is made safe for a terminal yet. */
export function describeEvent(event: EventBody): [title: string, body?: string] {
  switch (event.type) {
    case 'session':
      return [`Session ${event.sessionId} in ${event.root}`];
    case 'settings':
      return ['Settings', JSON.stringify(event.settings)];
    case 'trial_started':
      return ['The sandbox is lent to the checks'];
    case 'checked':
      return [
        runTitle(event),
        [...event.results.map((result) => `${resultLine(result)}\n${result.output}`), ...runRemarks(event)].join('\n'),
      ];
    case 'turn_started':
      return ['Turn started'];
    case 'user_message':
      return ['User', blocksText([...(event.attachments ?? []).map(attachmentBlock), ...event.content])];
    case 'note':
      return [`Note to the model (${event.source})`, event.text];
    case 'notice':
      return [event.level === 'warning' ? 'Warning' : 'Notice', event.text];
    case 'epoch': {
      const tools = event.tools.map(({ name }) => name).join(', ');
      return [`System text for ${event.model} (${event.reason}), with the tools ${tools}`, event.system];
    }
    case 'request':
      return [`Request ${event.number}${event.purpose ? ` (${event.purpose})` : ''}`];
    case 'masked':
    case 'pinned':
    case 'dropped':
      return [contextChangeText(event)];
    case 'compacted':
      return [contextChangeText(event), `${event.summary}\n\n${event.kept}`.trim()];
    case 'summary_edited':
      return [contextChangeText(event), event.text];
    case 'retry':
      return [
        event.model ? `Falling back to ${event.model}` : `Retry ${event.attempt} in ${seconds(event.delayMs)}`,
        event.reason,
      ];
    case 'reply':
      return [`Step ${event.step}: ${event.model} (${replyFacts(event)})`, blocksText(event.content)];
    case 'spend': {
      const facts = [event.purpose, event.unfinished, event.usage.estimated && 'estimated'].filter(Boolean).join(', ');
      return [`Cost of ${event.model}: ${event.usd === undefined ? 'unknown' : formatDollars(event.usd)} (${facts})`];
    }
    case 'limit_extended':
      return [extensionText(event)];
    case 'tasks': {
      const removed = (event.removed ?? []).map((text) => `Taken off the list: ${text}`);
      return [`Tasks: ${taskProgress(event.items)}`, [...event.items.map(taskLine), ...removed].join('\n')];
    }
    case 'plan_proposed':
      return ['Plan', event.text];
    case 'plan_edited':
      return [`You edited plan #${event.plan}`, event.text];
    case 'plan_approved':
      return [`You approved plan #${event.plan}`];
    case 'question_asked':
      return [`The agent asked: ${event.question}`, event.options.join('\n')];
    case 'question_closed':
      return [`${event.answer === undefined ? 'No answer' : 'Answer'} to #${event.request}`, event.answer];
    case 'judged':
      return judgementText(event);
    case 'answered':
      return ['The answer fits the schema', event.json];
    case 'memory_changed':
      return memoryChangeText(event);
    case 'agent_started':
      return [`${agentLabel(event)} started`, event.task];
    case 'agent_activity':
      return [`Subagent ${event.agentId}`, event.lines.join('\n')];
    case 'agent_ended':
      return [`Subagent ${event.agentId} ended: ${event.outcome}`, event.summary];
    case 'tool_started':
      return [`Call ${event.callId} started`];
    case 'tool_result': {
      const facts = `${event.status}, ${seconds(event.durationMs)}${event.truncated ? ', cut' : ''}`;
      return [`Result of ${event.callId} (${facts})`, blocksText(event.content)];
    }
    case 'turn_ended':
      return [`Turn ended: ${event.outcome}`, event.problem && `${event.problem.message}\n${event.problem.nextStep}`];
    case 'synced': {
      const facts = `${pluralize(event.conflicts.length, 'conflict')}, ${event.skipped.length} skipped`;
      return [
        `Took in ${pluralize(event.changed.count, 'file')} from your folder (${facts})`,
        pathsText(event.changed),
      ];
    }
    case 'branch_switched':
      return [event.to === null ? "The folder is back on the session's branch" : `The folder switched to ${event.to}`];
    case 'copy_created':
      return ["Made the sandbox's copy of the project"];
    case 'included':
      return [`Updated included files in the sandbox: ${event.files.map(({ path }) => path).join(', ')}`];
    case 'copy_updated':
      return ["Updated the sandbox's copy"];
    case 'checkpoint':
      return [
        `Checkpoint at step ${event.step}: ${pluralize(event.changed.count, 'file')} changed`,
        pathsText(event.changed),
      ];
    case 'write_started':
      return [`Writing ${pluralize(event.writes.length, 'file')} in your folder`];
    case 'accepted':
      return [`Accepted ${pluralize(event.hunks, 'hunk')}`, pathsText(event)];
    case 'accept_undone':
      return [`Undid accept #${event.undoes}`, pathsText(event)];
    case 'rejected':
      return [
        `Rejected ${pluralize(event.hunks, 'hunk')}${event.reason ? `: ${event.reason}` : ''}`,
        pathsText(event.changed),
      ];
    case 'proposal_restored':
      return [
        `Restored the proposal: ${DECISION_NAMES[event.kind]} #${event.undoes} is undone`,
        pathsText(event.changed),
      ];
    case 'rewound':
      return [event.forkOf ? `Forked from ${event.forkOf} at step ${event.step}` : `Rewound to step ${event.step}`];
    case 'rule_drafted':
      return draftedText(event);
    case 'proposal_edited':
      return [`You edited the proposed ${event.path}`];
    case 'setup_started':
      return ['Setup started', setupSubject(event)];
    case 'setup_ended':
      return [`Setup ${setupVerdict(event)} (${seconds(event.durationMs)})`, event.output];
    case 'consent_requested':
      return [`Asked: ${event.question}`, event.items.map(({ text }) => text).join('\n')];
    case 'consent_answered':
      return [`Answer to #${event.request}: ${event.choice} (${event.by})`];
    case 'connection': {
      const facts = event.open ? 'still open' : `${event.sent} bytes out, ${event.received} in`;
      const what = event.count ? `${event.count} connections` : 'Connection';
      return [`${what} to ${event.host} port ${event.port}: ${event.verdict} (${facts})`];
    }
    case 'renamed':
      return [`Renamed to ${event.title}`];
    case 'preview_opened':
      return [`Port ${event.port} in the sandbox is at http://localhost:${event.hostPort}/`];
    case 'conflict_resolved':
      return [`Conflict in ${event.path}: ${event.choice}`];
  }
}

function replyFacts({ stop, durationMs, usage }: BodyOf<'reply'>): string {
  const facts = `${stop}, ${seconds(durationMs)}`;
  if (!usage) return facts;
  const about = usage.estimated ? 'about ' : '';
  return `${facts}, ${about}${usage.inputTokens} tokens in, ${usage.cacheReadTokens} of them cached, ${usage.outputTokens} out`;
}

function blocksText(blocks: (InputBlock | ReplyBlock)[]): string {
  const texts = blocks.map((block) => {
    if (block.type === 'tool_call') return `Call ${block.id}: ${block.name} ${block.arguments}`;
    if (block.type === 'image') return `[${block.mediaType} ${block.blob}]`;
    return block.type === 'reasoning' ? `[Reasoning] ${block.text}` : block.text;
  });
  return texts.join('\n');
}

function pathsText({ paths, count = paths.length }: Pick<PathSummary, 'paths'> & { count?: number }): string {
  return [
    ...paths.map((path) => oneLine(path)),
    ...(count > paths.length ? [`and ${count - paths.length} more`] : []),
  ].join('\n');
}

function seconds(milliseconds: number): string {
  return `${(milliseconds / 1000).toFixed(1)} s`;
}
