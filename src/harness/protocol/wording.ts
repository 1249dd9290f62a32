/** `1 file`, `2 files`. */
export function pluralize(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Names up to `most` paths, and counts the rest. `paths` may be only the first few of `count`. */
export function formatList(paths: readonly string[], count = paths.length, most = 3): string {
  const named = paths.slice(0, most);
  return named.join(', ') + (count > named.length ? ` and ${count - named.length} more` : '');
}

/** `512 bytes`, `1.5 MiB`. */
export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return power === 0 ? pluralize(bytes, 'byte') : `${(bytes / 1024 ** power).toFixed(1)} ${'KMG'.charAt(power - 1)}iB`;
}

/** `$1.50`, `$0.012`. An amount that is not zero never reads as zero. */
export function formatDollars(usd: number): string {
  if (usd > 0 && usd < 0.0001) return 'under $0.0001';
  return `$${usd.toLocaleString('en-US', { minimumFractionDigits: 2, maximumFractionDigits: usd < 1 ? 4 : 2 })}`;
}

/** How the reason for leaving a secret out begins. */
export const WITHHELD = 'withheld as a secret';

export function isWithheld({ reason }: { reason: string }): boolean {
  return reason.startsWith(WITHHELD);
}
