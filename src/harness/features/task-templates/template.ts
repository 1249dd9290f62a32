import { Problem } from '../../../base/problem';
import { VARIABLES, type Slot, type Template, type Variable } from '../../protocol/task-templates';

/** The `${{ … }}` of CI workflows is no slot. */
const SLOT = /\\\{\{|(?<!\$)\{\{ *([\w-]+(?: *\| *[\w-]+)*)(\??) *\}\}/g;

/** `firstLine` is the line of `origin` on which the text starts. */
export function parseTemplate(text: string, origin: string, firstLine = 1): Template {
  let line = firstLine;
  return text.split('\n\n').map((paragraph) => {
    const parts: (string | Slot)[] = [];
    let end = 0;
    for (const { 0: whole, 1: list, 2: mark, index } of paragraph.matchAll(SLOT)) {
      const variable = (word: string): Variable => {
        const known = VARIABLES.find((name) => name === word.trim());
        if (known) return known;
        throw new Problem(
          'config',
          `${origin}:${line + paragraph.slice(0, index).split('\n').length - 1}: "${word.trim()}" is not a variable.`,
          `Use one of ${VARIABLES.join(', ')}, or write \\{{ for the braces themselves.`,
        );
      };
      const slot = list === undefined ? '{{' : { names: list.split('|').map(variable), isOptional: mark === '?' };
      parts.push(paragraph.slice(end, index), slot);
      end = index + whole.length;
    }
    line += paragraph.split('\n').length + 1;
    return [...parts, paragraph.slice(end)];
  });
}

/** A value is never read as a template. A paragraph whose optional slot has no value is left out. */
export async function fillTemplate(
  template: Template,
  valueOf: (name: Variable) => Promise<string>,
  lacking: (name: Variable) => Problem,
): Promise<string> {
  const fill = async ({ names, isOptional }: Slot): Promise<string | undefined> => {
    for (const name of names) {
      const value = await valueOf(name);
      if (value !== '') return value;
    }
    if (!isOptional) throw lacking(names.findLast((name) => name !== 'input') ?? 'input');
    return undefined;
  };
  const paragraphs: string[] = [];
  for (const paragraph of template) {
    const pieces: (string | undefined)[] = [];
    for (const part of paragraph) pieces.push(typeof part === 'string' ? part : await fill(part));
    if (!pieces.includes(undefined)) paragraphs.push(pieces.join(''));
  }
  return paragraphs.join('\n\n');
}
