import { relative, resolve } from 'node:path';
import { Problem } from '../../base/problem';
import { formatList } from '../../harness/protocol/wording';
import { canAsk, readAnswer } from '../answer';
import { withSession, type CliCommand, type CommandContext } from '../command';
import { EXIT } from '../exit-status';
import { oneLine } from '../output/text';

const flags = {
  check: { value: 'CMD', help: "The command that passes once the task is done; by default the session's own" },
  to: { value: 'DIR', help: 'The new folder of the case; without it, you are asked' },
  'check-file': { value: 'PATH', multiple: true, help: 'A file or folder that is part of the check, as tests are' },
  'held-out': { help: 'Mark the case as held-out' },
} as const;

export const saveEval: CliCommand<typeof flags> = {
  name: 'save-eval',
  summary: 'Save a session as an eval case',
  operands: ['<session>'],
  flags,
  run: ([name = ''], given, context) =>
    withSession(name, context, async (session) => {
      const { harness, terminal, cwd } = context;
      const { chosenCheck, draftCase } = await import('../../harness/analysis/evals/draft-case');
      const draft = draftCase(session);
      const check = chosenCheck(draft, given.check);
      const { folder, checkFiles, warnings } = await harness.saveCase(session, {
        folder: given.to === undefined ? await confirmed(draft.folder, context) : resolve(cwd, given.to),
        check,
        checkFiles: given['check-file'],
        heldOut: given['held-out'],
      });
      for (const warning of warnings) terminal.warn(warning);
      terminal.print(`Saved the case in ${folder}\nCheck: ${check}`);
      if (checkFiles.length > 0) terminal.print(`Laid over each result before the check: ${formatList(checkFiles)}`);
      terminal.tell('To see that it fails untouched and passes with its solution, run "belay eval --verify" on it.');
      return EXIT.done;
    }),
};

async function confirmed(folder: string, { terminal, cwd }: CommandContext): Promise<string> {
  const place = oneLine(relative(cwd, folder));
  const question = `Save the case, with a copy of your project, in ${place} [y,N]? `;
  const answer = canAsk() ? await readAnswer(terminal, question, new AbortController().signal) : undefined;
  if (/^y(es)?$/i.test(answer ?? '')) return folder;
  throw new Problem('usage', 'The case needs a folder, and nothing was saved.', `Name a new one, as in: --to ${place}`);
}
