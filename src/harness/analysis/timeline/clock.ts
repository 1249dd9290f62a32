export interface Period {
  at: number;
  until: number;
}

/** Maps Unix time to the time that has passed within these periods. */
export function clockOf(periods: Period[]): (at: number) => number {
  let passed = 0;
  const busy = union(periods).map((period) => {
    const before = passed;
    passed += period.until - period.at;
    return { ...period, before };
  });
  return (at) => {
    let [low, high] = [0, busy.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if ((busy[middle]?.at ?? 0) <= at) low = middle;
      else high = middle;
    }
    const period = busy[low];
    return period ? period.before + Math.max(0, Math.min(at, period.until) - period.at) : 0;
  };
}

/** How long at least one of them was under way. */
export function lengthOf(periods: Period[]): number {
  return union(periods).reduce((sum, { at, until }) => sum + until - at, 0);
}

function union(periods: Period[]): Period[] {
  const merged: Period[] = [];
  for (const { at, until } of periods.filter((each) => each.until > each.at).sort((a, b) => a.at - b.at)) {
    const last = merged.at(-1);
    if (last && at <= last.until) last.until = Math.max(last.until, until);
    else merged.push({ at, until });
  }
  return merged;
}
