import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { StepDiff } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import { Counts, Icon, IconButton } from '../controls';
import { listen, post } from '../host';
import { Markdown } from '../markdown/markdown';
import type { AgentItem } from '../transcript/items';
import { whenVisible } from '../when-visible';

const FOLDED_FILES = 2;
const FOLDED_LINES = 6;

interface MiniDiffProps {
  checkpoint: number;
  /** What the call's own line names, which the diff need not name again. */
  subject: string;
  isOpen: boolean;
  onOpen: () => void;
}

/** The diff of what a call really changed. It is requested from the extension host when it scrolls into view. */
export function MiniDiff({ checkpoint, subject, isOpen, onOpen }: MiniDiffProps): VNode {
  const box = useRef<HTMLDivElement>(null);
  const [diff, setDiff] = useState<StepDiff | null>();
  useEffect(() => {
    const stopWaiting = box.current && whenVisible(box.current, () => post({ type: 'step_diff', checkpoint }));
    const stop = listen((message) => {
      if (message.type === 'step_diff' && message.checkpoint === checkpoint) setDiff(message.diff);
    });
    return () => {
      stopWaiting?.();
      stop();
    };
  }, [checkpoint]);
  const files = diff?.files.slice(0, isOpen ? undefined : FOLDED_FILES) ?? [];
  const unnamed = (diff?.count ?? 0) - files.length;
  const hasMore = !isOpen && (unnamed > 0 || files.some(({ lines }) => lines.length > FOLDED_LINES));
  return (
    <div class={isOpen ? 'mini-diff open' : 'mini-diff'} ref={box}>
      {!diff && <p>{diff === null ? 'This diff is no longer stored.' : 'Reading the changes…'}</p>}
      {files.map((file) => (
        <FileLines key={file.path} file={file} isNamed={diff?.count === 1 && file.path === subject} isOpen={isOpen} />
      ))}
      {isOpen && unnamed > 0 && <p>and {pluralize(unnamed, 'more file')}</p>}
      {hasMore && (
        <button class="link" onClick={onOpen}>
          {unnamed > 0 ? pluralize(unnamed, 'more file') : 'Show more'}
        </button>
      )}
    </div>
  );
}

interface FileLinesProps {
  file: StepDiff['files'][number];
  isNamed: boolean;
  isOpen: boolean;
}

function FileLines({ file, isNamed, isOpen }: FileLinesProps): VNode {
  const { path, lines, isCut } = file;
  return (
    <>
      <button
        class="file"
        title={`Open ${path}`}
        onClick={() => post({ type: 'open_file', path, line: lines[0]?.startsHunk, isExact: true })}
      >
        <span class={isNamed ? 'path link' : 'path'}>{isNamed ? 'Open File' : path}</span>
        <Counts {...file} />
      </button>
      {lines.slice(0, isOpen ? undefined : FOLDED_LINES).map(({ text, startsHunk }) => (
        <pre class={`${{ '+': 'added', '-': 'removed' }[text.charAt(0)] ?? ''}${startsHunk ? ' hunk' : ''}`}>
          {text}
        </pre>
      ))}
      {isOpen && isCut && <p>Open the file to see the rest.</p>}
    </>
  );
}

const TAIL_LINES = 4;
const AGENT_ICONS = {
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
          <Icon name={AGENT_ICONS[status]} /> {agent.label}: {status}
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

export function InspectStep({ step }: { step: number }): VNode {
  return (
    <IconButton
      icon="inspect"
      label={`Inspect the context of step ${step}`}
      onClick={() => post({ type: 'inspect', step })}
    />
  );
}
