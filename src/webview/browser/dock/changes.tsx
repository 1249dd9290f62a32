import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { pluralize } from '../../../harness/protocol/wording';
import type { ChangedFile, PanelChanges } from '../../messages';
import { Button, Icon, IconButton } from '../controls';
import { post } from '../host';
import { BranchSwitch, Conflicts, LeftOut, Rest } from './attention';

interface Props {
  sessionId: string;
  changes: PanelChanges;
  /** A question needs the room. */
  isCrowded: boolean;
}

/** In a shorter window, the list of files starts folded. */
const ROOMY_PIXELS = 500;

/** All that waits for a decision, and what review leaves out. */
export function Changes({ sessionId, changes, isCrowded }: Props): VNode {
  const { files, conflicts, branchSwitch } = changes;
  const isPending = files.count + conflicts.count > 0 || branchSwitch;
  return (
    <section class={isPending ? 'changes' : 'changes settled'} aria-label={isPending ? 'Pending changes' : undefined}>
      {branchSwitch && <BranchSwitch {...branchSwitch} />}
      {conflicts.count > 0 && <Conflicts sessionId={sessionId} conflicts={conflicts} />}
      {files.count > 0 && <Files sessionId={sessionId} changes={changes} isCrowded={isCrowded} />}
      <LeftOut
        label="not copied to the sandbox"
        list={changes.skipped}
        onInclude={(path) => post({ type: 'include', sessionId, path })}
      />
      <LeftOut label="not delivered" list={changes.undelivered} />
    </section>
  );
}

function Files({ sessionId, changes, isCrowded }: Props): VNode {
  const [chosen, setOpen] = useState<boolean>();
  const isOpen = chosen ?? (!isCrowded && innerHeight >= ROOMY_PIXELS);
  const { files, revision } = changes;
  return (
    <div>
      <header>
        <button class="changes-title" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Icon name={isOpen ? 'chevron-down' : 'chevron-right'} />
          {pluralize(files.count, 'file')}
          <Counts {...changes} />
        </button>
        <div class="buttons">
          <IconButton
            icon="diff-multiple"
            label="Review All"
            onClick={() => post({ type: 'action', action: 'review_all' })}
          />
          <Button primary onClick={() => post({ type: 'accept', sessionId, revision })}>
            Accept All
          </Button>
          <Button onClick={() => post({ type: 'reject', sessionId, revision })}>Reject All</Button>
        </div>
      </header>
      {isOpen && (
        <ul>
          {files.rows.map((file) => (
            <FileRow key={file.path} sessionId={sessionId} revision={revision} file={file} />
          ))}
          {files.count > files.rows.length && (
            <li>
              <Rest list={files} />
            </li>
          )}
        </ul>
      )}
    </div>
  );
}

function FileRow({ sessionId, revision, file }: { sessionId: string; revision: number; file: ChangedFile }): VNode {
  const { path, status, flag, clash } = file;
  const warnings = [flag, clash].filter(Boolean);
  const nameStart = path.lastIndexOf('/') + 1;
  const decide = (type: 'accept' | 'reject'): void => post({ type, sessionId, revision, path });
  return (
    <li class={status}>
      <button
        class="file"
        title={`${path} (${status})`}
        aria-label={[`Review ${path}`, status, ...warnings].join(', ')}
        onClick={() => post({ type: 'open_diff', sessionId, path })}
      >
        <Icon name={`diff-${status === 'deleted' ? 'removed' : status}`} />
        <span class="path">
          <span class="name">{path.slice(nameStart)}</span>
          <span class="folder">{path.slice(0, Math.max(nameStart - 1, 0))}</span>
        </span>
        {warnings.length > 0 && <Icon name="warning" />}
        {file.binary ? <span class="counts">binary</span> : <Counts {...file} />}
      </button>
      <IconButton icon="check" label={`Accept ${path}`} onClick={() => decide('accept')} />
      <IconButton icon="discard" label={`Reject ${path}`} onClick={() => decide('reject')} />
      {flag && <p class="why">Not in Accept All: {flag}</p>}
      {clash && <p class="why">{clash}</p>}
    </li>
  );
}

export function Counts({ linesAdded, linesRemoved }: { linesAdded: number; linesRemoved: number }): VNode {
  return (
    <span class="counts">
      {linesAdded > 0 && <span class="plus">+{linesAdded.toLocaleString('en-US')}</span>}
      {linesRemoved > 0 && <span class="minus">−{linesRemoved.toLocaleString('en-US')}</span>}
    </span>
  );
}
