import { attemptLabel, comparisonTable } from './attempts';
import { resultLine, runIcon, runRemarks, runTitle, verdictOf } from './checks';
import type { InputBlock, ReplyBlock } from './content';
import { formatAmount } from './cost';
import type { BodyOf, EventBody } from './events';
import { deliveryText, pushText, subjectLine } from './git';
import { memoryChangeText } from './memory';
import { DECISION_NAMES, judgementText } from './review';
import { draftedText } from './rules';
import { agentLabel } from './sessions';
import type { Span, SpanKind } from './timeline';
import { todoLine, todoProgress } from './todo';
import { formatBytes, formatDollars, formatDuration, formatList, pluralize } from './wording';

/**
 * The text of an event, and which views show it. `belay trace` lists every event. The other views show an event if
 * `icon`, `row` or `reportedBy` says so, or if they have their own layout for it, as for a reply. The text is raw: a
 * front end must escape control characters before it prints them.
 */
interface Presentation {
  title: string;
  /** A short heading, such as "User", for an event whose `title` is free text that may fill many lines. */
  label?: string;
  /** Shown with the title in every view that has room for it. */
  body?: string;
  /** Further text, shown only in the trace or when the user expands the event. */
  details?: string;
  /** The panel shows the event as a remark, with the VS Code icon of this name. */
  icon?: string;
  /** The timeline shows the event as a row of this kind. */
  row?: SpanKind;
  /** Marks the timeline's row as one that did not end well. */
  state?: Span['state'];
  /**
   * The views that report the event as it happens. `subagent` is the list of a subagent's steps in its parent's view.
   */
  reportedBy?: ('terminal' | 'acp' | 'subagent')[];
  tone?: 'quiet' | 'warning';
}

/** Returns the text of an event, which is the same for every front end. */
export function presentEvent(event: EventBody): Presentation {
  return (PRESENTERS[event.type] as (event: EventBody) => Presentation)(event);
}

/** An event as a listing shows it: a heading, and all of its text. */
export function describeEvent(event: EventBody): [heading: string, text: string] {
  const presentation = presentEvent(event);
  return [presentation.label ?? presentation.title, fullText(presentation)];
}

/** `title: body`, for a view that gives an event one line. */
export function titleAndBody({ title, body }: Presentation): string {
  return body ? `${title}: ${body}` : title;
}

/** All of an event's text except its heading, which is `label` if there is one, and otherwise `title`. */
export function fullText({ label, title, body, details }: Presentation): string {
  return lines(label && title, body, details);
}

const PRESENTERS: { [Type in EventBody['type']]: (event: BodyOf<Type>) => Presentation } = {
  // The conversation
  session: ({ sessionId, root, folder }) => ({
    title: `Session ${sessionId} in ${root}${folder ? `, from ${folder}` : ''}`,
  }),
  settings: ({ settings }) => ({ title: 'Settings', details: JSON.stringify(settings) }),
  renamed: ({ title }) => ({ title: `Renamed the session to ${title}`, icon: 'tag' }),
  turn_started: () => ({ title: 'Turn started' }),
  turn_ended: ({ outcome, problem }) => ({
    title: `Turn ended: ${outcome}`,
    body: problem && `${problem.message}\n${problem.nextStep}`,
    row: 'harness',
    state: outcome === 'done' ? undefined : outcome === 'failed' ? 'failed' : 'stopped',
  }),
  user_message: ({ content, attachments = [] }) => ({
    label: 'User',
    title: blocksText(content),
    details: lines(attachments.map(({ label, text }) => `Attachment from ${JSON.stringify(label)}:\n${text}`)),
    row: 'message',
  }),
  note: ({ source, text, instruction }) => ({
    ...(instruction?.hash
      ? { title: `Instructions sent to the model: ${instruction.origin}`, details: text }
      : { title: `Note to the model (${source})`, body: text }),
    row: 'context',
    reportedBy: ['terminal'],
    tone: 'quiet',
  }),
  notice: ({ level, text }) => ({
    title: text,
    icon: level,
    row: 'harness',
    ...(level === 'warning'
      ? { label: 'Warning', tone: 'warning', reportedBy: ['terminal', 'acp', 'subagent'] }
      : { label: 'Notice', tone: 'quiet', reportedBy: ['terminal', 'subagent'] }),
  }),
  epoch: ({ model, reason, tools, system }) => ({
    title: `System text and ${pluralize(tools.length, 'tool')} for ${model} (${reason})`,
    details: `Tools: ${tools.map(({ name }) => name).join(', ')}\n\n${system}`,
    row: 'context',
  }),
  request: ({ number, purpose }) => ({ title: `Request ${number}${purpose ? ` (${purpose})` : ''}` }),
  retry: ({ model, attempt, delayMs, reason }) => ({
    title: model ? `Switched to the fallback model ${model}` : `Retry ${attempt} in ${formatDuration(delayMs)}`,
    body: reason,
    icon: model ? 'arrow-swap' : 'sync',
    reportedBy: ['terminal', 'acp', 'subagent'],
    tone: 'warning',
  }),
  reply: (event) => ({
    title: `Step ${event.step}: ${event.model} (${replyFacts(event)})`,
    details: lines(
      event.content.map((block) => (block.type === 'tool_call' ? `Call ${block.id}: ` : '') + blocksText([block])),
    ),
  }),
  spend({ model, usd, purpose, unfinished, usage }) {
    const facts = [purpose, unfinished, usage.estimated && 'estimated'].filter(Boolean).join(', ');
    return { title: `Cost of ${model}: ${usd === undefined ? 'unknown' : formatDollars(usd)} (${facts})` };
  },
  limit_extended: ({ scope, measure, by }) => ({
    title: `Extended the ${scope === 'day' ? 'daily' : scope} limit by ${formatAmount(by, measure)}`,
    icon: 'debug-continue',
    row: 'harness',
  }),
  tool_started: ({ callId }) => ({ title: `Call ${callId} started` }),
  tool_result: ({ callId, status, durationMs, truncated, content }) => ({
    title: `Result of ${callId} (${status}, ${formatDuration(durationMs)}${truncated ? ', cut' : ''})`,
    details: blocksText(content),
  }),

  // Features
  tasks: ({ items, removed = [] }) => ({
    title: `Tasks: ${todoProgress(items)}`,
    body: lines(
      items.map(todoLine),
      removed.map((text) => `${TASKS_REMOVED}: ${text}`),
    ),
    reportedBy: ['terminal'],
  }),
  plan_proposed: ({ text }) => ({ title: 'Plan proposed', details: text, row: 'review' }),
  plan_edited: ({ plan, text }) => ({ title: `You edited plan #${plan}`, details: text }),
  plan_approved: ({ plan }) => ({ title: `You approved plan #${plan}`, row: 'review' }),
  question_asked: ({ question, options }) => ({ label: 'The agent asked', title: question, body: lines(options) }),
  question_closed: ({ request, answer }) => ({
    title: answer === undefined ? 'Not answered' : 'You answered',
    body: answer,
    details: `The question is #${request}.`,
    icon: 'reply',
  }),
  judged: (event) => ({
    ...titled(judgementText(event)),
    icon: event.failure === undefined ? 'law' : 'warning',
    row: 'check',
    reportedBy: ['terminal', 'acp'],
  }),
  answered: ({ json }) => ({ title: 'The answer fits the schema', details: json }),
  memory_changed: (event) => ({ ...titled(memoryChangeText(event)), row: 'context', reportedBy: ['terminal', 'acp'] }),
  agent_started: (event) => ({ title: agentLabel(event), body: event.task }),
  agent_activity: (event) => ({ title: `Subagent ${event.agentId}`, body: lines(event.lines) }),
  agent_ended: ({ agentId, outcome, summary }) => ({
    title: `Subagent ${agentId} ended: ${outcome}`,
    body: summary,
    state: outcome === 'done' ? undefined : outcome === 'failed' ? 'failed' : 'stopped',
  }),

  speaker_changed: ({ team, role }) =>
    role === undefined
      ? { title: 'A single agent goes on', icon: 'person', row: 'harness' }
      : {
          title: `${role} speaks, in the team ${team}`,
          icon: 'organization',
          row: 'message',
          reportedBy: ['terminal', 'acp'],
        },
  team_message: ({ from, to, text }) => ({ title: `Message from ${from} to ${to}`, body: text }),
  attempt_started: ({ number, sessions }) => ({ title: attemptLabel({ number, sessions }) }),
  attempts_ranked: (event) => ({
    title: event.reason,
    details: lines(comparisonTable(event).map((cells) => cells.join(' | '))),
    icon: 'list-ordered',
    row: 'check',
  }),
  attempt_kept: ({ removed }) => ({
    title: `Kept this attempt, and deleted ${pluralize(removed.length, 'other')}`,
    icon: 'pin',
    row: 'review',
    reportedBy: ['terminal'],
    tone: 'quiet',
  }),

  // The context
  masked: (event) => ({
    title: `${event.keepBytes ? 'Shortened' : 'Hid'} ${pluralize(event.items.length, 'output')} to shrink the context from ${shrinkage(event)}`,
    icon: 'eye-closed',
    row: 'context',
    reportedBy: ['terminal'],
    tone: 'quiet',
  }),
  compacted: (event) => ({
    title: `Compacted the context from ${shrinkage(event)}`,
    details: `${event.summary}\n\n${event.kept}`.trim(),
    row: 'context',
    reportedBy: ['terminal', 'acp'],
    tone: 'quiet',
  }),
  summary_edited: ({ text }) => ({ title: 'You edited the summary', details: text, row: 'context' }),
  pinned: ({ item, pinned }) => ({
    title: `${pinned ? 'Pinned' : 'Unpinned'} an item of the context`,
    details: `It is #${item}.`,
    icon: 'pin',
    row: 'context',
  }),
  dropped: ({ item }) => ({
    title: 'Removed an item from the context',
    details: `It is #${item}.`,
    icon: 'eye-closed',
    row: 'context',
  }),

  // The files
  synced({ changed, conflicts, skipped }) {
    const copied = `Synced ${pluralize(changed.count, 'file')} from your folder (${skipped.length} skipped)`;
    if (conflicts.length === 0) return { title: copied, details: pathLines(changed) };
    const files = formatList([...new Set(conflicts.map(({ path }) => path))]);
    return {
      title: `${pluralize(conflicts.length, 'conflict')} in ${files}: the same lines have changed in your folder`,
      details: lines(copied, pathLines(changed)),
      icon: 'git-merge',
    };
  },
  branch_switched: ({ to }) => ({
    title: to === null ? "The folder is back on the session's branch" : `The folder switched to ${to}`,
  }),
  copy_created: () => ({ title: "Made the sandbox's copy of the project" }),
  copy_updated: () => ({ title: "Updated the sandbox's copy" }),
  extra_folders: ({ folders }) => ({ title: `Read ${pluralize(folders.length, 'added folder')}` }),
  git_updated: () => ({ title: "Updated the sandbox's git repository" }),
  git_lost: () => ({ title: "The sandbox's git repository was lost" }),
  commit_message: ({ message, isDraft }) => ({
    title: isDraft ? 'Drafted a commit message' : 'You edited a commit message',
    details: message,
  }),
  committed: (event) => ({
    title: `Made ${deliveryText(event)}`,
    body: lines(event.commits.map(({ id, message }) => `${id.slice(0, 7)} ${subjectLine(message)}`)),
    icon: 'git-commit',
    row: 'review',
  }),
  commit_undone: ({ undoes }) => ({
    title: 'Undid the commits',
    details: `They are those of #${undoes}.`,
    icon: 'discard',
    row: 'review',
  }),
  pull_request_text: ({ title, body, isDraft }) => ({
    title: isDraft ? 'Drafted a pull request' : "You edited a pull request's text",
    details: `${title}\n\n${body}`,
  }),
  pushed: (event) => ({
    ...titled(pushText(event)),
    icon: event.failure ? 'warning' : event.url ? 'git-pull-request' : 'repo-push',
    row: 'review',
  }),
  checkpoint: ({ step, changed }) =>
    changed.count === 0
      ? { title: `Step ${step} changed no file` }
      : { title: `Step ${step} changed ${pathList(changed)}`, details: pathLines(changed), row: 'review' },
  write_started: ({ writes }) => ({ title: `Writing ${pluralize(writes.length, 'file')} in your folder` }),
  accepted: (event) => ({
    title: `Accepted ${pluralize(event.hunks, 'change')} in ${pathList(event)}`,
    details: pathLines(event),
    icon: 'check',
    row: 'review',
  }),
  accept_undone: (event) => undone('accept', event.undoes, event),
  rejected: ({ hunks, changed, reason }) => ({
    title: `Rejected ${pluralize(hunks, 'change')} in ${pathList(changed)}`,
    body: reason,
    details: pathLines(changed),
    icon: 'discard',
    row: 'review',
  }),
  // The undo of an accept is already shown by its `accept_undone`.
  proposal_restored: ({ kind, undoes, changed }) =>
    kind === 'accept'
      ? { title: `Restored the changes of accept #${undoes} to the proposal`, details: pathLines(changed) }
      : undone(kind, undoes, changed),
  rewound: ({ forkOf, step }) => ({
    title: forkOf ? `Forked here, from step ${step} of session ${forkOf}` : `Rewound to step ${step}`,
    icon: forkOf ? 'repo-forked' : 'history',
    row: 'harness',
  }),
  proposal_edited: ({ path, inCommit }) => ({
    title: inCommit ? `Kept the edits that a git hook made to ${path}` : `You edited the proposal for ${path}`,
    icon: 'edit',
  }),
  rule_drafted: (event) => ({ ...titled(draftedText(event)), icon: 'shield', row: 'review' }),
  changes_taken: ({ from, changed }) => ({
    title: `Took changes to ${pathList(changed)} from attempt ${from}`,
    details: pathLines(changed),
    icon: 'git-fetch',
    row: 'review',
  }),
  tuned: ({ changed, results }) => ({
    title: `Tuning proposes changes to ${pathList(changed)}`,
    body: results,
    icon: 'sparkle',
    row: 'review',
  }),
  conflict_resolved: ({ choice, path }) => ({
    title: `${CONFLICT_CHOICES[choice]} in ${path}`,
    icon: 'git-merge',
  }),

  // The sandbox
  setup_started: (event) => ({ title: `Setup: ${setupSubject(event)}` }),
  setup_ended: (event) => ({
    title: `Setup ${setupVerdict(event)} (${formatDuration(event.durationMs)})`,
    details: event.output,
    state: event.outcome === 'ok' || event.outcome === 'cached' ? undefined : 'failed',
  }),
  included: ({ files }) => ({
    title:
      files.length === 0
        ? 'Put the added folders in the sandbox'
        : `Updated included files in the sandbox: ${files.map(({ path }) => path).join(', ')}`,
  }),
  consent_requested: ({ question, items }) => ({
    label: 'Belay asked',
    title: question,
    body: lines(items.map(({ text }) => text)),
  }),
  consent_answered: ({ request, choice, by }) => ({
    title: by === 'withdrawn' ? 'Not answered' : CONSENT_CHOICES[choice],
    details: `The question is #${request}.${by === 'unattended' ? ' There was nobody to ask.' : ''}`,
  }),
  connection: ({ host, port, verdict, count, open, sent, received }) => ({
    title: `${count ? `${count} connections` : 'Connection'} to ${host}:${port} ${verdict}`,
    details: open ? 'Still open at this time.' : `${formatBytes(sent)} out, ${formatBytes(received)} in`,
    row: 'connection',
    state: verdict === 'allowed' || verdict === 'forwarded' ? undefined : 'failed',
  }),
  trial_started: () => ({ title: 'The checks started in the sandbox' }),
  checked: (event) => ({
    title: runTitle(event),
    details: lines(
      event.results.map((result) => `${resultLine(result)}\n${result.output}`.trim()),
      runRemarks(event),
    ),
    // A `base` run is not shown. It only tells old failures from new ones, and the verdict reports that.
    icon: event.scope === 'base' ? undefined : runIcon(event),
    state: verdictOf(event) === 'failed' ? 'failed' : undefined,
  }),
  preview_opened: ({ port, hostPort }) => ({
    title: `Port ${port} in the sandbox is at http://localhost:${hostPort}/`,
    icon: 'plug',
    row: 'connection',
    reportedBy: ['terminal'],
  }),
};

export const TASKS_REMOVED = 'Taken off the list';

const CONFLICT_CHOICES = {
  take: "Used the agent's lines",
  drop: 'Kept your lines',
  redo: 'Asked the agent to redo its change',
};
const CONSENT_CHOICES = {
  once: 'Allowed once',
  project: 'Allowed for this project',
  always: 'Always allowed',
  deny: 'Denied',
};

export function blocksText(blocks: readonly (InputBlock | ReplyBlock)[]): string {
  return blocks
    .map((block) => {
      if (block.type === 'tool_call') return `${block.name} ${block.arguments}`;
      if (block.type === 'image') return `[${block.mediaType}]`;
      return block.type === 'reasoning' ? `[Reasoning] ${block.text}` : block.text;
    })
    .join('\n\n');
}

/** The `callId` under which the live output of a `setup_started` event is shown. */
export function setupOutputId(started: number): string {
  return `setup:${started}`;
}

export function setupSubject({ kind, command }: Pick<BodyOf<'setup_started'>, 'kind' | 'command'>): string {
  return kind === 'packages' ? `system packages: ${command}` : command;
}

/** Completes the sentence "Setup …". */
export function setupVerdict({ outcome, exitCode }: Pick<BodyOf<'setup_ended'>, 'outcome' | 'exitCode'>): string {
  return {
    ok: 'finished',
    cached: 'was restored from the cache',
    failed: exitCode === undefined ? 'failed' : `failed with exit status ${exitCode}`,
    timed_out: 'reached its time limit',
    stopped: 'was stopped',
  }[outcome];
}

/** A list of paths. If `count` is given, `paths` may be only the first few of that many. */
interface Paths {
  paths: string[];
  count?: number;
}

function undone(kind: keyof typeof DECISION_NAMES, decision: number, files: Paths): Presentation {
  return {
    title: `Undid the ${DECISION_NAMES[kind]} in ${pathList(files)}`,
    details: lines(`The ${DECISION_NAMES[kind]} #${decision} is undone.`, pathLines(files)),
    icon: 'discard',
    row: 'review',
  };
}

function replyFacts({ stop, durationMs, usage }: BodyOf<'reply'>): string {
  const facts = `${stop}, ${formatDuration(durationMs)}`;
  if (!usage) return facts;
  const about = usage.estimated ? 'about ' : '';
  return `${facts}, ${about}${usage.inputTokens} tokens in, ${usage.cacheReadTokens} of them cached, ${usage.outputTokens} out`;
}

function shrinkage({ tokensBefore, tokensAfter }: BodyOf<'masked' | 'compacted'>): string {
  return `about ${tokensBefore.toLocaleString('en-US')} to ${pluralize(tokensAfter, 'token')}`;
}

function pathList({ paths, count }: Paths): string {
  return formatList(paths, count);
}

/** One path per line. A line break in a file name is escaped, so that one path cannot look like two. */
function pathLines({ paths, count = paths.length }: Paths): string {
  const more = count > paths.length ? `and ${count - paths.length} more` : undefined;
  return lines(
    paths.map((path) => path.replaceAll('\n', '\\n')),
    more,
  );
}

function titled([title, body]: [title: string, body: string]): Pick<Presentation, 'title' | 'body'> {
  return { title, body };
}

function lines(...texts: (string | string[] | undefined)[]): string {
  return texts.flat().filter(Boolean).join('\n');
}
