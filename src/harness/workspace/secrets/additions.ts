import type { Redactor } from './redactor';

/** The first secret, or else marker, that a file holds more often after a change than before it. */
export function addedTo(
  redactor: Redactor,
  before: Buffer,
  after: Buffer,
): { secret: string | undefined; marker: string | undefined } {
  const found = redactor.find(readable(after));
  const earlier = found.length > 0 ? redactor.find(readable(before)) : [];
  const firstAdded = (asMarker: boolean): string | undefined => {
    const balance = new Map<string, number>();
    const count = (items: typeof found, step: number): void => {
      for (const { marker, isMarker } of items)
        if (isMarker === asMarker) balance.set(marker, (balance.get(marker) ?? 0) + step);
    };
    count(found, 1);
    count(earlier, -1);
    return [...balance].find(([, added]) => added > 0)?.[0];
  };
  return { secret: firstAdded(false), marker: firstAdded(true) };
}

/** Without its zero bytes, ASCII in UTF-16 reads like UTF-8. */
function readable(bytes: Buffer): string {
  return bytes.toString().replaceAll('\0', '');
}
