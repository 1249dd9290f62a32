/* Tells a test that found a fault in other code from one that only misses a name which its author chose. */

/** How runners and compilers report a name or a module that is not there. Each captures the name, with its qualifiers. */
const MISSING_NAME = [
  /(?<![\w$])([\w$]+)\)? is not (?:a function|a constructor|defined)/g, // JavaScript
  /Cannot read properties of undefined \(reading '([^']+)/g, // JavaScript, for a constant that is an object
  /(?:Property `|Cannot spy on the `?|non-existent (?:own )?property )([\w$]+)/g, // Jest's and Sinon's spies
  /(?:export named|Named export|exported member(?: named)?|Cannot find (?:module|name)|Property) ['"]([^'"]+)/g, // JavaScript, tsc
  /(?:cannot import name|No module named|has no attribute|does not have the attribute|unexpected keyword argument|NameError: name) '([^']+)/g, // Python
  /(?:undefined: |no field or method |unknown field )([\w.]+)/g, // Go
  /(?:cannot find \w+|unresolved import|no (?:method|field|function or associated item)(?: named)?) `([^`]+)/g, // Rust
  /(?:undefined (?:method|function|local variable or method)|uninitialized constant|cannot load such file --) [`']?([\w:/\\]+)/g, // Ruby, PHP
  /symbol: +\w+ (\w+)/g, // Java
  /(?:a definition for|The (?:type or namespace )?name) '(\w+)'/g, // C#
];

/** Node's mocks do not say which method they missed. */
const MISSING_METHOD = /'methodName' must be a method\. Received undefined/;

/** A line that reports a failed assertion or an exception. Those that only say that a whole file failed are left out. */
const ERROR_LINE =
  /Assertion\w*(?:Error|Failed)|^E +assert |^\s*Expected\b|assertion .*failed|Failed asserting|Assert\.\w+\(\) Failure|^(?:E|#)? *[\w.]*(?:Error|Exception)(?: \[\w+\])?: (?!Failed to import test)|^ *error: ['"](?!test failed|\d+ subtest)/;

/**
 * The names for want of which a check failed. Undefined if it has any other error that `authorsOutput`, the same check's on the tests'
 * own code, does not: then some test did reach the code.
 */
export function missingNames(output: string, authorsOutput = ''): string[] | undefined {
  const otherErrors = (text: string): number =>
    text.split('\n').filter((line) => ERROR_LINE.test(line) && !MISSING_METHOD.test(line) && namesIn(line).length === 0)
      .length;
  if (otherErrors(output) > otherErrors(authorsOutput)) return undefined;
  const known = new Set(namesIn(authorsOutput));
  const names = [...new Set(namesIn(output))].filter((name) => !known.has(name));
  return names.length > 0 || MISSING_METHOD.test(output) ? names : undefined;
}

function namesIn(text: string): string[] {
  return MISSING_NAME.flatMap((pattern) => [...text.matchAll(pattern)]).flatMap(
    ([, name = '']) => name.replace(/\.[cm]?[jt]sx?$/, '').match(/[\w$-]+$/) ?? [],
  );
}

/** Whether the user asked for that very name, as code: a plain word of a sentence does not fix what a function is called. */
export function asksFor(task: string, name: string): boolean {
  const word = name.replaceAll('$', '\\$');
  const isIdentifier = /[_$\d]|.[A-Z]/.test(name);
  const asCode = `[\`'"./]${word}(?![\\w$])|(?<![\\w$])${word}(?:[\`'"(]|\\.\\w| (?:function|method|class|option|module)\\b)|\\b(?:function|method|class|option|module|named|called) ${word}(?![\\w$])`;
  return new RegExp(isIdentifier ? `(?<![\\w$])${word}(?![\\w$])` : asCode).test(task);
}
