import { extname } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import * as z from 'zod';
import { decodeText, UNKNOWN_ENCODING, UNKNOWN_ENCODING_NOTE } from '../../../base/files/encoding';
import { inspectImage } from '../../../base/files/image';
import { firstBytes, shorten } from '../../../base/text/cut';
import { filePath, ToolRefusal, type Tool, type ToolOutput } from '../tool';
import { DEFAULT_LINES, LINE_BYTES, pageOf, type PageRequest } from './reading/pages';
import { isPdf, pdfPages } from './reading/pdf';
import { encodingsOf } from './text-files';

const IMAGE_NAME = /\.(png|jpe?g|gif|webp)$/i;

const schema = z.strictObject({
  path: filePath,
  offset: z.int().min(0).optional().describe('First line, from 1'),
  limit: z.int().min(1).optional().describe(`Number of lines, default ${DEFAULT_LINES}`),
  raw: z.boolean().optional(),
});

type Args = z.infer<typeof schema>;

export const read: Tool<Args> = {
  name: 'read',
  description:
    'Read text, an image, a PDF (offset is the page) or a notebook (raw: its JSON). ' +
    'Each line is shown as number|text; the number and bar are not part of the file. ' +
    "Paths are relative to the project's root, or absolute.",
  schema,
  readOnly: true,
  subagents: 'all',
  async run(args, { sandbox, encodingHints, signal }) {
    const { bytes } = await sandbox.readFile(args.path);
    if (!args.raw && isPdf(args.path, bytes)) return pdfPages(bytes, args, signal);
    const image = await inspectImage(bytes);
    if (image && 'fault' in image) {
      throw new ToolRefusal(`${args.path} ${image.fault}. To see it, make a smaller or repaired copy with bash.`);
    }
    if (image) {
      const { mediaType, width, height } = image;
      return { status: 'ok', text: `[${mediaType}, ${width}×${height} pixels]`, images: [{ mediaType, bytes }] };
    }
    if (IMAGE_NAME.test(args.path)) {
      throw new ToolRefusal(
        `The ${bytes.length} bytes of ${args.path} are not a PNG, JPEG, GIF or WebP image. Inspect them with bash.`,
      );
    }
    const decoded = await decodeText(bytes, () => encodingsOf(args.path, { sandbox, encodingHints }));
    if (!decoded) {
      throw new ToolRefusal(
        `${args.path} is a binary file of ${bytes.length} bytes (${binaryKind(args.path, bytes)}). Inspect it with bash, e.g. od -c.`,
      );
    }
    const page = (!args.raw && /\.ipynb$/i.test(args.path) ? notebookPage : pageOf)(decoded.text, args);
    return decoded.encoding === UNKNOWN_ENCODING ? { ...page, text: `${page.text}\n${UNKNOWN_ENCODING_NOTE}` } : page;
  },
};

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
function notebookPage(text: string, request: PageRequest): ToolOutput {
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

/** Matched against the first bytes, in hexadecimal. */
const SIGNATURES: [RegExp, string][] = [
  [/^504b0[35]0[46]/, 'a ZIP archive'],
  [/^1f8b/, 'gzip data'],
  [/^425a68/, 'bzip2 data'],
  [/^fd377a585a00/, 'xz data'],
  [/^28b52ffd/, 'Zstandard data'],
  [/^377abcaf271c/, 'a 7z archive'],
  [/^.{514}7573746172/, 'a tar archive'],
  [/^255044462d/, 'a PDF'],
  [/^53514c69746520666f726d6174/, 'an SQLite database'],
  [/^50415231/, 'a Parquet table'],
  [/^d0cf11e0/, 'an older Office document'],
  [/^7f454c46/, 'an ELF program or library'],
  [/^c[ef]faedfe/, 'a Mach-O program or library'],
  [/^cafebabe/, 'a Java class or a universal Mach-O program'],
  [/^4d5a/, 'a Windows program or library'],
  [/^0061736d/, 'a WebAssembly module'],
  [/^(774f46(46|32)|4f54544f|0001000000)/, 'a font'],
  [/^(49492a00|4d4d002a)/, 'a TIFF image'],
  [/^(494433|4f676753|664c6143|52494646.{8}57415645)/, 'audio'],
  [/^(.{8}66747970|1a45dfa3)/, 'a media container'],
];

function binaryKind(path: string, bytes: Uint8Array): string {
  const start = Buffer.from(bytes.subarray(0, 262)).toString('hex');
  const kind = SIGNATURES.find(([signature]) => signature.test(start))?.[1] ?? 'of unknown type';
  const isOffice = kind === 'a ZIP archive' && /^\.(docx|xlsx|pptx|od[tsp])$/i.test(extname(path));
  return isOffice ? 'an office document, which is a ZIP archive of XML files' : kind;
}
