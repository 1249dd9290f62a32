/** The doctor's word on one part. `skipped`: it needs a part that failed. `unused`: the settings do not choose it. */
export interface Finding {
  part: string;
  status: 'ok' | 'warning' | 'failed' | 'skipped' | 'unused';
  detail: string;
  nextStep?: string;
}

/** A row of a table, with the next step below its detail. */
export function findingLines({ part, status, detail, nextStep }: Finding): string[] {
  const head = `${status.padEnd(9)}${part.padEnd(16)}`;
  const lines = [detail, nextStep ?? ''].flatMap((text) => text.split('\n')).filter(Boolean);
  return lines.map((line, index) => (index === 0 ? head : ' '.repeat(head.length)) + line);
}
