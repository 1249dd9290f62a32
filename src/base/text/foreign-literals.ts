/**
 * A compiler spells a constant's value out as its type, even one from a withheld or ignored file. This blanks the strings
 * in a diagnostic's types that the diagnosed file does not hold itself.
 */
export function withoutForeignLiterals(message: string, fileText: () => string): string {
  const blank = (literal: string): string =>
    fileText().includes(literal.slice(1, -1)) ? literal : `${literal[0]}…${literal[0]}`;
  return message
    .replace(/(?<!\w)'(?:"(?:[^"\\]|\\.)*"|[^'"])*'/g, (type) => type.replace(/"(?:[^"\\]|\\.)*"/g, blank))
    .replace(/Literal\[(?:'(?:[^'\\]|\\.)*'|[^'\]])*\]/g, (type) => type.replace(/'(?:[^'\\]|\\.)*'/g, blank));
}
