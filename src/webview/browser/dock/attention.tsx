import type { VNode } from 'preact';
import { isWithheld } from '../../../harness/protocol/review';
import { pluralize } from '../../../harness/protocol/wording';
import type { PanelChanges } from '../../messages';
import { Button, Folded, Icon } from '../controls';
import { post } from '../host';

/* The parts of the changes box that are not pending files. */

export function BranchSwitch({ from, to }: { from: string; to: string }): VNode {
  return (
    <div class="attention" role="status">
      <Icon name="git-branch" />
      <div>
        <p>
          Your folder is on <b>{to}</b>, and this session works on <b>{from}</b>.
        </p>
        <p class="why">Accepting is paused. Switch back, or bring the changes along.</p>
        <div class="buttons">
          <Button onClick={() => post({ type: 'action', action: 'follow_branch' })}>Move Session to This Branch</Button>
        </div>
      </div>
    </div>
  );
}

const choices = [
  { choice: 'take', label: 'Take', title: 'Propose the agent’s lines in place of yours' },
  { choice: 'drop', label: 'Drop', title: 'Keep your lines, and forget the agent’s change' },
  { choice: 'redo', label: 'Redo', title: 'Ask the agent to make its change again, on top of yours' },
] as const;

export function Conflicts({
  sessionId,
  conflicts,
}: {
  sessionId: string;
  conflicts: PanelChanges['conflicts'];
}): VNode {
  return (
    <div class="conflicts">
      {conflicts.rows.map(({ id, path, line, text }) => (
        <div key={id} class="attention" role="group" aria-label={`Conflict in ${path}`}>
          <Icon name="git-merge" />
          <div>
            <p>
              <button class="link" title={text} onClick={() => post({ type: 'show_conflict', sessionId, id })}>
                {path}:{line}
              </button>
            </p>
            <p class="why">A change in your folder displaced one of the agent’s.</p>
            <div class="buttons">
              {choices.map(({ choice, label, title }) => (
                <Button title={title} onClick={() => post({ type: 'resolve_conflict', sessionId, id, choice })}>
                  {label}
                </Button>
              ))}
            </div>
          </div>
        </div>
      ))}
      <Rest list={conflicts} />
    </div>
  );
}

interface LeftOutProps {
  label: string;
  list: PanelChanges['skipped'];
  /** Puts a withheld file in the sandbox. */
  onInclude?: (path: string) => void;
}

export function LeftOut({ label, list, onInclude }: LeftOutProps): VNode | null {
  if (list.count === 0) return null;
  return (
    <Folded icon="eye-closed" label={`${pluralize(list.count, 'file')} ${label}`}>
      {list.rows.map(({ path, reason }) => (
        <p key={path}>
          {path} <span class="why">{reason}</span>{' '}
          {onInclude && isWithheld({ reason }) && (
            <Button title={`Let commands in this project's sandboxes read ${path}`} onClick={() => onInclude(path)}>
              Include
            </Button>
          )}
        </p>
      ))}
      <Rest list={list} />
    </Folded>
  );
}

export function WaitingComments({ count }: { count: number }): VNode {
  return (
    <section class="changes" aria-label="Comments">
      <header>
        <span class="changes-title">
          <Icon name="comment" />
          {pluralize(count, 'comment')} waiting
        </span>
        <Button
          primary
          title="Send the comments as one message"
          onClick={() => post({ type: 'action', action: 'send_comments' })}
        >
          Send to Agent
        </Button>
      </header>
    </section>
  );
}

export function Rest({ list: { count, rows } }: { list: { count: number; rows: unknown[] } }): VNode | null {
  return count > rows.length ? <p class="why rest">and {(count - rows.length).toLocaleString('en-US')} more</p> : null;
}
