export const VARIABLES = ['input', 'file', 'place', 'selection', 'problems', 'diff', 'staged', 'commits'] as const;

export type Variable = (typeof VARIABLES)[number];

/** `{{a|b}}` stands for the first of them that has a value. With a closing `?`, there may be none. */
export interface Slot {
  names: Variable[];
  isOptional: boolean;
}

/** Paragraphs, each a row of text and slots. */
export type Template = (string | Slot)[][];

function slotsOf(template: Template): Slot[] {
  return template.flat().filter((part) => typeof part !== 'string');
}

/** Whether the template cannot be filled without this variable. */
export function needs(template: Template, name: Variable): boolean {
  return slotsOf(template).some(({ names, isOptional }) => !isOptional && names.every((each) => each === name));
}

export function uses(template: Template, ...wanted: Variable[]): boolean {
  return slotsOf(template).some(({ names }) => names.some((name) => wanted.includes(name)));
}
