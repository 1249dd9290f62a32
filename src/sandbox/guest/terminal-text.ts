/* eslint-disable no-control-regex -- control characters are this file's subject */

const MAX_LINE_BYTES = 64 * 1024;
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f]/g;
/** A control sequence, a string (such as a window title) up to its terminator or the line's end, or a short escape. */
const ESCAPE =
  /\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|[\]PX^_][^\x07\x1b\n]{0,2048}(?:\x07|(?=[\x1b\n]))|(?![[\]PX^_])[ -/]{0,4}[0-~])/y;
const UNFINISHED_ESCAPE = /\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|[\]PX^_][^\x07\x1b\n]{0,2048}|[ -/]{0,4})$/y;

/**
 * Reduces a stream to what a terminal would leave of it: no escapes, and only the last frame of a line that is drawn
 * again. Text is bytes held in Latin-1 strings, so a chunk may end anywhere, even inside a character.
 */
export class TerminalText {
  private line = '';
  private escape = '';
  private atLineStart = false;
  private redrawn = false;

  /** Returns the text that can no longer change. */
  push(chunk: string): string {
    const text = this.escape + chunk;
    this.escape = '';
    let settled = '';
    for (let at = 0; at < text.length;) {
      CONTROL.lastIndex = at;
      const control = CONTROL.exec(text)?.index ?? text.length;
      if (control > at) settled += this.print(text.slice(at, control));
      at = control < text.length ? this.obey(text, control) : control;
    }
    return settled;
  }

  /** Returns the unfinished last line, or `''` if it has been redrawn, as a progress bar is. */
  peek(): string {
    return this.redrawn ? '' : this.line;
  }

  end(): string {
    return this.line;
  }

  private print(text: string): string {
    if (this.atLineStart && !text.startsWith('\n')) this.line = '';
    this.atLineStart = false;
    let cut = text.lastIndexOf('\n') + 1;
    if (cut === 0 && this.line.length + text.length <= MAX_LINE_BYTES) {
      this.line += text;
      return '';
    }
    cut ||= text.length;
    const settled = this.line + text.slice(0, cut);
    this.line = text.slice(cut);
    this.redrawn = false;
    return settled;
  }

  /** Acts on the control character at `at`, and returns where the text goes on. */
  private obey(text: string, at: number): number {
    if (text[at] === '\r') this.atLineStart = this.redrawn = true;
    if (text[at] === '\b' && !this.atLineStart) this.eraseCharacter();
    // Lists such as `find -print0` must not run together.
    if (text[at] === '\0' && !this.atLineStart && this.line.length < MAX_LINE_BYTES) this.line += ' ';
    if (text[at] !== '\x1b') return at + 1;

    ESCAPE.lastIndex = UNFINISHED_ESCAPE.lastIndex = at;
    const sequence = ESCAPE.exec(text)?.[0];
    if (sequence === undefined) {
      if (!UNFINISHED_ESCAPE.test(text)) return at + 1;
      this.escape = text.slice(at);
      return text.length;
    }
    if (/^\x1b\[[01]?G$/.test(sequence)) this.atLineStart = this.redrawn = true;
    if (sequence === '\x1b[2K' || (this.atLineStart && /^\x1b\[0?K$/.test(sequence))) this.line = '';
    return at + sequence.length;
  }

  private eraseCharacter(): void {
    let start = this.line.length - 1;
    while (start > 0 && (this.line.charCodeAt(start) & 0xc0) === 0x80) start--;
    this.line = this.line.slice(0, Math.max(start, 0));
    this.redrawn = true;
  }
}
