import type { VNode } from 'preact';
import type { PanelChanges } from '../../harness/protocol/panel-messages';
import { pluralize } from '../../harness/protocol/wording';
import { Button, Counts, Icon, MenuButton } from '../controls';
import { act, post } from '../host';

interface Props {
  sessionId: string;
  changes: PanelChanges;
}

/** All that waits for a decision, in one line. The Changes view has the lists. */
export function Changes({ sessionId, changes }: Props): VNode | null {
  const { files, conflicts, series, branchSwitch, revision } = changes;
  if (files + conflicts === 0 && !series && !branchSwitch) return null;
  return (
    <section class="tray-line pending" aria-label="Pending changes">
      <Summary changes={changes} />
      <div class="buttons">
        <Button title="Review the changes" onClick={act('review')}>
          Review
        </Button>
        {branchSwitch ? (
          <Button primary label="Move Session to This Branch" onClick={act('follow_branch')}>
            Move Session
          </Button>
        ) : (
          <Accept sessionId={sessionId} changes={changes} />
        )}
        {files > 0 && (
          <Button label="Reject All" onClick={() => post({ type: 'reject', sessionId, revision })}>
            <span class="when-wide">Reject All</span>
            <span class="when-narrow codicon codicon-clear-all" />
          </Button>
        )}
      </div>
    </section>
  );
}

/** The weightiest part comes first, because a narrow panel leaves out the last ones. */
function Summary({ changes }: Pick<Props, 'changes'>): VNode {
  const { files, conflicts, flagged, series, branchSwitch } = changes;
  const parts = [
    branchSwitch && 'Paused',
    conflicts > 0 && pluralize(conflicts, 'conflict'),
    series && (series.commits > 0 ? pluralize(series.commits, 'commit') : files === 0 && 'Commits'),
    files > 0 && pluralize(files, 'file'),
    flagged > 0 && `${flagged.toLocaleString('en-US')} flagged`,
  ].filter((part) => typeof part === 'string');
  const warnings = [
    branchSwitch &&
      `The changes conflict with the branch ${branchSwitch.to}. Switch back to ${branchSwitch.from}, or move the session.`,
    conflicts > 0 && 'Lines that the agent changed have also changed in your folder.',
    flagged > 0 && 'Accept All leaves out flagged files. Review each one.',
    ...changes.warnings,
  ].filter(Boolean);
  return (
    <button
      class="tray-title"
      title={[parts.join(', '), ...warnings, 'Click to show or hide the Changes view'].join('\n')}
      onClick={act('toggle_changes')}
    >
      {warnings.length > 0 ? (
        <span class="codicon codicon-warning" role="img" aria-label="Needs attention:" />
      ) : (
        <Icon name="files" />
      )}
      <span class="parts">
        {parts.map((part, index) => (
          <span key={part}>{index > 0 ? `, ${part}` : part}</span>
        ))}{' '}
        <Counts {...changes} />
      </span>
    </button>
  );
}

/** The main way to accept as a button, and the others in its menu. In a narrow panel, an icon stands for a long label. */
function Accept({ sessionId, changes }: Props): VNode | null {
  const { files, series, operation, commitPlaces, revision } = changes;
  const canCommit = series ? !series.isBlocked : files > 0 && commitPlaces.head;
  const commit = (toBranch: boolean) => (): void => post({ type: 'commit', sessionId, series: series?.id, toBranch });
  const plain = files > 0 && {
    label: 'Accept All',
    onClick: (): void => post({ type: 'accept', sessionId, revision }),
  };
  const commits = [
    canCommit && commitPlaces.head && { label: 'Accept as Commits', icon: 'git-commit', onClick: commit(false) },
    canCommit && commitPlaces.branch && { label: 'Accept to a New Branch', icon: 'git-branch', onClick: commit(true) },
  ];
  const ways: ({ label: string; icon?: string; onClick: () => void } | false)[] =
    series && !operation ? [...commits, plain] : [plain, ...commits];
  const [main, ...others] = ways.filter((way) => way !== false);
  if (!main) return null;
  return (
    <div class="split">
      <Button primary label={main.label} onClick={main.onClick}>
        {main.icon && <Icon name={main.icon} />}
        <span>
          Accept<span class={main.icon && 'when-wide'}>{main.label.slice('Accept'.length)}</span>
        </span>
      </Button>
      {others.length > 0 && <MenuButton label="More Ways to Accept" items={others} />}
    </div>
  );
}

export function WaitingComments({ count }: { count: number }): VNode {
  return (
    <section class="tray-line" aria-label="Comments">
      <span class="tray-title">
        <Icon name="comment" />
        <span class="parts">
          <span>{pluralize(count, 'comment')}</span> <span>waiting</span>
        </span>
      </span>
      <Button primary title="Send the comments as one message" onClick={act('send_comments')}>
        Send to Agent
      </Button>
    </section>
  );
}
