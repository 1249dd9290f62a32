import { SET_UP_OFFER } from '../../harness/protocol/checks';
import { isCutInText, textOf, type ToolCall } from '../../harness/protocol/content';
import type { Delta, EventOf, Progress, SessionEvent, SessionUpdate } from '../../harness/protocol/events';
import { presentEvent, setupSubject, titleAndBody } from '../../harness/protocol/presenter';
import { callTitle, toolKind } from '../../harness/protocol/tools';
import type { Terminal } from './terminal';
import { indented, oneLine } from './text';

const EXCERPT_LINES = 5;
const NOTE_LINES = 24;
const LINE_BYTES = 200;
/** A notice that matters only to an agent that reads the history. The user is told of withheld files apart. */
const PLACEHOLDERS = /^The sandbox's git history.* has placeholders/;

export interface ViewOptions {
  /** Moves replies to stderr too. */
  repliesAside?: boolean;
  /** What to do with a proposed plan. */
  planHint?: string;
}

/** Shows a turn as it runs: replies on stdout, and all else on stderr. */
export function liveView(
  terminal: Terminal,
  { repliesAside = false, planHint = 'To carry out this plan: belay approve last [--plan FILE]' }: ViewOptions = {},
): (update: SessionUpdate) => void {
  const calls = new Map<string, ToolCall>();
  let lastAnnounced: string | undefined;
  let lastNotice: string | undefined;
  let streamed = false;
  /** A last character that is held back until the next chunk: half a surrogate pair, or a CR that may start a CRLF. */
  let undecided = '';
  let progressLabel: string | undefined;
  /** The label of background work, such as starting the sandbox. The status line returns to it after each reply. */
  let ongoing = '';

  function showText(piece: string): void {
    if (repliesAside) return;
    const text = (undecided + piece).replaceAll('\r\n', '\n');
    undecided = /[\r\ud800-\udbff]$/.exec(text.slice(-1))?.[0] ?? '';
    terminal.reply(text.slice(0, text.length - undecided.length));
    streamed = true;
  }

  function endText(): void {
    terminal.reply(undecided);
    terminal.endReply();
    undecided = '';
    streamed = false;
  }

  function showDelta(delta: Delta): void {
    if (delta.kind === 'text') return showText(delta.text);
    // A long tool call can take a minute to stream. End the reply's line, so that the status line can show meanwhile.
    if (terminal.interactive && delta.kind !== 'reasoning') terminal.endReply();
    terminal.status(delta.kind === 'reasoning' ? 'Thinking' : `Preparing ${delta.name}`);
  }

  function showProgress(progress: Progress | null): void {
    const percent = progress?.total ? ` ${Math.floor((100 * (progress.done ?? 0)) / progress.total)}%` : '';
    ongoing = progress ? progress.label + percent : '';
    if (terminal.interactive) terminal.status(ongoing);
    else if (progress && progress.label !== progressLabel) terminal.tell(oneLine(progress.label));
    progressLabel = progress?.label ?? progressLabel;
  }

  function kindOf(callId: string): ReturnType<typeof toolKind> {
    return toolKind(calls.get(callId)?.name ?? '');
  }

  function announce(callId: string): void {
    const call = calls.get(callId);
    if (call && callId !== lastAnnounced) terminal.tell(`> ${oneLine(callTitle(call), LINE_BYTES)}`, 'cyan');
    lastAnnounced = callId;
  }

  function showStart(callId: string): void {
    // A question is printed when it is asked.
    if (kindOf(callId) !== 'question') announce(callId);
    terminal.status('    Running');
  }

  function showResult({ callId, status, content }: EventOf<'tool_result'>): void {
    const isCommand = kindOf(callId) === 'command';
    if ((status === 'ok' && !isCommand) || (status === 'interrupted' && kindOf(callId) === 'question')) return;
    // Calls may run in parallel, so name this call again if another was announced since.
    announce(callId);
    const text = terminal.live ? withoutAdviceToModel(textOf(content)) : textOf(content);
    const lines = text.split('\n').filter((line) => line.trim() !== '');
    showExcerpt(isCommand ? lines.slice(-EXCERPT_LINES) : lines.slice(0, 1), status === 'ok');
  }

  function showSetupEnd(event: EventOf<'setup_ended'>): void {
    const { title, state } = presentEvent(event);
    const lines = state === 'failed' && event.output !== '' ? event.output.split('\n').slice(-EXCERPT_LINES) : [];
    showExcerpt([...lines, title], state !== 'failed');
    if (state === 'failed') terminal.explain(indented(SET_UP_OFFER), 'yellow');
  }

  function showExcerpt(lines: string[], succeeded: boolean): void {
    const excerpt = lines.map((line) => oneLine(line.replaceAll('\t', '  '), LINE_BYTES)).join('\n');
    terminal.tell(indented(excerpt), succeeded ? 'dim' : 'yellow');
  }

  function showReply(event: EventOf<'reply'>): void {
    const text = textOf(event.content);
    if (!streamed) showText(text);
    if (repliesAside && text) terminal.tell(text, 'dim');
    for (const block of event.content) if (block.type === 'tool_call') calls.set(block.id, block);
    // If the text was cut off, leave the line open: the next reply continues it, perhaps in mid-word.
    if (isCutInText(event)) streamed = false;
    else endText();
    terminal.status(ongoing);
  }

  function showEvent(event: SessionEvent): void {
    switch (event.type) {
      case 'request':
        return terminal.status('Waiting for the model');
      case 'reply':
        return showReply(event);
      case 'retry':
        endText();
        // One warning is enough for a series of retries, where the status line can count the rest.
        if (!terminal.interactive || event.model || event.attempt <= 1) return report(terminal, event);
        return terminal.status(titleAndBody(presentEvent(event)));
      case 'turn_ended':
        endText();
        return report(terminal, event);
      case 'tool_started':
        return showStart(event.callId);
      case 'tool_result':
        return showResult(event);
      case 'setup_started':
        return terminal.tell(`> setup ${oneLine(setupSubject(event), LINE_BYTES)}`, 'cyan');
      case 'setup_ended':
        return showSetupEnd(event);
      case 'agent_started':
      case 'agent_ended':
        return showExcerpt([titleAndBody(presentEvent(event))], true);
      case 'agent_activity':
        return showExcerpt(
          event.lines.map((line) => `[${event.agentId}] ${line}`),
          true,
        );
      case 'notice':
        lastNotice = event.text;
        return terminal.live && PLACEHOLDERS.test(event.text) ? undefined : report(terminal, event);
      case 'note':
        // The heading has named the speaker, and the rest is the same in each of its turns.
        if (event.source === 'team') return;
        if (!terminal.live) return event.text === lastNotice ? undefined : report(terminal, event);
        // A conversation leaves notes to the trace. Of failed checks it shows the output, less the request to fix them.
        if (event.source !== 'checks') return;
        terminal.tell('The agent is told that checks fail:', 'dim');
        return terminal.tell(indented(abridged(event.text.replace(/^.*\n\n/, ''))), 'dim');
      case 'speaker_changed':
        return terminal.tell(`\n${presentEvent(event).title}`, 'bold');
      case 'plan_proposed':
        return terminal.tell(planHint);
      case 'memory_changed':
        report(terminal, event);
        return terminal.tell(indented(`Undo: belay memory undo ${event.changeId}`), 'dim');
      default:
        return report(terminal, event);
    }
  }

  return (update) => {
    if (update.type === 'event') showEvent(update.event);
    else if (update.type === 'delta') showDelta(update.delta);
    else if (update.type === 'progress') showProgress(update.progress);
    else if (update.type === 'tool_output') terminal.status(`    ${lastLine(update.text)}`);
  };
}

/** Prints an event that has no layout of its own, if the presenter says that the terminal reports it. */
function report(terminal: Terminal, event: SessionEvent): void {
  const presentation = presentEvent(event);
  const { label, body, tone, reportedBy } = presentation;
  if (!reportedBy?.includes('terminal')) return;
  const title = label ? presentation.title : oneLine(presentation.title);
  if (tone === 'warning') terminal.warn(body ? oneLine(titleAndBody(presentation)) : title);
  else if (tone === 'quiet' && body) terminal.tell(`${title}:\n${indented(abridged(body))}`, 'dim');
  else if (tone === 'quiet') terminal.explain(title, 'dim');
  else terminal.tell(body === undefined ? title : indented(`${title}\n${body}`));
}

/** A call that was stopped or refused has a result that goes on to tell the model what to do. */
function withoutAdviceToModel(result: string): string {
  return result.replace(/^(Interrupted): it may have done .*|^(Not run\b.*?)\. [A-Z].*/, '$1$2.');
}

function lastLine(text: string): string {
  return (
    text
      .trimEnd()
      .split(/[\r\n]/)
      .at(-1) ?? ''
  );
}

/** Cuts the middle out of a long note. A failed check's note names the failures first, and explains them last. */
function abridged(note: string): string {
  const lines = note.trimEnd().split('\n');
  const hidden = lines.length - NOTE_LINES;
  if (hidden > 1) lines.splice(EXCERPT_LINES, hidden, `[${hidden} more lines; "belay trace" has all.]`);
  return lines.join('\n');
}
