import type { VNode } from 'preact';
import type { RecentSession } from '../../harness/protocol/panel-messages';
import { Icon } from '../controls';
import { act, post } from '../host';

export function RecentSessions({ sessions }: { sessions: readonly RecentSession[] }): VNode | null {
  if (sessions.length === 0) return null;
  return (
    <nav class="recent" aria-label="Recent sessions">
      <header>
        <h2>Recent sessions</h2>
        <button class="link" aria-label="Show all sessions" onClick={act('open_session')}>
          Show all
        </button>
      </header>
      {sessions.map(({ id, title, icon, detail }) => (
        <button key={id} title={title} onClick={() => post({ type: 'open_session', id })}>
          <Icon name={icon} />
          <span class="clipped">{title}</span>
          <small>{detail}</small>
        </button>
      ))}
    </nav>
  );
}
