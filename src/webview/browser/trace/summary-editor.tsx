import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Button } from '../controls';

/** `onEnd` gets the new text, or nothing when the user cancels. */
export function SummaryEditor({ text, onEnd }: { text: string; onEnd: (edited?: string) => void }): VNode {
  const [draft, setDraft] = useState(text);
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => box.current?.focus(), []);
  const save = (): void => onEnd(draft === text ? undefined : draft);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing) return;
    if (event.key === 'Escape') onEnd();
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) save();
  };
  return (
    <div class="part-body" onKeyDown={onKeyDown}>
      <textarea ref={box} aria-label="Summary" value={draft} onInput={(event) => setDraft(event.currentTarget.value)} />
      <div class="buttons">
        <Button primary onClick={save}>
          Save
        </Button>
        <Button onClick={() => onEnd()}>Cancel</Button>
        <span class="quiet small">The model reads it from the next request on. The cache starts anew.</span>
      </div>
    </div>
  );
}
