import { verdictOf } from '../../harness/protocol/checks';
import { withSession, type CliCommand, type Flags } from '../command';
import { consentPrompts } from '../consent';
import { EXIT } from '../exit-status';
import { reportFailureOutput, standingParagraph } from '../output/checks';
import { liveView } from '../output/live-view';
import { selectionOf } from '../selection';
import { givenChecks } from '../settings';
import { stopOnSignal, TURN_FLAGS } from '../turn';

const flags = {
  hunk: { value: 'ID', multiple: true, help: 'Include this hunk; "belay status" gives the ids' },
  check: { value: 'CMD', multiple: true, help: "Run this in place of the session's checks" },
  'trust-project': TURN_FLAGS['trust-project'],
  json: { help: 'Print the result as JSON' },
} satisfies Flags;

export const check: CliCommand<typeof flags> = {
  name: 'check',
  summary: 'Run the checks on your files plus pending changes: all, or those named',
  operands: ['<session>', '[PATH...]'],
  flags,
  run: ([name = '', ...paths], { hunk, check: given, json, 'trust-project': trustProject }, context) =>
    withSession(name, context, async (session) => {
      const { terminal, cwd } = context;
      const command = {
        ...selectionOf(paths, hunk, session.root, cwd),
        checks: given && givenChecks(given),
        trustProject,
      };
      session.subscribe(liveView(terminal));
      session.subscribe(consentPrompts(session, terminal));
      const interrupted = stopOnSignal(session, terminal);
      const result = await session.execute({ type: 'check', ...command }).catch((error: unknown) => {
        if (!interrupted.aborted) throw error;
      });
      if (!result) return EXIT.interrupted;
      const { isStale, ...run } = result;
      if (json) terminal.json({ ...run, verdict: verdictOf(run, isStale) });
      else {
        reportFailureOutput(run, terminal);
        terminal.print(...standingParagraph({ run, isStale }));
      }
      return verdictOf(run, isStale) === 'passed' ? EXIT.done : EXIT.checks;
    }),
};
