import { conversationFold, TEAM_NOTE } from '../../agent/context/conversation';
import type { Feature } from '../../agent/feature';
import { modelKeys } from '../../llm/models/models';
import { hasTeam } from '../../protocol/modes';

/**
 * Has several roles take turns on a task, in the session's own log and sandbox, so that their work is one proposal. In
 * Ask and Plan mode a single agent answers.
 */
export const teamsFeature: Feature = {
  open: (session) => ({
    async turn({ kind, settings }) {
      const { workspace } = session;
      const { log } = workspace;
      if (kind !== 'work') return {};
      if (!hasTeam(settings)) {
        if (log.fold(conversationFold).speaker === undefined) return {};
        log.append({ type: 'speaker_changed' });
        log.append({
          type: 'note',
          source: TEAM_NOTE,
          text: 'The team has ended. You go on alone, in none of its roles.',
        });
        return {};
      }
      const [{ findTeam }, { Floor }] = await Promise.all([import('./teams'), import('./floor')]);
      const team = await findTeam(workspace.home, workspace, settings.team);
      return new Floor(session, team, { settings, config: await workspace.config.user(modelKeys) }).hooks;
    },
  }),
};
