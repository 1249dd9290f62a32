import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';

/**
 * Makes a double click, or a held Enter, count as one press. It applies to the whole page and not per button, because
 * the first press often puts a different button under the pointer.
 */
export function ignoreRepeatedPresses(): void {
  const ignore = (event: Event): void => {
    if (!(event.target instanceof Element && event.target.closest('button, [role=option]'))) return;
    event.preventDefault();
    event.stopPropagation();
  };
  // The second press must not take the focus back from a box that the first one opened.
  document.addEventListener('mousedown', (event) => event.detail > 1 && ignore(event), { capture: true });
  document.addEventListener('click', (event) => event.detail > 1 && ignore(event), { capture: true });
  document.addEventListener('keydown', (event) => event.repeat && event.key === 'Enter' && ignore(event), {
    capture: true,
  });
}

export function Icon({ name }: { name: string }): VNode {
  const spin = name === 'loading' ? ' codicon-modifier-spin' : '';
  return <span class={`codicon codicon-${name}${spin}`} aria-hidden="true" />;
}

interface IconButtonProps {
  icon: string;
  label: string;
  disabled?: boolean;
  onClick: () => void;
}

export function IconButton({ icon, label, disabled, onClick }: IconButtonProps): VNode {
  return (
    <button class="icon-button" title={label} aria-label={label} disabled={disabled} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

interface ButtonProps {
  primary?: boolean;
  title?: string;
  /** The button's full name, if its text may be a shorter one. */
  label?: string;
  onClick: () => void;
  children: ComponentChildren;
}

export function Button({ primary, label, title = label, onClick, children }: ButtonProps): VNode {
  return (
    <button class={primary ? 'button primary' : 'button'} title={title} aria-label={label} onClick={onClick}>
      {children}
    </button>
  );
}

/** An arrow that opens more buttons above it. The browser closes them on Esc, or on a click elsewhere. */
export function MenuButton({
  label,
  items,
}: {
  label: string;
  items: { label: string; onClick: () => void }[];
}): VNode {
  const id = useId();
  const menu = useRef<HTMLDivElement>(null);
  const place = ({ currentTarget }: { currentTarget: HTMLElement }): void => {
    const { top, right } = currentTarget.getBoundingClientRect();
    menu.current?.style.setProperty('inset', `auto ${innerWidth - right}px ${innerHeight - top + 4}px auto`);
  };
  return (
    <>
      <button class="button primary menu-button" title={label} aria-label={label} popovertarget={id} onClick={place}>
        <Icon name="chevron-down" />
      </button>
      <div class="menu" id={id} ref={menu} popover="auto" onClick={() => menu.current?.hidePopover()}>
        {items.map((item) => (
          <button key={item.label} onClick={item.onClick}>
            {item.label}
          </button>
        ))}
      </div>
    </>
  );
}

/** A one-line summary that expands to show its children. */
export function Folded({ icon, label, children }: { icon: string; label: string; children: ComponentChildren }): VNode {
  return (
    <details class="folded">
      <summary>
        <Icon name={icon} />
        <span>{label}</span>
        <Icon name="chevron-right" />
      </summary>
      <div class="folded-body" tabIndex={0}>
        {children}
      </div>
    </details>
  );
}

/** Shows the first few lines of its children, and a button for the rest if there is more. */
export function Clamped({ children }: { children: ComponentChildren }): VNode {
  const box = useRef<HTMLDivElement>(null);
  const [isOpen, setOpen] = useState(false);
  const [isCut, setCut] = useState(false);
  useLayoutEffect(() => {
    const text = box.current;
    if (!text || isOpen) return;
    const observer = new ResizeObserver(() => setCut(text.scrollHeight > text.clientHeight + 1));
    observer.observe(text);
    return () => observer.disconnect();
  }, [isOpen]);
  return (
    <>
      <div class={isOpen ? undefined : `clamped${isCut ? ' cut' : ''}`} ref={box} onFocusIn={() => setOpen(true)}>
        {children}
      </div>
      {isCut && (
        <button class="link show-more" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          {isOpen ? 'Show Less' : 'Show More'}
        </button>
      )}
    </>
  );
}

export function Counts({ linesAdded, linesRemoved }: { linesAdded: number; linesRemoved: number }): VNode {
  return (
    <span class="counts">
      {linesAdded > 0 && <span class="plus">+{linesAdded.toLocaleString('en-US')}</span>}{' '}
      {linesRemoved > 0 && <span class="minus">−{linesRemoved.toLocaleString('en-US')}</span>}
    </span>
  );
}
