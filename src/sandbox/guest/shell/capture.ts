import { StringDecoder } from 'node:string_decoder';
import type { ShellResult } from '../../sandbox';
import { OUTPUT_HEAD_BYTES, OUTPUT_TAIL_BYTES } from '../../wire/messages';
import { OutputFile } from './output-file';
import { TerminalText } from './terminal-text';

const KEPT_BYTES = OUTPUT_HEAD_BYTES + OUTPUT_TAIL_BYTES;
const LIVE_MS = 50;
const LIVE_BYTES = 16 * 1024;
/** How far a cut moves to fall between lines. */
const LINE_SEARCH_BYTES = 500;

/** Takes any amount of a command's output in constant memory. Strings here hold bytes, as in TerminalText. */
export class Capture {
  private readonly terminal = new TerminalText();
  private readonly decoder = new StringDecoder();
  private head = '';
  private tail = '';
  private total = 0;
  private file: OutputFile | undefined;
  private unshown = 0;
  /** The start of the unfinished line, as far as it has been shown. */
  private shownAhead = '';
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly folder: string,
    private readonly onLive: (text: string) => void,
  ) {}

  push(bytes: Buffer): void {
    this.keep(this.terminal.push(bytes.toString('latin1')));
    this.timer ??= setTimeout(() => this.show(this.terminal.peek()), LIVE_MS);
  }

  end(): Pick<ShellResult, 'head' | 'tail' | 'omittedBytes' | 'outputFile'> {
    this.keep(this.terminal.end());
    this.show('');
    if (!this.file) return { head: toBytes(this.head).toString(), tail: '', omittedBytes: 0 };
    this.file.close();
    const head = this.head.slice(0, cutNear(this.head, OUTPUT_HEAD_BYTES, -1));
    const tail = this.tail.slice(cutNear(this.tail, this.tail.length - OUTPUT_TAIL_BYTES, 1));
    return {
      head: toBytes(head).toString(),
      tail: toBytes(tail).toString(),
      omittedBytes: this.total - head.length - tail.length,
      outputFile: this.file.path,
    };
  }

  private keep(text: string): void {
    this.total += text.length;
    this.unshown += text.length;
    if (!this.file && this.total > KEPT_BYTES) {
      this.file = new OutputFile(this.folder);
      this.file.write(toBytes(this.head));
    }
    if (this.file?.open) this.file.write(toBytes(text));
    if (this.head.length < KEPT_BYTES) this.head += text.slice(0, KEPT_BYTES - this.head.length);
    this.tail = (text.length >= KEPT_BYTES ? text : this.tail + text).slice(-KEPT_BYTES);
  }

  private show(unfinishedLine: string): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    let text = this.tail.slice(Math.max(0, this.tail.length - this.unshown)) + unfinishedLine;
    if (text === '') return;
    if (text.startsWith(this.shownAhead)) text = text.slice(this.shownAhead.length);
    else text = `\n${text}`;
    if (text.length > LIVE_BYTES) text = `\n[...]\n${text.slice(cutNear(text, text.length - LIVE_BYTES, 1))}`;
    this.unshown = 0;
    this.shownAhead = unfinishedLine;
    if (text !== '') this.onLive(this.decoder.write(toBytes(text)));
  }
}

/** A place at or beyond `at` that starts a line if one is near, and otherwise a character. */
export function cutNear(text: string, at: number, direction: 1 | -1): number {
  for (let step = 0; step < LINE_SEARCH_BYTES; step++) {
    if (text[at + step * direction - 1] === '\n') return at + step * direction;
  }
  let cut = at;
  while (Math.abs(cut - at) < 3 && (text.charCodeAt(cut) & 0xc0) === 0x80) cut += direction;
  return cut;
}

function toBytes(text: string): Buffer {
  return Buffer.from(text, 'latin1');
}
