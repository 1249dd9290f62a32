import type { MarkdownTheme } from '@earendil-works/pi-tui';
import picocolors from 'picocolors';
import { Markdown } from './tui';

/** What would start an entity, a comment or a link's definition. Rendering would decode the first, and hide the others. */
const HIDING_MARKS = /&(?=#|\w+;)|<(?=!--)|(?<=\]):/g;
/** Each such mark passes through the renderer as this private-use character plus its own code. */
const STAND_IN = 0xe000;
const STAND_INS = /[\ue026\ue03a\ue03c]/g;

/** Lays out a reply as Markdown while it streams. Its text must have passed `visible`. */
export class MarkdownStream {
  private readonly theme: MarkdownTheme;
  private text = '';

  constructor(hasColours: boolean) {
    const { bold, cyan, dim, italic, strikethrough, underline } = picocolors.createColors(hasColours);
    this.theme = {
      bold,
      italic,
      underline,
      heading: bold,
      strikethrough: hasColours ? strikethrough : (text) => `~~${text}~~`,
      code: hasColours ? cyan : (text) => `\`${text}\``,
      codeBlock: String,
      codeBlockBorder: dim,
      codeBlockIndent: '',
      hr: dim,
      link: String,
      linkUrl: dim,
      listBullet: dim,
      quote: String,
      quoteBorder: dim,
      // A link is shown with its address, and is not made clickable.
      resolveLink: () => undefined,
    };
  }

  get isEmpty(): boolean {
    return this.text === '';
  }

  add(piece: string): void {
    this.text += piece;
  }

  /** Removes the blocks that no further text can change, and returns their rows. */
  takeFinished(width: number): string[] {
    const finished = this.text.slice(0, lastBlockStart(this.text));
    this.text = this.text.slice(finished.length);
    return finished.trim() === '' ? [] : [...this.render(finished, width), ''];
  }

  takeAll(width: number): string[] {
    const rows = this.rows(width);
    this.text = '';
    return rows;
  }

  /** The rows of all that has not been taken. */
  rows(width: number): string[] {
    return this.render(this.text, width);
  }

  private render(text: string, width: number): string[] {
    const shifted = (by: number) => (mark: string) => String.fromCharCode(mark.charCodeAt(0) + by);
    const source = text.replace(/^\n+/, '').trimEnd().replace(HIDING_MARKS, shifted(STAND_IN));
    const options = { renderLatex: false, preserveOrderedListMarkers: true, preserveBackslashEscapes: true };
    const rows = new Markdown(source, 0, 0, this.theme, undefined, options).render(width);
    return rows.map((row) => row.trimEnd().replace(STAND_INS, shifted(-STAND_IN)));
  }
}

/** The offset of the last line that surely starts a block: it is outside a code fence, not indented, and after a blank line. */
function lastBlockStart(text: string): number {
  let [start, offset, fence, followsBlank] = [0, 0, '', false];
  for (const line of text.split('\n')) {
    if (!fence && followsBlank && /^\S/.test(line)) start = offset;
    const [, marks = '', rest = ''] = /^\s*(`{3,}|~{3,})(.*)/.exec(line) ?? [];
    if (!fence) fence = marks;
    else if (marks.startsWith(fence) && rest.trim() === '') fence = '';
    followsBlank = line.trim() === '';
    offset += line.length + 1;
  }
  return start;
}
