import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { pluralize } from '../../harness/protocol/wording';
import { Icon } from '../controls';
import type { Item } from '../transcript/items';

/** A run of accepts and rejections, in one row that opens to them. */
export function DecisionsRow({ items, renderItem }: { items: Item[]; renderItem: (item: Item) => VNode }): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <div class="decisions">
      <button class="remark" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <Icon name="check-all" />
        {pluralize(items.length, 'earlier decision')}
        <Icon name={isOpen ? 'chevron-down' : 'chevron-right'} />
      </button>
      {isOpen && items.map(renderItem)}
    </div>
  );
}
