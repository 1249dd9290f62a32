import type { Host } from '../../agent/host';
import type { RuleFinding, RulesReport } from '../../protocol/rules';
import { pluralize } from '../../protocol/wording';
import { listSessions } from '../../session/stored-session';
import { openStore } from '../../store/home';
import { WorkerClient } from '../../workspace/worker/client';
import { pathMatcher, readRules, summaryOf, type Rule } from '../rules/rules';
import { compareRules } from './compare-rules';
import { faultOnExamples, type Bench } from './examples';
import { firingsOf } from './firings';
import { scratchSandbox, type RuleTestRequest, type ScratchSandbox } from './scratch-sandbox';

const MAX_SESSIONS = 100;

export async function testRules(host: Host, root: string, request: RuleTestRequest): Promise<RulesReport> {
  const { home, assets } = host;
  openStore(home);
  const { rules, problems } = await readRules(home, root);
  const sessions = listSessions(home, root)
    .filter((each) => each.root === root)
    .slice(0, MAX_SESSIONS);
  const worker = new WorkerClient(assets, home);
  let scratch: ScratchSandbox | undefined;
  const bench: Bench = {
    worker,
    tryCommand: (command, files) => (scratch ??= scratchSandbox(host, root, request)).tryCommand(command, files),
  };
  try {
    const files = await worker.run('listPaths', root);
    const firings = await firingsOf({ home, root, worker }, sessions, rules);
    const findings = problems.map(({ message }): RuleFinding => ({
      kind: 'unreadable',
      severity: 'error',
      rules: [],
      text: message,
    }));
    const covered = new Map<Rule, Set<string>>();
    const rows: RulesReport['rules'] = [];
    for (const rule of rules) {
      request.signal?.throwIfAborted();
      const { origin, owner, data } = rule;
      const found = (kind: RuleFinding['kind'], text: string): void => {
        const severity = kind === 'example' ? 'error' : 'warning';
        findings.push({ kind, severity, rules: [origin], text: `${origin}: ${text}` });
      };
      const hasExamples = Boolean(data.examples?.bad.length || data.examples?.good.length);
      const fault = hasExamples ? await faultOnExamples(bench, data) : undefined;
      if (fault) found('example', fault);
      if (!hasExamples && (data.pattern ?? data.command)) found('no_examples', 'It has no examples to be tested on.');

      const own = new Set(files.filter(await pathMatcher(data.paths ?? ['.'])));
      covered.set(rule, own);
      const { fired: firedInSessions = 0, chances = 0 } = firings.get(rule) ?? {};
      // The user's own rules serve other projects too.
      if (owner === 'project' && own.size === 0) found('no_file', 'Its paths match no file of the project.');
      else if (owner === 'project' && firedInSessions === 0 && chances > 0)
        found('never_fired', `It has not fired in the ${pluralize(chances, 'session')} since it was saved.`);
      rows.push({ ...summaryOf(rule), examples: fault ? 'failed' : hasExamples ? 'passed' : 'none', firedInSessions });
    }
    findings.push(...(await compareRules(worker, rules, covered)));
    const passed = findings.every(({ severity }) => severity !== 'error');
    return { rules: rows, findings, sessions: sessions.length, passed };
  } finally {
    await Promise.all([worker.close(), scratch?.remove()]);
  }
}
