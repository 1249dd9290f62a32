/**
 * The best `count` items whose paths hold the query's characters in order, whatever their case. Equal matches keep
 * their order. fuzzysort would shuffle those, and rank `c/a/r/t.js` above `mycart.js` for `cart`.
 */
export function bestMatches<Item>(
  items: readonly Item[],
  query: string,
  pathOf: (item: Item) => string,
  count: number,
): Item[] {
  const wanted = query.toLowerCase();
  return items
    .map((item) => ({ item, cost: costOf(pathOf(item).toLowerCase(), wanted) }))
    .filter(({ cost }) => cost < Infinity)
    .sort((a, b) => a.cost - b.cost)
    .slice(0, count)
    .map(({ item }) => item);
}

/**
 * Ranks a match; lower is better. A match in the file name beats one across folders, and an unbroken match beats a
 * scattered one. Among equals, the shorter path wins.
 */
function costOf(path: string, query: string): number {
  if (query === '') return 0;
  const breaks = breaksIn(path, query);
  if (breaks === Infinity) return Infinity;
  const name = path.slice(path.lastIndexOf('/', path.length - 2) + 1);
  const breaksInName = breaksIn(name, query);
  const rank = [
    name === query || path === query,
    name.startsWith(query) || path.startsWith(query),
    name.includes(query),
    path.includes(query),
    breaksInName < Infinity,
    true,
  ].indexOf(true);
  return rank * 1e6 + (rank < 4 ? 0 : Math.min(breaks, breaksInName)) * 1e3 + path.length;
}

function breaksIn(text: string, query: string): number {
  let next = 0;
  let breaks = 0;
  for (const character of query) {
    const at = text.indexOf(character, next);
    if (at === -1) return Infinity;
    if (at > next) breaks++;
    next = at + character.length;
  }
  return breaks;
}
