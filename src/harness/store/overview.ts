import { textOf } from '../protocol/content';
import { INTERRUPTED } from '../protocol/events';
import { MAX_TITLE_CHARACTERS, type SessionStatus } from '../protocol/sessions';
import type { Settings } from '../protocol/settings';
import type { Fold } from './event-log';

interface Overview {
  title: string;
  settings?: Settings;
  /** `running` means only that the log has no end for the last turn. `liveStatus` checks whether its process lives. */
  status: SessionStatus;
}

export const overviewFold: Fold<Overview> = {
  initial: () => ({ title: '', status: 'new' }),
  apply(overview, event) {
    if (event.type === 'settings') overview.settings = event.settings;
    if (event.type === 'renamed') overview.title = event.title;
    if (event.type === 'rewound') overview.status = 'stopped';
    if (event.type === 'turn_started') overview.status = 'running';
    if (event.type === 'turn_ended')
      overview.status = event.problem?.code === INTERRUPTED ? 'interrupted' : event.outcome;
    if (event.type === 'user_message' && overview.title === '') {
      const [beforeCode = ''] = textOf(event.content).trim().slice(0, MAX_TITLE_CHARACTERS).split('\n\n```');
      overview.title = beforeCode.replace(/\s+/g, ' ').toWellFormed();
    }
  },
};
