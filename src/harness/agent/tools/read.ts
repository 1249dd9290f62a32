import * as z from 'zod';
import { decodeText, UNKNOWN_ENCODING, UNKNOWN_ENCODING_NOTE } from '../../../base/files/encoding';
import { inspectImage } from '../../../base/files/image';
import { ToolRefusal, type Tool } from '../turn';
import { encodingsOf } from './editing/save';
import { binaryKind } from './reading/binary-kind';
import { DEFAULT_LINES, pageOf } from './reading/lines';
import { notebookPage } from './reading/notebook';
import { isPdf, pdfPages } from './reading/pdf';
import { filePath } from './schemas';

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
  async run(args, { sandbox, outside, signal }) {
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
    const decoded = await decodeText(bytes, () => encodingsOf(args.path, { sandbox, outside }));
    if (!decoded) {
      throw new ToolRefusal(
        `${args.path} is a binary file of ${bytes.length} bytes (${binaryKind(args.path, bytes)}). Inspect it with bash, e.g. od -c.`,
      );
    }
    const page = (!args.raw && /\.ipynb$/i.test(args.path) ? notebookPage : pageOf)(decoded.text, args);
    return decoded.encoding === UNKNOWN_ENCODING ? { ...page, text: `${page.text}\n${UNKNOWN_ENCODING_NOTE}` } : page;
  },
};
