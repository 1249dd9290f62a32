import type { RefObject, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { MAX_ATTACHED_FILE_BYTES, MAX_ATTACHMENTS } from '../../harness/protocol/content';
import type { Suggestion } from '../../harness/protocol/panel-messages';
import { post } from '../host';
import { withChips, type Draft } from './draft';
import { Menu, MENU_ID, useMenu } from './menu';

interface Props {
  input: RefObject<HTMLTextAreaElement | null>;
  draft: Draft;
  placeholder: string;
  onEnter: (isForLater: boolean) => void;
  onEscape: () => void;
}

/** Safari sends the key that ends an IME composition after `compositionend`. Only this `keyCode` identifies it. */
const IME_KEY_CODE = 229;
const CARET_KEYS = new Set(['ArrowLeft', 'ArrowRight', 'ArrowUp', 'ArrowDown', 'Home', 'End']);

/** The composer's text area, with its @ and / menu and its keyboard handling. */
export function TextBox({ input, draft, placeholder, onEnter, onEscape }: Props): VNode {
  /** The caret's position after the last input. It is 0 once the caret moves otherwise, so only typing opens a menu. */
  const [typedAt, setTypedAt] = useState(0);
  /**
   * An Enter or Tab that was pressed in the menu. It takes effect once the suggestions for the current query arrive.
   */
  const [heldKey, holdKey] = useState<'Enter' | 'Tab'>();
  const nextCaret = useRef<number | undefined>(undefined);
  const menu = useMenu(draft.text, draft.text.length < typedAt ? 0 : typedAt);
  const recall = useHistory(draft.history);
  const { word } = menu;
  const hasOptions = menu.items.length > 0;

  const leave = (): void => {
    setTypedAt(0);
    holdKey(undefined);
  };
  const pick = ({ insert, chip, isComplete }: Suggestion): void => {
    if (!word) return;
    leave();
    const before = `${draft.text.slice(0, word.start)}${word.trigger}${insert} `;
    const text = before + draft.text.slice(typedAt).replace(/^ /, '');
    if (isComplete) return draft.send(text.trim());
    nextCaret.current = before.length;
    draft.edit(({ chips }) => ({ text, chips: withChips(chips, chip ? [chip] : []) }));
  };

  useLayoutEffect(() => {
    if (nextCaret.current !== undefined) input.current?.setSelectionRange(nextCaret.current, nextCaret.current);
    nextCaret.current = undefined;
    const item = menu.isCurrent ? menu.items[menu.active] : undefined;
    if (!heldKey || (!item && menu.isSearching)) return;
    leave();
    if (item) pick(item);
    else if (heldKey === 'Enter') onEnter(false);
  });

  /** Handles a key press in the open menu. Returns whether the menu used it. */
  const handleMenuKey = ({ key, altKey }: KeyboardEvent): boolean => {
    if (!word || altKey) return false;
    if (key === 'Escape') {
      holdKey(undefined);
      menu.close();
    } else if (key === 'Enter' || (key === 'Tab' && (hasOptions || menu.isSearching))) holdKey(key);
    else if (hasOptions && (key === 'ArrowDown' || key === 'ArrowUp')) menu.move(key === 'ArrowDown' ? 1 : -1);
    else return false;
    return true;
  };

  const onKeyDown = (event: KeyboardEvent & { currentTarget: HTMLTextAreaElement }): void => {
    const { key, currentTarget: box } = event;
    if (event.isComposing || event.keyCode === IME_KEY_CODE || event.shiftKey) return;
    if (handleMenuKey(event)) return event.preventDefault();
    if (CARET_KEYS.has(key) || key === 'Enter') leave();
    if (key === 'Escape') onEscape();
    if (key === 'Backspace' && box.selectionEnd === 0 && !event.repeat)
      draft.edit(({ chips }) => ({ chips: chips.slice(0, -1) }));
    const recalled = recall(key, box);
    if (recalled !== undefined) draft.edit(() => ({ text: recalled }));
    if (key === 'Enter') onEnter(event.altKey);
    if (key === 'Enter' || recalled !== undefined) event.preventDefault();
  };

  return (
    <>
      <Menu menu={menu} onPick={pick} />
      {/* The style sheet lays a hidden copy of the draft under the box, which makes the box grow with it. */}
      <div class="grow" data-draft={draft.text}>
        <textarea
          ref={input}
          rows={1}
          value={draft.text}
          placeholder={placeholder}
          aria-label="Message"
          aria-autocomplete="list"
          aria-haspopup="listbox"
          aria-controls={hasOptions ? MENU_ID : undefined}
          aria-activedescendant={hasOptions ? `${MENU_ID}-${menu.active}` : undefined}
          onInput={({ currentTarget: { value, selectionEnd } }) => {
            holdKey(undefined);
            setTypedAt(selectionEnd);
            draft.edit(() => ({ text: value }));
            post({ type: 'typing' });
          }}
          onKeyDown={onKeyDown}
          onClick={leave}
          onBlur={leave}
          onPaste={(event) => {
            const data = event.clipboardData;
            if (!isCopiedText(data) && attachTransfer(data, draft.setProblem)) event.preventDefault();
          }}
        />
      </div>
    </>
  );
}

/**
 * Lets the up and down arrows recall earlier messages. The returned function returns the text to show, if any. Going
 * down from the newest message restores what the user was typing.
 */
function useHistory(history: string[]): (key: string, box: HTMLTextAreaElement) => string | undefined {
  const walk = useRef({ index: -1, typed: '' });
  return (key, { value, selectionStart, selectionEnd }) => {
    if (key !== 'ArrowUp' && key !== 'ArrowDown') return undefined;
    const isRecalled = value === history[walk.current.index];
    if (selectionEnd !== 0 && !(isRecalled && selectionStart === value.length)) return undefined;
    if (!isRecalled) walk.current = { index: -1, typed: value };
    const index = walk.current.index + (key === 'ArrowUp' ? 1 : -1);
    const text = index === -1 ? walk.current.typed : history[index];
    if (text !== undefined) walk.current.index = index;
    return text;
  };
}

/**
 * Sends the files of a paste or a drop to the extension host, which validates them. Returns false if there are none.
 */
export function attachTransfer(data: DataTransfer | null, setProblem: (problem: string) => void): boolean {
  const files = [...(data?.files ?? [])];
  // When several rows are dragged in VS Code, `text/uri-list` has only the first, so prefer VS Code's own type.
  const listed = data?.getData('application/vnd.code.uri-list') || data?.getData('text/uri-list') || '';
  const uris = listed.split(/\r?\n/).filter((uri) => /^(file|vscode-remote):/.test(uri));
  if (Math.max(files.length, uris.length) > MAX_ATTACHMENTS)
    setProblem(`A message may have ${MAX_ATTACHMENTS} attachments. Add fewer files.`);
  else if (files.length > 0) for (const file of files) attach(file, setProblem);
  else if (uris.length > 0) post({ type: 'attach_uris', uris });
  return files.length + uris.length > 0;
}

/**
 * Whether the clipboard holds rich text. Office programs add a picture of the copied text, which must not be attached.
 */
function isCopiedText(data: DataTransfer | null): boolean {
  return ['text/plain', 'text/html'].every((type) => data?.types.includes(type));
}

function attach(file: File, setProblem: (problem: string) => void): void {
  if (file.size > MAX_ATTACHED_FILE_BYTES)
    return setProblem(`${file.name} is larger than ${MAX_ATTACHED_FILE_BYTES / 1024 ** 2} MiB. Attach a part of it.`);
  const reader = new FileReader();
  reader.onload = () => {
    const address = reader.result as string;
    post({ type: 'attach_bytes', name: file.name, base64: address.split(';base64,')[1] ?? '' });
  };
  reader.onerror = () => setProblem(`${file.name} cannot be read. To attach a folder, type @ and its name.`);
  reader.readAsDataURL(file);
}
