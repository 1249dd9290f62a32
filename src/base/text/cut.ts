/** The longest start of a text that fits in this many bytes of UTF-8. It never ends inside a character. */
export function firstBytes(text: string, maxBytes: number): string {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(Math.min(maxBytes, text.length * 3)));
  return text.slice(0, read);
}

/** Keeps both ends of a text that is longer than `maxBytes`, with a note between them that counts toward the limit. */
export function cutMiddle(text: string, maxBytes: number): string {
  const bytes = Buffer.from(text);
  if (bytes.length <= maxBytes) return text;
  const note = (omitted: number): string => `\n[${omitted} bytes cut here. Ask for less at a time to see them.]\n`;
  const half = Math.max(0, Math.floor((maxBytes - note(bytes.length).length) / 2));
  const head = firstBytes(text, half);
  let tailStart = bytes.length - half;
  // Skips UTF-8 continuation bytes, so that the tail starts at a whole character.
  while (((bytes[tailStart] ?? 0) & 0xc0) === 0x80) tailStart++;
  return head + note(tailStart - Buffer.byteLength(head)) + bytes.toString('utf8', tailStart);
}

/** Joins the two ends of a command's output. If bytes were left out between them, a note says so and adds `advice`. */
export function joinOutput(
  { head, tail, omittedBytes }: { head: string; tail: string; omittedBytes: number },
  advice = '',
): string {
  return omittedBytes > 0 ? `${head}\n[${omittedBytes} bytes cut here.${advice}]\n${tail}` : head + tail;
}

export function shorten(text: string, maxBytes: number): string {
  const start = firstBytes(text, maxBytes);
  return start === text ? text : `${start}…`;
}

/** Quotes the start of a text, to repeat the model's own words back to it. */
export function quote(text: string): string {
  return JSON.stringify(shorten(text, 80));
}

/**
 * Returns the largest cap for which `sizes`, each cut down to the cap, add up to at most `total`. Returns Infinity if
 * they fit uncut.
 */
export function fairShare(sizes: number[], total: number): number {
  let left = total;
  for (const [index, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (sizes.length - index));
    if (size > share) return share;
    left -= size;
  }
  return Infinity;
}
