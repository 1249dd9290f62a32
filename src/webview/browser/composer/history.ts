import { useRef } from 'preact/hooks';

/** Gives the text that an arrow key brings, if any. Below the newest message is what was being typed. */
export function useHistory(history: string[]): (key: string, box: HTMLTextAreaElement) => string | undefined {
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
