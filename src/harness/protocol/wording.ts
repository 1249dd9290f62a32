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

/** `12 ms`, `1.5 s`, `2 min 5 s`, `1 h 20 min`. */
export function formatDuration(milliseconds: number): string {
  if (milliseconds < 999.5) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 59_950) return `${(milliseconds / 1000).toFixed(1)} s`;
  const seconds = Math.round(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
