import type { Command } from '@commander-js/extra-typings';
import { Problem } from '../../base/problem';
import { addCommand, taskHint, usageProblem } from '../input/arguments';
import { canCompose } from '../input/keyboard';
import { repositoryConsent } from '../input/prompts';
import { changedSettingsFrom, newSettingsFrom, withSettingFlags } from '../input/setting-flags';
import type { CliContext } from './cli-context';
import { TRUST_PROJECT_HELP } from './turn';

export function addChatCommand(program: Command, cli: CliContext): void {
  const { harness, terminal } = cli;
  const summary = 'Talk with the agent, in a new session or in this one; "belay" alone does the same';
  withSettingFlags(addCommand(program, 'chat [session]', summary, ['--mode plan', 'last']))
    .optionsGroup('Permissions:')
    .option('--trust-project', TRUST_PROJECT_HELP)
    .optionsGroup('')
    .action(async (name, flags) => {
      const hint = taskHint(name ?? '');
      if (hint) throw usageProblem(`"${name}" is not a session.${hint}`, 'chat');
      if (!canCompose(terminal))
        throw new Problem('usage', 'A conversation needs a terminal.', 'In a script or a pipe, use: belay run "task"');
      const { Conversation } = await import('./conversation');
      const { trustProject } = flags;
      if (name === undefined) {
        const settings = newSettingsFrom(flags, cli.env);
        const project = await harness.project(cli.cwd, repositoryConsent(terminal, trustProject));
        return new Conversation(cli, { project, settings, trustProject }).run();
      }
      const session = await harness.open(name, cli.cwd);
      const project = { root: session.root, folder: session.folder };
      const settings = changedSettingsFrom(flags, session.settings);
      return new Conversation(cli, { project, settings, trustProject, session }).run();
    });
}
