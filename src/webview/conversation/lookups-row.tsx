import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { summarizeCall } from '../../harness/protocol/tools';
import { Icon } from '../controls';
import type { Item } from '../transcript/items';
import { lookupsLabel } from '../transcript/rows';

interface Props {
  items: Item[];
  isLive: boolean;
  /** Set if the extension host asked to reveal one of these calls. */
  revealed?: object;
  renderItem: (item: Item) => VNode;
}

/** A run of reads and searches, in one row that opens to its calls. While one runs, the row names it. */
export function LookupsRow({ items, isLive, revealed, renderItem }: Props): VNode {
  const [isOpen, setOpen] = useState(false);
  useLayoutEffect(() => revealed && setOpen(true), [revealed]);
  const calls = items.filter((item) => item.kind === 'tool');
  const running = isLive ? calls.find(({ output }) => output === undefined) : undefined;
  const failures = running ? 0 : calls.filter(({ status }) => status !== 'ok').length;
  const label = lookupsLabel(calls);
  return (
    <div class="tool lookups">
      <button class="tool-line" title={label} aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <Icon name={running ? 'loading' : 'search'} />
        <span class="clipped">{label}</span>
        <span class="subject">{running && summarizeCall(running.name, running.arguments).subject}</span>
        {failures > 0 && <span class="failures">{failures} failed</span>}
        <Icon name={isOpen ? 'chevron-down' : 'chevron-right'} />
      </button>
      {isOpen && items.map(renderItem)}
    </div>
  );
}
