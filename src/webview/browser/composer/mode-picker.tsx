import type { VNode } from 'preact';
import { MODES, type Mode } from '../../../harness/protocol/settings';
import { post } from '../host';

export const MODE_WORDS: Record<Mode, [label: string, meaning: string]> = {
  act: ['Act', 'The agent proposes changes'],
  plan: ['Plan', 'The agent writes a plan for you to edit and approve'],
  ask: ['Ask', 'The agent answers, and changes nothing'],
};

/** A turn keeps its mode to the end, so the picker is locked while one runs. */
export function ModePicker({ mode, isRunning }: { mode: Mode; isRunning: boolean }): VNode {
  return (
    <select
      class="mode"
      aria-label="Mode"
      title={MODE_WORDS[mode][1]}
      value={mode}
      disabled={isRunning}
      onChange={(event) => post({ type: 'choose_mode', mode: event.currentTarget.value as Mode })}
    >
      {MODES.map((each) => (
        <option key={each} value={each} title={MODE_WORDS[each][1]}>
          {MODE_WORDS[each][0]}
        </option>
      ))}
    </select>
  );
}
