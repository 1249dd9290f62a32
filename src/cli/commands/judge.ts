import { judgementText } from '../../harness/protocol/review';
import { withSession, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { changedSettings, SETTING_FLAGS } from '../settings';

const flags = {
  model: SETTING_FLAGS.model,
  'base-url': SETTING_FLAGS['base-url'],
  json: { help: 'Print the verdict as JSON' },
} satisfies Flags;

export const judge: CliCommand<typeof flags> = {
  name: 'judge',
  summary: 'Have a model review the pending changes against the task',
  operands: ['<session>'],
  flags,
  run: ([name = ''], given, context) =>
    withSession(name, context, async (session) => {
      const { terminal } = context;
      terminal.status('The judge reviews the changes');
      const judgement = await session.execute({ type: 'judge', settings: changedSettings(given, session.settings) });
      const [title, body] = judgementText(judgement);
      if (given.json) terminal.json(judgement);
      else if (judgement.failure === undefined) terminal.print(`${title}\n${body}`.trim());
      else terminal.problem({ message: `${title}. ${body}`, nextStep: 'Try again, or choose another model.' });
      return judgement.failure === undefined ? EXIT.done : EXIT.failed;
    }),
};
