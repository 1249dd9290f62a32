import { posix } from 'node:path';
import type { ParserPlugin } from '@babel/parser';
import { printParseErrorCode, visit } from 'jsonc-parser';
import { waitUpTo } from '../../../base/async';
import { messageOf } from '../../../base/problem';
import { shorten } from '../../../base/text/cut';
import { nestsTooDeep } from '../../store/config/front-matter';
import type { ToolContext } from '../tool';
import { withoutBom } from './matching';

type SyntaxContext = Pick<ToolContext, 'sandbox' | 'signal'>;

/** Resolves to a file's first syntax error, to `null` if it has none, or to `undefined` if the parser cannot tell. */
type Parser = (bytes: Buffer, context: SyntaxContext) => Promise<string | null | undefined>;

const MAX_FILE_BYTES = 256 * 1024;
const MAX_ERROR_BYTES = 600;
const TIME_LIMIT_MS = 5000;

/**
 * A warning to append to a tool's result, if a file that parsed `before` no longer does. Otherwise `''`, so a template
 * or a dialect that the parser does not know raises no alarm. The file is never run.
 */
export async function syntaxWarning(
  path: string,
  before: Buffer | undefined,
  after: Buffer,
  context: SyntaxContext,
): Promise<string> {
  if (!before || before.equals(after) || Math.max(before.length, after.length) > MAX_FILE_BYTES) return '';
  const faults: { parse: Parser; error: string }[] = [];
  for (const parse of parsersFor(path, after)) {
    const error = await parse(after, context);
    if (!error) return '';
    faults.push({ parse, error });
  }
  for (const { parse, error } of faults) {
    if ((await parse(before, context)) !== null) continue;
    return `\nThe change was saved, but ${path} no longer parses:\n${shorten(error, MAX_ERROR_BYTES)}`;
  }
  return '';
}

/** The JSON files whose programs take comments and trailing commas. */
const JSON_WITH_COMMENTS =
  /\.jsonc$|(^|\/)([jt]sconfig[^/]*|\.?devcontainer|\.eslintrc|deno|\.(vscode|belay)\/[^/]+)\.json$/;

const PARSE_PYTHON = `import ast, sys
try: ast.parse(sys.stdin.buffer.read())
except SyntaxError as e: sys.exit("line %s: %s" % (e.lineno, e.msg))`;

const javaScript = scriptParsers('jsx');
const typeScript = [...scriptParsers('typescript'), ...scriptParsers(['typescript', { dts: true }])];
// Without -I and -S, Python would import modules of the project, and run a virtual environment's start-up files.
const python = inSandbox('python3', '-I', '-S', '-W', 'ignore', '-c', PARSE_PYTHON);
const shell = inSandbox('bash', '-O', 'extglob', '-n');

/** The parsers for each extension. A file is sound if one of them takes it. */
const PARSERS = new Map<string, Parser[]>([
  ['.json', [onHost((text) => jsonError(text, false))]],
  ['.yaml', [onHost(yamlError)]],
  ['.yml', [onHost(yamlError)]],
  ['.toml', [onHost(tomlError)]],
  ...['.js', '.jsx', '.cjs', '.mjs'].map((extension) => [extension, javaScript] as const),
  ...['.ts', '.cts', '.mts'].map((extension) => [extension, typeScript] as const),
  ['.tsx', scriptParsers('typescript', 'jsx')],
  ['.py', [python]],
  ['.pyi', [python]],
  ['.sh', [shell]],
  ['.bash', [shell]],
  ['.go', [inSandbox('gofmt', '-e')]],
  ['.rb', [inSandbox('ruby', '--disable=gems,rubyopt', '-c')]],
  ['.php', [inSandbox('php', '-n', '-l')]],
]);

const INTERPRETERS: Record<string, string> = { sh: '.sh', bash: '.sh', python: '.py', node: '.js', ruby: '.rb' };

function parsersFor(path: string, bytes: Buffer): Parser[] {
  if (JSON_WITH_COMMENTS.test(path)) return [onHost((text) => jsonError(text, true))];
  const [, interpreter = ''] =
    /^#!.*[/ ](sh|bash|python|node|ruby)[\d.]*\s/.exec(bytes.toString('latin1', 0, 100)) ?? [];
  return PARSERS.get(posix.extname(path).toLowerCase() || (INTERPRETERS[interpreter] ?? '')) ?? [];
}

function onHost(findError: (text: string) => string | null | Promise<string | null>): Parser {
  return async (bytes) => {
    try {
      return await findError(withoutBom(bytes.toString()));
    } catch {
      // Very deep nesting overflows a parser's stack.
      return undefined;
    }
  };
}

/** One parser for each of the two syntaxes of decorators. */
function scriptParsers(...dialect: ParserPlugin[]): Parser[] {
  return (['decorators-legacy', 'decorators'] as const).map((decorators) =>
    onHost(async (text) => {
      const { parse } = await import('@babel/parser');
      try {
        parse(text, {
          sourceType: 'unambiguous',
          allowReturnOutsideFunction: true,
          allowUndeclaredExports: true,
          attachComment: false,
          plugins: [...dialect, decorators, 'decoratorAutoAccessors'],
        });
        return null;
      } catch (error) {
        if (!(error instanceof SyntaxError)) throw error;
        return error.message.replace(/^(.*) \((\d+):\d+\)$/s, 'line $2: $1');
      }
    }),
  );
}

function jsonError(text: string, takesComments: boolean): string | null {
  let first: string | null = null;
  visit(
    text,
    { onError: (code, _offset, _length, line) => void (first ??= `line ${line + 1}: ${printParseErrorCode(code)}`) },
    { disallowComments: !takesComments, allowTrailingComma: takesComments, allowEmptyContent: takesComments },
  );
  return first;
}

async function yamlError(text: string): Promise<string | null> {
  if (await nestsTooDeep(text)) throw new RangeError('too deep to check');
  const { parseAllDocuments } = await import('yaml');
  // The search for repeated keys takes quadratic time, and most programs allow them.
  const documents = parseAllDocuments(text, { uniqueKeys: false, logLevel: 'silent' });
  return documents.flatMap(({ errors }) => errors)[0]?.message.trim() ?? null;
}

async function tomlError(text: string): Promise<string | null> {
  const { parse } = await import('smol-toml');
  try {
    parse(text, { integersAsBigInt: 'asNeeded' });
    return null;
  } catch (error) {
    return messageOf(error).trim();
  }
}

/** The shell's status for a program that it cannot run. Higher ones mean that it is missing, or was killed. */
const CANNOT_RUN = 126;

/** A program of the sandbox that parses its stdin. Bash would load other code through BASH_ENV. */
function inSandbox(...command: string[]): Parser {
  return async (bytes, { sandbox, signal }) => {
    // Ruby obeys the options of a `#!` line, which can load code.
    const input = Buffer.from(bytes.toString('latin1').replace(/^#!.*/, ''), 'latin1');
    // `head` ends the parser's input, which a piped program's host cannot do without ending the program.
    const args = ['-c', `head -c ${input.length} | "$@" 2>&1`, 'sh', ...command];
    let output = '';
    let status: number | undefined;
    const started = sandbox.spawn({ command: 'sh', args, env: { BASH_ENV: '' } }, (piece) => {
      if (output.length < MAX_FILE_BYTES) output += piece.toString();
    });
    const finished = started.then(async (program) => {
      const [{ exitCode }] = await Promise.all([program.ended, program.write(input)]);
      status = exitCode;
    });
    // The file is already saved, so a Stop or a parser that fails to start only leaves `status` unknown.
    await waitUpTo(TIME_LIMIT_MS, [finished], signal).catch(() => undefined);
    if (status === undefined) void started.then((program) => program.close()).catch(() => undefined);
    if (status === 0) return null;
    // PHP reports a syntax error with status 255.
    return status !== undefined && (status < CANNOT_RUN || status === 255) ? withShortLines(output) : undefined;
  };
}

/** Cuts a quoted line of source, so that it leaves room for the message. */
function withShortLines(output: string): string {
  const lines = output.split('\n').filter((line) => line.trim());
  return lines.map((line) => shorten(line, 160)).join('\n');
}
