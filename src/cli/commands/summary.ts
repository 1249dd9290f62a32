import { Problem } from '../../base/problem';
import { withSession, type CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { messageText } from '../turn';

export const summary: CliCommand = {
  name: 'summary',
  summary: 'Print the summary that stands in for compacted steps, or replace it; "-" reads stdin',
  operands: ['<session>', '["text"]'],
  flags: {},
  async run([name = '', operand], _flags, context) {
    const text = operand === undefined ? undefined : await messageText(operand);
    return withSession(name, context, async (session) => {
      const part = (await session.inspect()).parts.findLast(({ kind }) => kind === 'summary');
      if (part?.event === undefined || part.summary === undefined)
        throw new Problem(
          'usage',
          'The context holds no summary.',
          'There is one once the session has been compacted.',
        );
      if (text === undefined) context.terminal.exact(Buffer.from(`${part.summary.trimEnd()}\n`));
      else {
        await session.execute({ type: 'edit_summary', item: part.event, text: text.trim() });
        context.terminal.print('The model reads your summary from the next request on.');
      }
      return EXIT.done;
    });
  },
};
