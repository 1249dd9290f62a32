import { isCutInText, textOf, type ToolCall } from '../../harness/protocol/content';
import type { Delta, EventOf, Progress, SessionEvent, SessionUpdate } from '../../harness/protocol/events';
import { setupSubject } from '../../harness/protocol/presenter';
import { subjectOf } from '../../harness/protocol/tools';
import { describeEvent } from './describe-event';
import type { Terminal } from './terminal';
import { indented, oneLine } from './text';

const EXCERPT_LINES = 5;
const NOTE_LINES = 24;
const LINE_BYTES = 200;

/** Shows a turn as it runs: the reply on stdout, and all else on stderr. `repliesAside` leaves stdout free. */
export function liveView(terminal: Terminal, { repliesAside = false } = {}): (update: SessionUpdate) => void {
  const calls = new Map<string, ToolCall>();
  let lastAnnounced: string | undefined;
  let streamed = false;
  /** The end of the last piece, when the next decides what it is: half a surrogate pair, or the CR of a CRLF. */
  let undecided = '';
  let progressLabel: string | undefined;
  /** What goes on beside the model, such as the sandbox's start, and is waited for once the model has replied. */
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
    // A long call can take a minute to arrive, and the passing line needs a line of its own.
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

  function announce(callId: string): void {
    const call = calls.get(callId);
    if (call && callId !== lastAnnounced)
      terminal.tell(`> ${oneLine(`${call.name} ${subjectOf(call)}`.trimEnd(), LINE_BYTES)}`, 'cyan');
    lastAnnounced = callId;
  }

  function showStart(callId: string): void {
    announce(callId);
    terminal.status('    Running');
  }

  function showResult({ callId, status, content }: EventOf<'tool_result'>): void {
    const isCommand = calls.get(callId)?.name === 'bash';
    if (status === 'ok' && !isCommand) return;
    // Of calls that ran together, any may be the one that has something to say.
    announce(callId);
    const lines = textOf(content)
      .split('\n')
      .filter((line) => line.trim() !== '');
    showExcerpt(isCommand ? lines.slice(-EXCERPT_LINES) : lines.slice(0, 1), status === 'ok');
  }

  function showSetupEnd(event: EventOf<'setup_ended'>): void {
    const isWell = event.outcome === 'ok' || event.outcome === 'cached';
    const lines = isWell || event.output === '' ? [] : event.output.split('\n').slice(-EXCERPT_LINES);
    showExcerpt([...lines, describeEvent(event)[0]], isWell);
  }

  function showWhole(event: EventOf<'judged' | 'tasks' | 'memory_changed'>): void {
    const [title, body = ''] = describeEvent(event);
    terminal.tell(indented(`${title}\n${body}`.trimEnd()));
    if (event.type === 'memory_changed') terminal.tell(indented(`Undo: belay memory undo ${event.changeId}`), 'dim');
  }

  function showExcerpt(lines: string[], isWell: boolean): void {
    const excerpt = lines.map((line) => oneLine(line.replaceAll('\t', '  '), LINE_BYTES)).join('\n');
    terminal.tell(indented(excerpt), isWell ? 'dim' : 'yellow');
  }

  function showEvent(event: SessionEvent): void {
    if (event.type === 'reply') {
      if (!streamed) showText(textOf(event.content));
      if (repliesAside && textOf(event.content)) terminal.tell(textOf(event.content), 'dim');
      for (const block of event.content) if (block.type === 'tool_call') calls.set(block.id, block);
    }
    // The next reply continues one that was cut in its text, in mid-word if need be.
    if (event.type === 'reply' && isCutInText(event)) streamed = false;
    else if (event.type === 'reply' || event.type === 'retry' || event.type === 'turn_ended') endText();

    if (event.type === 'request') terminal.status('Waiting for the model');
    else if (event.type === 'reply') terminal.status(ongoing);
    else if (event.type === 'tool_started') showStart(event.callId);
    else if (event.type === 'tool_result') showResult(event);
    else if (event.type === 'setup_started')
      terminal.tell(`> setup ${oneLine(setupSubject(event), LINE_BYTES)}`, 'cyan');
    else if (event.type === 'tasks' || event.type === 'memory_changed') showWhole(event);
    else if (event.type === 'judged') showWhole(event);
    else if (event.type === 'plan_proposed') terminal.tell('To carry out this plan: belay approve last [--plan FILE]');
    else if (event.type === 'agent_activity')
      showExcerpt(
        event.lines.map((line) => `[${event.agentId}] ${line}`),
        true,
      );
    else if (event.type === 'agent_started' || event.type === 'agent_ended')
      showExcerpt([describeEvent(event).filter(Boolean).join(': ')], true);
    else if (event.type === 'setup_ended') showSetupEnd(event);
    else if (event.type === 'retry') terminal.warn(oneLine(describeEvent(event).join(': ')));
    else if (event.type === 'masked' || event.type === 'compacted') terminal.tell(describeEvent(event)[0], 'dim');
    else if (event.type === 'preview_opened') terminal.tell(describeEvent(event)[0]);
    else if (event.type === 'note' && event.instruction?.hash)
      terminal.tell(`Instructions sent to the model: ${oneLine(event.instruction.origin)}`, 'dim');
    else if (event.type === 'note') terminal.tell(`Note to the model:\n${indented(abridged(event.text))}`, 'dim');
    else if (event.type === 'notice' && event.level === 'warning') terminal.warn(event.text);
    else if (event.type === 'notice') terminal.tell(event.text, 'dim');
  }

  return (update) => {
    if (update.type === 'event') showEvent(update.event);
    else if (update.type === 'delta') showDelta(update.delta);
    else if (update.type === 'progress') showProgress(update.progress);
    else if (update.type === 'tool_output')
      terminal.status(
        `    ${
          update.text
            .trimEnd()
            .split(/[\r\n]/)
            .at(-1) ?? ''
        }`,
      );
  };
}

/** A failing check's note can fill several screens. Its start names the failures, and its end explains them. */
function abridged(note: string): string {
  const lines = note.trimEnd().split('\n');
  const hidden = lines.length - NOTE_LINES;
  if (hidden > 1) lines.splice(EXCERPT_LINES, hidden, `[${hidden} more lines; "belay trace" has all.]`);
  return lines.join('\n');
}
