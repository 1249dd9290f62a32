import { ACTIONS, withoutTerminalHints, type Remedy } from '../../harness/protocol/actions';

/** The harness words its advice for every front end. This words it for the buttons that stand below it. */
export function adviceAbove(buttons: readonly Remedy[], text: string): string {
  return buttons.reduce((advice, button) => {
    if (button === 'continue') return advice;
    if (button === 'retry') return advice.replace('continue the session', 'retry');
    const { label } = ACTIONS[button];
    return advice.replace(`Run "Belay: ${label}"`, `Click ${label}`).replace(`run "Belay: ${label}"`, `click ${label}`);
  }, withoutTerminalHints(text));
}
