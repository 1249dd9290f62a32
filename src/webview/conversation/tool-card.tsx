import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import { summarizeCall } from '../../harness/protocol/tools';
import { formatDuration } from '../../harness/protocol/wording';
import { ToolImage } from '../attachments';
import { Icon } from '../controls';
import { post } from '../host';
import type { ToolItem } from '../transcript/items';
import { InspectStep, MiniDiff, Subagent } from './tool-details';

const statuses: Record<ToolItem['status'], { icon: string; label: string }> = {
  waiting: { icon: 'ellipsis', label: 'Waiting' },
  running: { icon: 'loading', label: 'Running' },
  ok: { icon: 'check', label: 'Done' },
  error: { icon: 'error', label: 'Failed' },
  interrupted: { icon: 'stop-circle', label: 'Interrupted' },
  not_run: { icon: 'circle-slash', label: 'Not run' },
};

const TAIL_LINES = 6;
// eslint-disable-next-line no-control-regex -- terminal colour and cursor codes start with ESC
const TERMINAL_CODES = /\u001b\[[0-9;?]*[A-Za-z]/g;

interface Props {
  tool: ToolItem;
  liveOutput?: string;
  /** False when no turn is running, so a call without a result will never get one from this process. */
  isLive: boolean;
  /** Set if the extension host asked to reveal this call. Each request is a new object, so a repeat opens it again. */
  revealed?: object;
}

export function ToolCard({ tool, liveOutput, isLive, revealed }: Props): VNode {
  const [isOpen, setOpen] = useState(false);
  useLayoutEffect(() => revealed && setOpen(true), [revealed]);
  const summary = useMemo(
    () => tool.summary ?? summarizeCall(tool.name, tool.arguments),
    [tool.name, tool.arguments, tool.summary],
  );
  const status = tool.output === undefined && !isLive ? 'interrupted' : tool.status;
  const { icon, label } = statuses[status];
  const output = (tool.output ?? liveOutput ?? '').replace(TERMINAL_CODES, '').trimEnd();
  // If the call has a diff, hide an edit's arguments, because the diff shows the same more exactly.
  const input = tool.checkpoint && summary.input.some(({ tone }) => tone) ? [] : summary.input;
  return (
    <div class={`tool ${status}${revealed ? ' revealed' : ''}`}>
      <div class="tool-head">
        <button class="tool-line" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Icon name={summary.icon} />
          <span class="verb">{summary.verb}</span>
          <span class="subject" title={summary.subject}>
            {summary.subject}
          </span>
          {tool.remark && <span class="duration">{tool.remark}</span>}
          {tool.durationMs !== undefined && status !== 'not_run' && (
            <span class="duration">{formatDuration(tool.durationMs)}</span>
          )}
          <span class="outcome" role="img" title={label} aria-label={label}>
            <Icon name={icon} />
          </span>
        </button>
        {tool.step !== undefined && <InspectStep step={tool.step} />}
      </div>
      {isOpen && (
        <div class="tool-body" tabIndex={0}>
          {input.map(({ text, tone }) => (
            <pre class={tone ?? 'input'}>{text}</pre>
          ))}
          {output && <pre>{output}</pre>}
        </div>
      )}
      {tool.checkpoint && (
        <MiniDiff checkpoint={tool.checkpoint} subject={summary.subject} isOpen={isOpen} onOpen={() => setOpen(true)} />
      )}
      {tool.agent && <Subagent agent={tool.agent} isLive={isLive} />}
      {tool.images?.map((blob) => (
        <ToolImage key={blob} blob={blob} />
      ))}
      {isOpen && tool.step !== undefined && <StepActions step={tool.step} />}
      {!isOpen && (status === 'running' || (tool.summary && status === 'error')) && output && (
        <div class="tool-body tail">
          <pre>{output.split('\n').slice(-TAIL_LINES).join('\n')}</pre>
        </div>
      )}
      {tool.name === 'setup' && tool.summary && status === 'error' && (
        <div class="tool-step">
          <button class="link" onClick={() => post({ type: 'action', action: 'set_up_sandbox' })}>
            Set Up Sandbox
          </button>
        </div>
      )}
    </div>
  );
}

function StepActions({ step }: { step: number }): VNode {
  return (
    <div class="tool-step">
      <span>Step {step}</span>
      <button class="link" onClick={() => post({ type: 'go_back', how: 'rewind', to: { step } })}>
        Rewind to here
      </button>
      <button class="link" onClick={() => post({ type: 'go_back', how: 'fork', to: { step } })}>
        Fork from here
      </button>
    </div>
  );
}
