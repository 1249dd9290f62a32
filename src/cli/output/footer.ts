import { MarkdownStream } from './markdown';
import type { LiveOutput, Terminal } from './terminal';
import { oneLine } from './text';
import { CURSOR_MARKER, truncateToWidth, visibleWidth, wrapTextWithAnsi } from './tui';

const FRAME_MS = 16;
const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const SPINNER_MS = 120;

/** Terminals that know these show a frame at once. The others at least show no cursor on its way. */
const [FRAME_START, FRAME_END] = ['\x1b[?2026h\x1b[?25l', '\x1b[?25h\x1b[?2026l'];
/** A row must not wrap, even where the terminal thinks a character wider than Belay does, or it could not be erased. */
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h'];

/** What the footer shows at the very bottom. One of `rows` has the `CURSOR_MARKER`. */
export interface InputRows {
  rows: string[];
  /** Leaves out the status and the gap above the rows, so that they stand right under their question. */
  isAnswer: boolean;
}

/**
 * The last rows of the screen, which are redrawn in place: the unfinished part of the reply, the status and the input.
 * All else is printed once, above them, and so stays in the terminal's own scrollback.
 */
export class Footer implements LiveOutput {
  private readonly markdown: MarkdownStream;
  private unprinted = '';
  /** Rows that wait for the end of the reply, so that they do not land in its middle. */
  private afterReply: string[] = [];
  private endsInBlank = true;
  private startsReply = true;
  private activity: { text: string; since: number } | undefined;
  /** The widths of the drawn rows that are above the cursor. */
  private widthsAbove: number[] = [];
  private drawn = '';
  private frame: NodeJS.Timeout | undefined;
  /** A long block of Markdown is slow to lay out. Frames then come less often, which leaves time for the keys. */
  private frameMs = FRAME_MS;
  private spinner: NodeJS.Timeout | undefined;

  constructor(
    private readonly terminal: Terminal,
    private readonly input: (width: number) => InputRows,
  ) {
    this.markdown = new MarkdownStream(terminal.hasColours);
  }

  print(lines: string): void {
    this.unprinted += lines;
    this.endsInBlank = lines === '\n' || lines.endsWith('\n\n');
    this.redraw();
  }

  wrap(text: string): string {
    const { columns } = this.terminal.screen;
    const rows = text.split('\n').flatMap((line) => {
      // A line that is indented, or is a row of a table, continues under its last cell.
      const [head = ''] = /^(.*\S {2,}(?=\S)| *)/.exec(line) ?? [];
      const indent = visibleWidth(head);
      if (indent > columns * 0.7) return wrapTextWithAnsi(line, columns);
      const wrapped = wrapTextWithAnsi(line.slice(head.length), columns - indent);
      return wrapped.map((row, at) => (at === 0 ? head : ' '.repeat(indent)) + row);
    });
    return rows.join('\n');
  }

  /** Prints rows with a blank line before and after them, once no reply is streaming. */
  paragraph(rows: string[]): void {
    if (this.markdown.isEmpty) this.printRows([...(this.endsInBlank ? [] : ['']), ...rows, '']);
    else this.afterReply.push(...rows);
    this.redraw();
  }

  /** Leaves a blank line, unless there is one. */
  gap(): void {
    if (!this.endsInBlank) this.print('\n');
  }

  reply(piece: string): void {
    if (this.startsReply) this.gap();
    this.startsReply = false;
    this.markdown.add(piece);
    this.status('Writing');
  }

  endReply(): void {
    this.startsReply = true;
    const width = this.terminal.screen.columns;
    this.printRows(this.markdown.takeAll(width));
    if (this.afterReply.length > 0) this.paragraph(this.afterReply.splice(0));
  }

  status(text: string): void {
    if (this.activity) this.activity.text = text.trim();
    this.redraw();
  }

  /** Shows a spinner, the status and the time that has passed, or stops showing them. */
  setBusy(isBusy: boolean): void {
    clearInterval(this.spinner);
    this.activity = isBusy ? { text: '', since: performance.now() } : undefined;
    if (isBusy) this.spinner = setInterval(() => this.redraw(), SPINNER_MS).unref();
    this.redraw();
  }

  redraw(): void {
    this.frame ??= setTimeout(() => {
      const start = performance.now();
      this.draw();
      this.frameMs = Math.max(FRAME_MS, 4 * (performance.now() - start));
    }, this.frameMs);
  }

  /** Prints all that waits, and removes the footer from the screen. */
  remove(): void {
    this.endReply();
    clearTimeout(this.frame);
    this.frame = undefined;
    this.terminal.control(this.erased() + this.unprinted);
    [this.unprinted, this.drawn, this.widthsAbove] = ['', '', []];
    this.endsInBlank = false;
  }

  private printRows(rows: string[]): void {
    if (rows.length > 0) this.print(`${rows.join('\n')}\n`);
  }

  private draw(): void {
    const { columns, rows: height } = this.terminal.screen;
    this.printRows(this.markdown.takeFinished(columns));
    this.frame = undefined;
    if (this.terminal.live !== this) return;

    const all = this.rows(columns);
    // A row that has scrolled off the screen cannot be erased, so the footer is never taller than the screen.
    const cursorAt = all.findIndex((row) => row.includes(CURSOR_MARKER));
    const first = Math.min(cursorAt, Math.max(0, all.length - height));
    const rows = all.slice(first, first + height);
    const above = cursorAt - first;
    const [beforeCursor = ''] = rows[above]?.split(CURSOR_MARKER) ?? [];
    const shown = rows.map((row) => fitted(row.replace(CURSOR_MARKER, ''), columns));
    const toCursor = `${up(rows.length - 1 - above)}\x1b[${visibleWidth(beforeCursor) + 1}G`;
    const drawn = `${WRAP_OFF}${shown.join('\r\n')}${toCursor}${WRAP_ON}`;
    if (drawn === this.drawn && this.unprinted === '') return;

    this.terminal.control(FRAME_START + this.erased() + this.unprinted + drawn + FRAME_END);
    [this.unprinted, this.drawn, this.widthsAbove] = ['', drawn, shown.slice(0, above).map(visibleWidth)];
  }

  private rows(width: number): string[] {
    const { rows, isAnswer } = this.input(width);
    const reply = this.markdown.rows(width);
    if (isAnswer) return [...reply, ...rows];
    const gap = reply.length === 0 && this.endsInBlank ? [] : [''];
    const waiting = this.afterReply.length > 0 ? [...this.afterReply, ''] : [];
    return [...reply, ...gap, ...waiting, ...this.statusRows(width), ...rows];
  }

  private statusRows(width: number): string[] {
    if (!this.activity) return [];
    const { terminal } = this;
    const elapsed = performance.now() - this.activity.since;
    const spinner = SPINNER.charAt(Math.floor(elapsed / SPINNER_MS) % SPINNER.length);
    const clock = ` (${Math.floor(elapsed / 1000)} s)`;
    const text = fitted(oneLine(this.activity.text || 'Working', 1000), width - clock.length - 2);
    return [`${terminal.paint(spinner, 'cyan')} ${text}${terminal.paint(clock, 'dim')}`, ''];
  }

  /** Moves to the footer's first row, and clears from there. A window that was made narrower has wrapped the rows. */
  private erased(): string {
    if (this.drawn === '') return '';
    const { columns } = this.terminal.screen;
    const rows = this.widthsAbove.reduce((sum, width) => sum + Math.max(1, Math.ceil(width / columns)), 0);
    // Clearing from the screen's first cell would make tmux copy the screen to the scrollback. So start at the second.
    return `${up(rows)}\r\x1b[K\x1b[C\x1b[J\r`;
  }
}

function up(rows: number): string {
  return rows > 0 ? `\x1b[${rows}A` : '';
}

function fitted(row: string, width: number): string {
  return visibleWidth(row) > width ? truncateToWidth(row, Math.max(width, 1), '…') : row;
}
