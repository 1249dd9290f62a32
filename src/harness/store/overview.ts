import { textOf } from '../protocol/content';
import { INTERRUPTED } from '../protocol/events';
import { forkTitle, shortTitle, type SessionStatus } from '../protocol/sessions';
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
    if (event.type === 'rewound' && event.forkOf) overview.title = forkTitle(overview.title);
    if (event.type === 'user_message' && overview.title === '')
      overview.title = shortTitle(textOf(event.content)) || 'Image';
  },
};
