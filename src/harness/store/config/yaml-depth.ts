export const MAX_YAML_DEPTH = 64;

/**
 * Ask before parsing. The parser recurses, and when the stack runs out while a pattern is being compiled, V8 ends the
 * process instead of throwing.
 */
export async function nestsTooDeep(text: string): Promise<boolean> {
  const { Lexer, Parser } = await import('yaml');
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    // The document and the innermost value are on it too.
    if (parser.stack.length > MAX_YAML_DEPTH + 2) return true;
  }
  return false;
}
