import { ACTIONS, withoutTerminalHints, type Remedy } from '../../harness/protocol/actions';

/** The harness words its advice for every front end. This words it for the buttons that stand below it. */
export function adviceAbove(buttons: readonly Remedy[], text: string): string {
  return buttons.reduce((advice, button) => {
    if (button === 'continue') return advice;
    if (button === 'retry') return advice.replace('continue the session', 'retry');
    const { label } = ACTIONS[button];
    const named = `"Belay: ${label}"`;
    // A sentence that only names the button says nothing that the button does not.
    return advice
      .replace(`. Run ${named}.`, '.')
      .replace(`Run ${named}`, `Click ${label}`)
      .replace(`run ${named}`, `click ${label}`);
  }, withoutTerminalHints(text));
}
