import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Suggestion, Trigger } from '../../harness/protocol/panel-messages';
import { Icon } from '../controls';
import { listen, post } from '../host';

export const MENU_ID = 'composer-menu';

/** A word before the caret that opens a menu, such as `@src`. `start` is the index of its `@` or `/`. */
interface Word {
  trigger: Trigger;
  query: string;
  start: number;
}

interface MenuState {
  word?: Word;
  /** While `isCurrent` is false, these are the previous query's suggestions, so that the menu does not flicker. */
  items: Suggestion[];
  isCurrent: boolean;
  isSearching: boolean;
  active: number;
  move: (by: number) => void;
  close: () => void;
}

export function useMenu(text: string, caret: number): MenuState {
  const [closedAt, setClosedAt] = useState<number>();
  const [answer, setAnswer] = useState<{ trigger: Trigger; query: string; items: Suggestion[]; isPartial?: boolean }>();
  const [active, setActive] = useState(0);
  const typed = wordBefore(text, caret);
  const word = typed?.start === closedAt ? undefined : typed;
  const { trigger, query = '' } = word ?? {};

  useLayoutEffect(() => setClosedAt(undefined), [typed?.start]);
  useLayoutEffect(() => {
    setActive(0);
    if (!trigger) return setAnswer(undefined);
    post({ type: 'suggest', trigger, query });
    return listen((message) => {
      if (message.type === 'suggestions' && message.trigger === trigger && message.query === query) setAnswer(message);
    });
  }, [trigger, query]);

  const items = answer && answer.trigger === trigger ? answer.items : [];
  const isCurrent = answer?.trigger === trigger && answer?.query === query;
  return {
    word,
    items,
    isCurrent,
    isSearching: !isCurrent || answer.isPartial === true,
    active: active < items.length ? active : 0,
    move: (by) => setActive((now) => (now + by + items.length) % items.length),
    close: () => setClosedAt(typed?.start),
  };
}

function wordBefore(text: string, caret: number): Word | undefined {
  const word = /(?<=^|[\s(])@[^\s@]{0,200}$|^\/[^\s/]{0,200}$/.exec(text.slice(0, caret));
  return word ? { trigger: word[0][0] as Trigger, query: word[0].slice(1), start: word.index } : undefined;
}

/** The @ or / menu. The focus stays in the text box, which points to the active option with `aria-activedescendant`. */
export function Menu({ menu, onPick }: { menu: MenuState; onPick: (item: Suggestion) => void }): VNode | null {
  const { word, items, active, isSearching } = menu;
  const list = useRef<HTMLUListElement>(null);
  useLayoutEffect(() => void list.current?.children[active]?.scrollIntoView({ block: 'nearest' }), [active, items]);
  if (!word) return null;
  if (items.length === 0)
    return (
      <p class="composer-menu" role="status">
        {isSearching ? 'Searching…' : 'No match'}
      </p>
    );
  return (
    <ul
      ref={list}
      id={MENU_ID}
      class="composer-menu"
      role="listbox"
      aria-label={word.trigger === '@' ? 'Things to attach' : 'Commands'}
      tabIndex={0}
      onMouseDown={(event) => event.preventDefault()}
    >
      {items.map((item, index) => (
        <li
          key={index}
          id={`${MENU_ID}-${index}`}
          role="option"
          aria-selected={index === active}
          title={item.detail}
          onClick={() => onPick(item)}
        >
          <Icon name={item.icon} />
          <span class="option-name">{word.trigger === '/' ? `/${item.name}` : item.name}</span>{' '}
          <span class="option-detail">{item.detail}</span>
        </li>
      ))}
    </ul>
  );
}
