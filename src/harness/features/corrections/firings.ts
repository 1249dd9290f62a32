import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { isFailure } from '../../protocol/checks';
import type { SessionEvent } from '../../protocol/events';
import { loadSession } from '../../session/stored-session';
import type { Workspace } from '../../workspace/state/workspace';
import type { WorkerClient } from '../../workspace/worker/client';
import { checkName } from '../checks/rule-checks';
import type { RuleJobs } from '../rules/match';
import type { Rule } from '../rules/rules';

/** Numbers of sessions. A rule had its chance in those with a turn since its file was saved. */
interface Firings {
  fired: number;
  chances: number;
}

export async function firingsOf(
  { home, root, worker }: Pick<Workspace, 'home' | 'root' | 'worker'>,
  sessions: { id: string }[],
  rules: Rule[],
): Promise<Map<Rule, Firings>> {
  const firings = new Map(rules.map((rule) => [rule, { fired: 0, chances: 0 }]));
  for (const { id } of sessions) {
    const events = loadSession(home, id).log.all;
    const lastTurnAt = events.findLast(({ type }) => type === 'turn_started')?.at ?? 0;
    const fired = await firedIn(worker, events, rules);
    for (const [rule, counts] of firings) {
      const saved = statSync(resolve(root, rule.origin), { throwIfNoEntry: false });
      if (saved && saved.mtimeMs < lastTurnAt) counts.chances += 1;
      if (fired.includes(rule)) counts.fired += 1;
    }
  }
  return firings;
}

/** The rules that failed a check in a session or were sent to its model, and the flags that match what a turn left. */
async function firedIn(worker: WorkerClient, events: readonly SessionEvent[], rules: Rule[]): Promise<Rule[]> {
  const flags = rules.filter(({ data }) => data.flag);
  const keys = flags.map(({ data }) => data);
  const fired = new Set<string>();
  let [base, proposed] = ['', ''];
  for (const event of events) {
    if ('base' in event) base = event.base;
    if ('proposed' in event) proposed = event.proposed;
    if (event.type === 'checked') event.results.filter(isFailure).forEach(({ name }) => fired.add(name));
    if (event.type === 'note' && event.instruction) fired.add(event.instruction.origin);
    if (event.type === 'epoch') event.parts?.forEach(({ origin }) => fired.add(origin));
    if (event.type !== 'turn_ended' || base === proposed || flags.length === 0) continue;
    const matches = await worker.of<RuleJobs>().run('matchChanges', base, proposed, keys);
    flags.filter((_, index) => matches[index]?.hits.length).forEach(({ origin }) => fired.add(origin));
  }
  return rules.filter((rule) => fired.has(rule.origin) || fired.has(checkName(rule)));
}
