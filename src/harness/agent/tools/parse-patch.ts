import { quote } from '../../../base/text/cut';
import { ToolRefusal } from '../tool';

export type PatchSection =
  | { kind: 'add'; path: string; content: string }
  | { kind: 'delete'; path: string }
  | { kind: 'update'; path: string; moveTo?: string; hunks: PatchHunk[] };

export interface PatchHunk {
  /** The text after each `@@`: lines that come before the hunk, outermost first. */
  anchors: string[];
  lines: { sign: ' ' | '-' | '+'; text: string }[];
  atEnd: boolean;
}

interface Line {
  number: number;
  text: string;
}

const FILE_HEADER = /^\*\*\* (Add|Update|Delete) File:(.*)$/;
const MOVE = '*** Move to:';
const MAX_PARTS = 1000;

/** A patch without its last line may have been cut short, so it is refused rather than applied in part. */
export function parsePatch(patch: string): PatchSection[] {
  const lines = patch
    .trim()
    .split(/\r?\n/)
    .map((text, index) => ({ number: index + 1, text }));
  if (lines.shift()?.text.trim() !== '*** Begin Patch') refuse('The first line must be "*** Begin Patch".');
  if (lines.pop()?.text.trim() !== '*** End Patch') refuse('The last line must be "*** End Patch".');

  const groups: { header: Line; body: Line[] }[] = [];
  for (const line of lines) {
    const group = groups.at(-1);
    if (FILE_HEADER.test(line.text)) groups.push({ header: line, body: [] });
    else if (group) group.body.push(line);
    else if (line.text !== '') unexpected(line, '"*** Add File: ", "*** Update File: " or "*** Delete File: "');
  }
  if (groups.length === 0) refuse('The patch names no file.');
  const sections = groups.map(({ header, body }) => parseSection(header, body));
  const parts = sections.reduce((sum, section) => sum + ((section.kind === 'update' && section.hunks.length) || 1), 0);
  if (parts > MAX_PARTS) refuse(`The patch has over ${MAX_PARTS} hunks. Send it in parts.`);
  return sections;
}

function parseSection(header: Line, body: Line[]): PatchSection {
  const [, action, name = ''] = FILE_HEADER.exec(header.text) ?? [];
  const path = name.trim() || unexpected(header, 'a path after the colon');
  while (body.at(-1)?.text === '') body.pop();
  const [first] = body;
  if (action === 'Delete') return first ? unexpected(first, 'the next file') : { kind: 'delete', path };
  if (action === 'Add') {
    const added = body.map((line) => (/^(\+|$)/.test(line.text) ? line.text.slice(1) : unexpected(line, '"+"')));
    return { kind: 'add', path, content: added.map((text) => `${text}\n`).join('') };
  }
  if (!first?.text.startsWith(MOVE)) return { kind: 'update', path, hunks: parseHunks(body) };
  const moveTo = first.text.slice(MOVE.length).trim() || unexpected(first, 'a path after the colon');
  return { kind: 'update', path, moveTo, hunks: parseHunks(body.slice(1)) };
}

function parseHunks(body: Line[]): PatchHunk[] {
  const hunks: PatchHunk[] = [];
  // An empty line inside a hunk is a context line that lacks its leading space. At a hunk's end it is only a separator.
  let emptyLines = 0;
  for (const line of body) {
    const { text } = line;
    if (text === '') {
      emptyLines++;
      continue;
    }
    const opens = text.startsWith('@@');
    let hunk = hunks.at(-1);
    if (!hunk || (opens && hunk.lines.length > 0)) hunks.push((hunk = { anchors: [], lines: [], atEnd: false }));
    const sign = text[0];
    if (opens) {
      // The line numbers of a unified diff mean nothing here.
      const anchor = /^@@ -\d[\d,]* \+\d[\d,]* @@/.test(text) ? '' : text.replace(/^@@|@@$/g, '').trim();
      if (anchor) hunk.anchors.push(anchor);
    } else if (text.trimEnd() === '*** End of File') hunk.atEnd = true;
    else if (sign === ' ' || sign === '-' || sign === '+') {
      for (; emptyLines > 0; emptyLines--) hunk.lines.push({ sign: ' ', text: '' });
      hunk.lines.push({ sign, text: text.slice(1) });
    } else unexpected(line, '"@@", a space, "-" or "+"');
    emptyLines = 0;
  }
  return hunks.filter(({ lines }) => lines.length > 0);
}

function unexpected({ number, text }: Line, wanted: string): never {
  refuse(`Line ${number} of the patch is ${quote(text)}. Expected ${wanted}.`);
}

function refuse(reason: string): never {
  throw new ToolRefusal(reason);
}
