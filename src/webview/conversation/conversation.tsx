import type { ComponentChildren, RefObject, VNode } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { PanelStatus } from '../../harness/protocol/panel-messages';
import { Button, Icon, IconButton } from '../controls';
import { post } from '../host';
import { fileReference } from '../markdown/file-reference';
import { StreamingMarkdown } from '../markdown/markdown';
import type { Item } from '../transcript/items';
import { rowsOf } from '../transcript/rows';
import { DecisionsRow } from './decisions-row';
import { Entry, goOn, Reasoning, Remark, UserText } from './entry';
import { LookupsRow } from './lookups-row';
import type { PanelState } from './state';

/** With more events than this, a page that follows a running turn drops its oldest ones. */
const MAX_EVENTS = 1000;

interface Props {
  state: PanelState;
  status: PanelStatus;
  children: ComponentChildren;
}

export function Conversation({ state, status, children }: Props): VNode {
  const { items, unfinished } = state.transcript;
  const { scroller, content, isFollowing, follow, leave } = useFollow(
    status.sending ?? items.findLast(({ kind }) => kind === 'user')?.key,
  );
  const isLive = status.activity === 'running';
  const isWaiting = !isLive && !status.problem;
  const lastEnd = state.events.findLast(({ type }) => type === 'turn_ended' || type === 'turn_started');
  const openProblem =
    isWaiting && unfinished && lastEnd?.type === 'turn_ended' && lastEnd.problem ? String(lastEnd.id) : undefined;
  const reasonToGoOn = status.activity === 'interrupted' ? 'interrupted' : unfinished;
  const hasNewKey =
    lastEnd?.type === 'turn_ended' &&
    ['key_rejected', 'no_key'].includes(lastEnd.problem?.code ?? '') &&
    lastEnd.at < (status.keySavedAt ?? 0);
  const { revealed, sessionId, stream } = state;
  const isRetrying = isLive && items.at(-1)?.kind === 'retry' && !stream.text && !stream.reasoning && !stream.tool;
  const rows = useMemo(() => rowsOf(items), [items]);
  const isUnread = ({ kind, key }: Item): boolean =>
    kind === 'user' && (status.waiting?.includes(Number(key)) ?? false);

  const entry = (item: Item): VNode => (
    <Entry
      key={item.key}
      item={item}
      isLive={isLive}
      isOpenProblem={item.key === openProblem}
      hasNewKey={hasNewKey && item.key === openProblem}
      isRetrying={isRetrying && item === items.at(-1)}
      isWaiting={isUnread(item)}
      undoIn={sessionId !== null && state.changes?.undoable.includes(Number(item.key)) ? sessionId : undefined}
      revealed={item.key === revealed?.key ? revealed : undefined}
      liveOutput={item.kind === 'tool' ? state.liveOutput.get(item.callId) : undefined}
    />
  );

  useEffect(() => {
    const card = content.current?.querySelector('.revealed');
    if (!card) return;
    leave();
    card.scrollIntoView({ block: 'start' });
    card.querySelector('button')?.focus({ preventScroll: true });
  }, [revealed]);

  useEffect(() => {
    if (isLive && isFollowing && state.events.length > MAX_EVENTS) post({ type: 'trim' });
  }, [state.events.at(-1)]);

  return (
    <main class="conversation">
      <div class="scroller" ref={scroller} tabIndex={0} role="log" aria-label="Conversation" aria-busy={isLive}>
        <div class="items" ref={content} onClick={openLinkedFile}>
          {state.hasEarlier && (
            <button class="link" onClick={() => post({ type: 'earlier' })}>
              Show earlier steps
            </button>
          )}
          {rows.map((row) =>
            row.kind === 'lookups' ? (
              <LookupsRow
                key={row.key}
                items={row.items}
                isLive={isLive}
                revealed={row.items.some(({ key }) => key === revealed?.key) ? revealed : undefined}
                renderItem={entry}
              />
            ) : row.kind === 'decisions' ? (
              <DecisionsRow key={row.key} items={row.items} renderItem={entry} />
            ) : (
              !isUnread(row) && entry(row)
            ),
          )}
          {state.damage.map((text) => (
            <Remark icon="warning" text={text} />
          ))}
          {status.sending && (
            <div class="user">
              <UserText text={status.sending} />
            </div>
          )}
          {isLive && !isRetrying && !status.question && !status.agentQuestion && <Activity state={state} />}
          {items.filter(isUnread).map(entry)}
          {isWaiting && reasonToGoOn && !openProblem && <GoOn reason={reasonToGoOn} />}
          {children}
        </div>
      </div>
      {!isFollowing && <IconButton icon="arrow-down" label="Scroll to the end" onClick={follow} />}
    </main>
  );
}

/** What is happening now, and is not in the log yet. */
function Activity({ state: { stream, progress, transcript } }: { state: PanelState }): VNode {
  const toolIsRunning = transcript.items.some((item) => item.kind === 'tool' && item.status === 'running');
  const label = progress?.label ?? (stream.tool ? `Preparing ${stream.tool}…` : 'Working…');
  return (
    <>
      {stream.reasoning.trim() && (
        <Reasoning>
          <StreamingMarkdown text={stream.reasoning} />
        </Reasoning>
      )}
      {stream.text && <StreamingMarkdown text={stream.text} />}
      {(progress || !toolIsRunning) && (
        <div class="remark activity" role="status">
          <Icon name="loading" />
          <div>
            {label}
            {progress?.total ? <progress value={progress.done ?? 0} max={progress.total} aria-label={label} /> : null}
          </div>
        </div>
      )}
    </>
  );
}

function GoOn({ reason }: { reason: string }): VNode {
  return (
    <div class="go-on">
      {reason === 'interrupted' && (
        <Remark
          icon="debug-disconnect"
          text="The agent was interrupted. Continue to pick up any changes that it had made."
        />
      )}
      <Button onClick={goOn}>
        <Icon name="debug-continue" />
        {reason === 'rejected' ? 'Let the agent respond' : reason === 'redo' ? 'Let the agent redo it' : 'Continue'}
      </Button>
    </div>
  );
}

function openLinkedFile({ target }: MouseEvent): void {
  const named = target instanceof Element && target.closest('[data-file]')?.getAttribute('data-file');
  const reference = named && fileReference(named);
  if (reference) post({ type: 'open_file', ...reference });
}

interface Follow {
  scroller: RefObject<HTMLDivElement | null>;
  content: RefObject<HTMLDivElement | null>;
  isFollowing: boolean;
  follow: () => void;
  leave: () => void;
}

const NEAR_END_PIXELS = 8;

/** Keeps the end of a growing list in view until the user scrolls up, and again once they send or scroll back. */
function useFollow(newestMessage: string | undefined): Follow {
  const scroller = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const [isFollowing, setFollowing] = useState(true);
  const following = useRef(true);
  const follow = (): void => {
    following.current = true;
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  };

  useLayoutEffect(() => {
    const view = scroller.current;
    if (!view || !content.current) return;
    let lastTop = 0;
    const distanceToEnd = (): number => view.scrollHeight - view.clientHeight - view.scrollTop;
    const onScroll = (): void => {
      // New content also moves the end out of view, so only scrolling up stops the following.
      if (distanceToEnd() <= NEAR_END_PIXELS) following.current = true;
      else if (view.scrollTop < lastTop) following.current = false;
      lastTop = view.scrollTop;
      setFollowing(following.current);
    };
    // Stop following when the user expands something, or it would scroll away from under the pointer.
    const onClick = ({ target }: MouseEvent): void => {
      if (target instanceof Element && target.closest('summary, [aria-expanded]')) following.current = false;
    };
    const observer = new ResizeObserver(() => {
      onScroll();
      if (following.current) follow();
      lastTop = view.scrollTop;
    });
    observer.observe(view);
    observer.observe(content.current);
    view.addEventListener('scroll', onScroll);
    view.addEventListener('click', onClick);
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(follow, [newestMessage]);

  return { scroller, content, isFollowing, follow, leave: () => void (following.current = false) };
}
