export const MAX_TITLE_CHARACTERS = 100;

/** One line, with nothing that a terminal would obey. */
export function tidyTitle(text: string): string {
  return text.replace(/[\s\p{Cc}\p{Cs}]+/gu, ' ').trim();
}

/** Why a session cannot have this name, if it cannot. */
export function titleFault(text: string): string | undefined {
  const { length } = tidyTitle(text);
  if (length === 0) return 'The name is empty.';
  return length > MAX_TITLE_CHARACTERS ? `The name is longer than ${MAX_TITLE_CHARACTERS} characters.` : undefined;
}
