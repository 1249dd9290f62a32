import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ChangedFile } from '../messages';
import { counted } from '../../harness/protocol/wording';
import { Button, Icon, IconButton } from './controls';
import { post } from './host';

/** The files that wait for a decision. */
export function Changes({ sessionId, files }: { sessionId: string; files: readonly ChangedFile[] }): VNode {
  const [isOpen, setOpen] = useState(true);
  const decideAll = (type: 'accept' | 'reject'): void =>
    post({ type, sessionId, hunks: files.flatMap((file) => file.hunks), all: true });
  return (
    <section class="changes" aria-label="Pending changes">
      <header>
        <button class="changes-title" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Icon name={isOpen ? 'chevron-down' : 'chevron-right'} />
          {counted(files.length, 'file')}
          <Counts files={files} />
        </button>
        <div class="buttons">
          <Button primary onClick={() => decideAll('accept')}>
            Accept All
          </Button>
          <Button onClick={() => decideAll('reject')}>Reject All</Button>
        </div>
      </header>
      {isOpen && (
        <ul>
          {files.map((file) => (
            <FileRow key={file.path} sessionId={sessionId} file={file} />
          ))}
        </ul>
      )}
    </section>
  );
}

function FileRow({ sessionId, file }: { sessionId: string; file: ChangedFile }): VNode {
  const { path, status, hunks, warning } = file;
  const nameStart = path.lastIndexOf('/') + 1;
  const decide = (type: 'accept' | 'reject'): void => post({ type, sessionId, hunks, all: false });
  return (
    <li class={status}>
      <button
        class="file"
        title={[`${path} (${status})`, warning].filter(Boolean).join('\n')}
        aria-label={[`Review ${path}`, status, warning].filter(Boolean).join(', ')}
        onClick={() => post({ type: 'open_diff', sessionId, path })}
      >
        <Icon name={`diff-${status === 'deleted' ? 'removed' : status}`} />
        <span class="path">
          <span class="name">{path.slice(nameStart)}</span>
          <span class="folder">{path.slice(0, Math.max(nameStart - 1, 0))}</span>
        </span>
        {warning && <Icon name="warning" />}
        {file.binary ? <span class="counts">binary</span> : <Counts files={[file]} />}
      </button>
      <IconButton icon="check" label={`Accept ${path}`} onClick={() => decide('accept')} />
      <IconButton icon="discard" label={`Reject ${path}`} onClick={() => decide('reject')} />
    </li>
  );
}

function Counts({ files }: { files: readonly ChangedFile[] }): VNode {
  const added = files.reduce((sum, file) => sum + file.linesAdded, 0);
  const removed = files.reduce((sum, file) => sum + file.linesRemoved, 0);
  return (
    <span class="counts">
      {added > 0 && <span class="plus">+{added}</span>}
      {removed > 0 && <span class="minus">−{removed}</span>}
    </span>
  );
}
