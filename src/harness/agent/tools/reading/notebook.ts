import { stripVTControlCharacters } from 'node:util';
import * as z from 'zod';
import { firstBytes, shorten } from '../../../../base/text/cut';
import type { ToolOutput } from '../../turn';
import { LINE_BYTES, pageOf, type PageRequest } from './lines';

const MAX_CHARACTERS = 20_000_000;
const OUTPUT_END_BYTES = 500;
const MAX_OUTPUTS = 10;

const multiline = z.union([z.string(), z.array(z.string()).transform((lines) => lines.join(''))]);
const outputSchema = z.object({
  text: multiline.optional(),
  data: z.record(z.string(), z.unknown()).default({}),
  ename: z.string().optional(),
  evalue: z.string().default(''),
  traceback: z.array(z.string()).default([]),
});
const cellSchema = z.object({
  cell_type: z.string().max(40),
  source: multiline,
  outputs: z.array(outputSchema).default([]),
  attachments: z.record(z.string(), z.unknown()).nullish(),
});
type Cell = z.infer<typeof cellSchema>;

/** A page of a notebook's cells, or of its JSON if it cannot be shown as cells. */
export function notebookPage(text: string, request: PageRequest): ToolOutput {
  const cells = text.length <= MAX_CHARACTERS ? cellsOf(text) : undefined;
  if (!cells) {
    const page = pageOf(text, request);
    return { ...page, text: `[Shown raw: this is too large, or not a valid notebook of format 4.]\n${page.text}` };
  }
  const sourceLines = text.split('\n').flatMap((line, index) => (/^ {1,12}"source": /.test(line) ? [index + 1] : []));
  const rows = cells.flatMap((cell, index) => {
    const place = sourceLines.length === cells.length ? `, raw line ${sourceLines[index]}` : '';
    return [`[Cell ${index + 1}: ${cell.cell_type}${place}]`, ...contentOf(cell)];
  });
  const lines = rows
    .flatMap((row) => row.replace(/\r?\n$/, '').split(/\r?\n/))
    .map((line) => shorten(line, LINE_BYTES - 3));
  const page = pageOf(`${lines.join('\n')}\n`, request);
  const note = `[A notebook of ${cells.length} cells. To edit it, or to see what is cut, read its JSON with raw: true.]`;
  return { ...page, text: `${note}\n${page.text}` };
}

function cellsOf(text: string): Cell[] | undefined {
  try {
    const { cells } = z.object({ cells: z.custom<unknown[]>(Array.isArray) }).parse(JSON.parse(text));
    return cells.map((cell) => cellSchema.parse(cell));
  } catch {
    return undefined;
  }
}

function contentOf({ source, outputs, attachments }: Cell): string[] {
  return [
    source,
    ...Object.keys(attachments ?? {}).map((name) => `[Attachment, not shown: ${name}]`),
    ...outputs.slice(0, MAX_OUTPUTS).flatMap(describeOutput),
    ...(outputs.length > MAX_OUTPUTS ? [`[${outputs.length - MAX_OUTPUTS} more outputs]`] : []),
  ];
}

function describeOutput({ text, data, ename, evalue, traceback }: Cell['outputs'][number]): string[] {
  if (ename !== undefined) return [`[Error: ${ename}]`, bothEnds(traceback.join('\n') || evalue)];
  const others = Object.keys(data).filter((type) => type !== 'text/plain');
  const plain = text ?? multiline.safeParse(data['text/plain']).data;
  return [
    `[Output${others.length > 0 ? `; not shown: ${others.join(', ')}` : ''}]`,
    ...(plain ? [bothEnds(plain)] : []),
  ];
}

function bothEnds(coloured: string): string {
  const text = stripVTControlCharacters(coloured);
  const cut = Buffer.byteLength(text) - 2 * OUTPUT_END_BYTES;
  if (cut <= 0) return text;
  const tail = Buffer.from(text)
    .subarray(-OUTPUT_END_BYTES)
    .toString()
    .replace(/^\uFFFD+/, '');
  return `${firstBytes(text, OUTPUT_END_BYTES)}\n[${cut} bytes cut]\n${tail}`;
}
