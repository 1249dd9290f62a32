/** The largest image that the strictest provider takes: 5 MB once in base64, and 8,000 pixels a side. */
const MAX_BYTES = 3_750_000;
const MAX_SIDE = 8000;

/** The package file-type is too loose for this: it takes any text that starts with `GIF` for an image. */
const SIGNATURES: [string, RegExp][] = [
  ['image/png', /^89504e470d0a1a0a/],
  ['image/jpeg', /^ffd8ff/],
  ['image/gif', /^474946383[79]61/],
  ['image/webp', /^52494646.{8}57454250/],
];

export interface Image {
  mediaType: string;
  width: number;
  height: number;
}

/**
 * Identifies an image by its bytes. Returns `undefined` unless they start like a PNG, JPEG, GIF or WebP. A `fault` says
 * why the image cannot be sent to a model, worded to follow the file's name in a sentence.
 */
export async function inspectImage(bytes: Uint8Array): Promise<Image | { fault: string } | undefined> {
  const start = Buffer.from(bytes.subarray(0, 12)).toString('hex');
  const mediaType = SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
  if (!mediaType) return undefined;
  if (bytes.length > MAX_BYTES) return { fault: `has ${bytes.length} bytes, and an image may have ${MAX_BYTES}` };
  const { imageSize } = await import('image-size');
  try {
    const { width, height } = imageSize(bytes);
    if (width > MAX_SIDE || height > MAX_SIDE) {
      return { fault: `is ${width}×${height} pixels, and a side may have ${MAX_SIDE}` };
    }
    if (width > 0 && height > 0) return { mediaType, width, height };
  } catch {
    // Reported below.
  }
  return { fault: `is a damaged ${mediaType}` };
}
