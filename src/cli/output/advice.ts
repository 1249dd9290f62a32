/** The harness words advice for the editor, and adds the terminal's way in brackets. */
const HINT = String.raw` \(in a terminal: ([^)]+)\)`;
/** A command of the palette. */
const EDITOR_COMMAND = new RegExp(`(in )?"Belay: [^"]+"${HINT}`, 'g');
/** A step that exists only in the editor: a button, a setting or a selection. */
const EDITOR_STEP = new RegExp(
  String.raw`\b((?:click|press|choose) [A-Z]|(?:set|turn off) belay\.|(?:Open one|Select them) in the editor)[^,;(\n]*?${HINT}`,
  'g',
);

/** Rewords the harness's advice for someone at a terminal. In a conversation, it names the commands there. */
export function forTerminal(text: string, isConversation = false): string {
  const way = (hint: string): string =>
    isConversation ? hint.replace(/^--model$/, '/model').replace(/^belay task /, '/task ') : hint;
  return text
    .replace(EDITOR_COMMAND, (_, place: string | undefined, hint: string) => `${place ? 'with ' : ''}"${way(hint)}"`)
    .replace(EDITOR_STEP, (_, step: string, hint: string) => {
      const advice = hint.startsWith('--') ? `pass ${hint}` : `run "${way(hint)}"`;
      return /^[A-Z]/.test(step) ? advice.charAt(0).toUpperCase() + advice.slice(1) : advice;
    })
    .replace(new RegExp(HINT, 'g'), (_, hint: string) => ` (${way(hint)})`);
}
