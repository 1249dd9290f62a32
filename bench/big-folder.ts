import { execFileSync } from 'node:child_process';
import { truncateSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder, writeFiles } from '../test/support/folders';
import { bash, endScenarios, gate, scenario } from '../test/support/scenario';

/* Usage: npx tsx bench/big-folder.ts [FILES] [TURNS], after a build. A first copy, stopped half-way, then many turns. */

const [fileCount = 200_000, turns = 50] = process.argv.slice(2).map(Number);

async function main(): Promise<void> {
  const root = tempFolder();
  for (let index = 0; index < fileCount; index++) writeFiles(root, { [`d${index % 1000}/${index}`]: `${index}\n` });
  writeFiles(root, { 'data.bin': '' });
  truncateSync(join(root, 'data.bin'), 20 * 1024 ** 3);
  const { create, act, home } = await scenario(root, { script: [{ hold: gate().opened }] });
  const session = await create();
  const storeKiB = (): number => parseInt(execFileSync('du', ['-sk', home], { encoding: 'utf8' }));

  const halfWay = gate();
  const began = performance.now();
  let label: string | undefined;
  session.subscribe((update) => {
    if (update.type !== 'progress' || !update.progress) return;
    if (label !== update.progress.label) console.log(`  at ${secondsSince(began)}: ${update.progress.label}`);
    label = update.progress.label;
    if (label === 'Copying the project' && (update.progress.done ?? 0) >= fileCount / 2) halfWay.open();
  });
  const first = session.execute({ type: 'send', text: 'Go.' });
  await timed('Half of the first copy', () => Promise.race([halfWay.opened, first]));
  await timed('Stop', () => session.execute({ type: 'stop' }));
  const [status] = await timed('The next turn', () => act(session, bash('git status --short; git ls-files | wc -l')));
  console.log(`Files in the sandbox's repository: ${status}`);

  const before = storeKiB();
  await timed(`${turns} turns`, async () => {
    for (let turn = 0; turn < turns; turn++) await act(session, bash(`echo ${turn} >>d0/0`));
  });
  console.log(`The store grew from ${before} KiB by ${storeKiB() - before} KiB.`);
}

async function timed<Result>(name: string, action: () => Promise<Result>): Promise<Result> {
  const began = performance.now();
  const result = await action();
  console.log(`${name}: ${secondsSince(began)}`);
  return result;
}

function secondsSince(moment: number): string {
  return `${((performance.now() - moment) / 1000).toFixed(2)} s`;
}

void main().finally(endScenarios);
