import { findingLines } from '../../harness/protocol/reports';
import type { CliCommand, Flags } from '../command';
import { EXIT } from '../exit-status';
import { newSettings, SETTING_FLAGS } from '../settings';

const STYLES = { ok: undefined, warning: 'yellow', failed: 'red', skipped: 'dim', unused: 'dim' } as const;

const flags = {
  model: SETTING_FLAGS.model,
  'base-url': SETTING_FLAGS['base-url'],
  sandbox: SETTING_FLAGS.sandbox,
  image: SETTING_FLAGS.image,
  json: { help: 'Print the findings as JSON' },
} satisfies Flags;

export const doctor: CliCommand<typeof flags> = {
  name: 'doctor',
  summary: 'Check each part that Belay needs, and say how to mend it',
  operands: [],
  flags,
  async run(_operands, given, { harness, terminal, env, cwd }) {
    const findings = await harness.doctor({
      root: cwd,
      settings: () => newSettings(given, env),
      signal: new AbortController().signal,
      onProgress: ({ label }) => terminal.status(label),
      onFinding(finding) {
        if (!given.json) for (const line of findingLines(finding)) terminal.print(line, STYLES[finding.status]);
      },
    });
    const ok = findings.every(({ status }) => status !== 'failed');
    if (given.json) terminal.json({ ok, findings });
    return ok ? EXIT.done : EXIT.failed;
  },
};
