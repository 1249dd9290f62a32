import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { Folded, Icon } from '../controls';
import type { RetryItem } from '../transcript/items';

/** The retries of one request. `isUnderWay` means that the model has not begun to reply since the last one. */
export function RetryRow({ item, isUnderWay }: { item: RetryItem; isUnderWay: boolean }): VNode {
  const { count, reason } = item;
  if (isUnderWay) return <Countdown key={count} item={item} />;
  return (
    <Folded icon="sync" label={`Retried the request ${count === 1 ? 'once' : `${count} times`}`}>
      <p class="verbatim">{reason}</p>
    </Folded>
  );
}

function Countdown({ item: { count, reason, at, delayMs } }: { item: RetryItem }): VNode {
  // In a remote window `at` is by another machine's clock, so the wait is kept within its known length.
  const [seconds, setSeconds] = useState(() => Math.ceil(Math.min(at + delayMs - Date.now(), delayMs) / 1000));
  useLayoutEffect(() => {
    const timer = seconds > 0 ? setTimeout(() => setSeconds(seconds - 1), 1000) : undefined;
    return () => clearTimeout(timer);
  }, [seconds]);
  return (
    <div class="remark retry">
      <Icon name="loading" />
      <div>
        <span role="timer">{seconds > 0 ? `Retrying in ${seconds} s` : 'Retrying…'}</span>
        {count > 1 && ` (retry ${count})`}
        <p title={reason}>{reason}</p>
      </div>
    </div>
  );
}
