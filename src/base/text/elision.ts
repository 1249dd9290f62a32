/* The lines that a model writes in place of text that it means to keep, such as "// ... rest unchanged ...". */

const MAX_MARKER_LENGTH = 200;
const COMMENT_START = /^\s*(\/\/+|\{?\/\*+|#+|--|;+|%+|<!--|'|\(\*|\*|rem\s|[[(<](?=[\w .…]+[\])>]\s*$))/i;
const SURE_COMMENT_START = /^\s*(\/\/|\{?\/\*|<!--|\(\*\s|(#+|--|;+|%+)(\s|\P{ASCII}))/u;
const ELLIPSIS = /\.{3}|…/;
const HINT =
  /\b(rest|remainder|remaining|existing|previous|original|other|same|unchanged|omitted|truncated|snip|as before|\d+ (more )?lines)\b/i;
const SUBJECT =
  '(code|file|class|function|method|implementation|content|module|component|config|logic|line|import|test|style)(e?s)?';
const PHRASE = new RegExp(
  [
    `^\\W*((keep|and|the|all) )*(rest|remainder|everything else)( of( the| this| your)? [\\w ]{1,30}?)?( (is|are|remains?|stays?|goes))? (unchanged|the same|same|as before|as is|omitted|here)\\W*$`,
    `^\\W*(the )?(rest|remainder) of( the| this| your)?( \\w+)? ${SUBJECT}\\W*$`,
    `^\\W*((keep|all|the) )*(existing|previous|original|remaining|other)( \\w+)? ${SUBJECT}( (is|are|remains?|stays?|goes))?( (unchanged|the same|as before|as is|omitted|here))?\\W*$`,
    '^\\W*(unchanged|same as before)\\W*$',
    '\\b(omitted|truncated|removed) for brevity\\b',
  ].join('|'),
  'i',
);

/** Whether a line says in words that text was left out. */
export function isElisionMarker(line: string): boolean {
  if (line.length > MAX_MARKER_LENGTH) return false;
  const start = COMMENT_START.exec(line)?.[0];
  // Outside a comment, a marker must start with an ellipsis and a space, because `...rest` is code.
  if (start === undefined) return /^\s*(\.{3}|…) [\w ()]+(\.{3}|…)?\s*$/.test(line) && HINT.test(line);
  const words = line.slice(start.length);
  return (
    (/^\W*(\.{3}|…)|(\.{3}|…)\W*$/.test(words) && HINT.test(words) && !/\.{3}\w+[,\])}]/.test(words)) ||
    PHRASE.test(words)
  );
}

/** Whether a line is a comment with words in it, in any language. Directives such as `#include` are not. */
export function isComment(line: string): boolean {
  return line.length <= MAX_MARKER_LENGTH && SURE_COMMENT_START.test(line) && /\p{L}/u.test(line);
}

/** Whether a line is an ellipsis and no more, in a comment or not. */
export function isBareEllipsis(line: string): boolean {
  return line.length <= MAX_MARKER_LENGTH && ELLIPSIS.test(line) && !/[\p{L}\d]/u.test(line);
}
