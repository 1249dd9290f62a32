import { readFile, stat } from 'node:fs/promises';
import { getNodeValue } from 'jsonc-parser';
import { decodeText } from '../../../../base/files/encoding';
import { messageOf, Problem } from '../../../../base/problem';
import { formatBytes, formatList } from '../../../protocol/wording';
import { parseJsonc } from '../../../store/config/jsonc';
import { measurementsSchema, type Measurements } from '../result';
import { attemptsAt, counterpart, tallyOf } from './report';

const MAX_BYTES = 128 * 1024 * 1024;

/** Reads an earlier run's report.json. One that could not fail a configuration of the planned run is refused. */
export async function readBaseline(
  file: string,
  planned: Measurements,
  warn: (text: string) => void,
): Promise<Measurements> {
  const unusable = (cause: string): Problem =>
    new Problem('usage', `${file} cannot be the baseline: ${cause}.`, 'Give the report.json of a run of these cases.');
  let value: unknown;
  try {
    const stats = await stat(file);
    if (!stats.isFile() || stats.size > MAX_BYTES)
      throw new Error(`it is not a file of at most ${formatBytes(MAX_BYTES)}`);
    const tree = parseJsonc(file, (await decodeText(await readFile(file)))?.text ?? '');
    value = tree && getNodeValue(tree);
  } catch (error) {
    throw error instanceof Problem ? error : unusable(messageOf(error));
  }
  const { data: baseline, error } = measurementsSchema.safeParse(value);
  if (!baseline) {
    const field = error.issues[0]?.path.join('.');
    throw unusable(
      `it is not a report of belay eval in a version that this Belay reads${field ? ` (see ${field})` : ''}`,
    );
  }
  const shared = planned.cases.filter(({ name, fingerprint }) =>
    baseline.cases.some((each) => each.name === name && each.fingerprint === fingerprint),
  );
  const matched = planned.configurations.flatMap(({ name }) => counterpart(baseline, name) ?? []);
  if (matched.length === 0)
    throw unusable(
      `its configurations (${formatList(baseline.configurations.map(({ name }) => name))}) are not this run's`,
    );
  if (!matched.every((side) => shared.some(({ name }) => tallyOf(attemptsAt(baseline, side, name)).judged > 0)))
    throw unusable('it has judged none of these cases as they are now');
  const unmatched = planned.configurations.map(({ name }) => name).filter((name) => !counterpart(baseline, name));
  if (unmatched.length > 0) warn(`The baseline has nothing to compare ${formatList(unmatched)} with.`);
  return baseline;
}
