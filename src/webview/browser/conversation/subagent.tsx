import type { VNode } from 'preact';
import { Icon } from '../controls';
import { Markdown } from '../markdown/markdown';
import type { AgentItem } from '../transcript/cards';

const TAIL_LINES = 4;
const ICONS = {
  running: 'loading',
  done: 'check',
  failed: 'error',
  stopped: 'stop-circle',
  interrupted: 'stop-circle',
};

/** A subagent under the call that started it. Folded, it shows its last steps for as long as it runs. */
export function Subagent({ agent, isLive }: { agent: AgentItem; isLive: boolean }): VNode {
  const status = agent.outcome ?? (isLive ? 'running' : 'interrupted');
  return (
    <div class="subagent">
      <details>
        <summary>
          <Icon name={ICONS[status]} /> {agent.label}: {status}
        </summary>
        {agent.lines.length > 0 && <pre tabIndex={0}>{agent.lines.join('\n')}</pre>}
        {agent.summary && <Markdown text={agent.summary} />}
      </details>
      {status === 'running' && agent.lines.length > 0 && (
        <pre class="latest">{agent.lines.slice(-TAIL_LINES).join('\n')}</pre>
      )}
    </div>
  );
}
