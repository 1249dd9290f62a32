/**
 * Blanks the string literals in a diagnostic's types that do not occur in the diagnosed file. A compiler prints a
 * constant's value as its type, which could leak a value from a withheld or ignored file.
 */
export function withoutForeignLiterals(message: string, fileText: () => string): string {
  const blank = (literal: string): string =>
    fileText().includes(literal.slice(1, -1)) ? literal : `${literal[0]}…${literal[0]}`;
  return message
    .replace(/(?<!\w)'(?:"(?:[^"\\]|\\.)*"|[^'"])*'/g, (type) => type.replace(/"(?:[^"\\]|\\.)*"/g, blank))
    .replace(/Literal\[(?:'(?:[^'\\]|\\.)*'|[^'\]])*\]/g, (type) => type.replace(/'(?:[^'\\]|\\.)*'/g, blank));
}
