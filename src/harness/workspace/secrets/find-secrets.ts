import { visit } from 'jsonc-parser';
import { isStandIn, looksGenerated, looksRandom } from './detector';
import { Redactor, type Secret } from './redactor';

const SECRET_NAME = /pass|pwd|secret|token|key|auth(?!or)|credential|private|salt|cookie|signature|(^|[_.-])(pw|sig)$/i;
/** Names such as AUTH_PROVIDER and KEY_PATH, and the `key` of a list of pairs, mostly hold ordinary words. */
const ABOUT_A_SECRET =
  /^keys?$|(name|path|file|dir|url|uri|host|domain|provider|driver|type|mode|method|algorithm|user|header|prefix)$/i;
const DOTENV_FILE = /(^|\/)(\.env([._-][^/]*|rc)?|[^/]+\.env|\.dev\.vars|\.flaskenv)$/i;
export const SOURCE_FILE = /\.([cm]?[jt]sx?|py|rb|php|go|rs|java|kt|cs|swift|html|css|md)$/i;

/** Hiding these would garble ordinary code and output, and protect nothing. */
const TRIVIAL =
  /^(.{0,5}|[\d.:]{1,7}|\d+(\.\d+){3}(:\d+)?|localhost(:\d+)?|https?:\/\/[\w.:-]+\/?|\$\{?\w+\}?|\$\{[^}]*\}|password|postgres(ql)?|secret|changeme|example|default|(dis|en)abled|development|production|staging|testing|required|optional|undefined|string|bearer)$/is;
/** Values that are ordinary settings unless their name says "secret": a word or two, a path or a URL. */
const PLAIN = /^(.{0,7}|[a-z]{1,15}([ ._-][a-z]{1,15})?|[.~]{0,2}\/[\w./-]*|[a-z][\w+.-]*:\/\/.*)$/is;

const ASSIGNMENT =
  /^[ \t]*(?:[#;]+[ \t]*)?(?:(?:export|set|const|let|var|-)[ \t]+)?["']?([\w.$@/:-]{1,200}?)["']?[ \t]*(?:=>?|:(?=[ \t"']))[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|`([^`]*)`|([^\n]*))/gms;

const SECRET_WORD = String.raw`pass(?:word|wd|phrase)|[_-](?:pass|pwd)|secret|token|(?:[_-]|api|secret|access|private|account)key|key_base`;
/** What stands between a name and its value. */
const GIVEN = [
  // A field such as `value` beside the name: Kubernetes' `env`, Postman, .NET's settings.
  String.raw`["']?,?\s{1,80}value=|["']?,?\s{0,80}["']?\bvalue["']?[ \t]*:`,
  String.raw`</key>\s{0,80}<string>|>`,
  // A declaration with a type.
  String.raw`(?:[ \t]*:[ \t]*&?\w{1,20}|\[\d{0,4}\])[ \t]*=`,
  String.raw`["']?\]?[ \t]*(?::=|=>?|:)`,
  String.raw`(?<=define\([ \t]?['"]\w{1,80})['"],|(?<=#define[ \t]{1,20}\w{1,80})[ \t]`,
].join('|');
/** A name that ends in a `SECRET_WORD`, and the value that is assigned to it. */
const ASSIGNED = new RegExp(
  String.raw`(?:${SECRET_WORD})(?<=([\w-]{1,80}))(?:${GIVEN})[ \t]*(?:ConvertTo-SecureString )?(["']?)((?:[^\s"'\x60,;<]|<(?!/)){6,1000})`,
  'gi',
);
/** What stands between a header's name and its value: in a request, a shell command, source or a HAR file. */
const HEADER_GIVEN = String.raw`["']?\]?(?:,\s{0,80}"value")?[ \t]*(?:=>|[:=,])[ \t]*(?:f?["'\x60])?`;
const AUTHORIZATION = new RegExp(
  String.raw`\bAuthorization${HEADER_GIVEN}(?:Bearer|Basic|Token)[ \t]+([\w.~+/=-]{12,2000})`,
  'gi',
);
/**
 * Less certain logins: `Authorization` with any scheme or none, similar headers, a bare `Bearer`, and curl's `-u`.
 * Prose and code have these forms too, so the value must also look random.
 */
const POSSIBLE_LOGIN = new RegExp(
  String.raw`(?:\b(?:Authorization|Authentication|X-[\w-]{0,30}Auth)${HEADER_GIVEN}(?:[\w-]{2,20}[ \t]+)?|\bBearer[ \t]+|` +
    String.raw`[ \t](?:-u|--user)[ \t]+["']?[\w.@-]{0,100}:)([\w.~+/=-]{16,2000})`,
  'gi',
);
const COOKIES = new RegExp(String.raw`\bCookie${HEADER_GIVEN}([^\r\n"']{16,8000})`, 'gi');
const URL_LOGIN = /:\/\/[^\s:/@]{0,100}:([^\s@/]{6,200})@/g;
/** A value that only refers to a secret: a variable, a template, a call, a path or a URL. */
const REFERENCE =
  /^([$<{%[(~*&!@^]|\.{0,2}\/|\w+:\/\/|(var|local|data|env|secrets|process|os|self|this)\.|ENC\[|arn:)|\(|\$\{/;
/**
 * The names of keys that are secrets. Any other key, such as a cache's, counts only if its value is long and random.
 */
const SECRET_KEY_NAME = /(api|secret|access|private|account|signing|encryption|master|app)[_-]?key$/i;
const CURSOR_NAME = /(next|pag(e|ing|ination)|continuation|client|request|change|[nt]put|idempotency)_?token$/i;
const PROSE_PASSWORD = /\b(pass(?:word|phrase|code)|pwd|secret|token|api key)\b(?=((?:[^.\n]|\.(?=\S)){0,200}))/gi;
const PROSE_VALUE = /(?<=(^|\b(?:is|was|to|now)|[:=])[ \t]+)(["'`]?)([^\s"'`]*[^\s"'`.,;:)])/g;
const NAME_OR_PATH = /^[A-Z\d]+(_[A-Z\d]+)+$|\/|\.[a-z]{2,4}$|^(1[Pp]assword|[Bb]ase64|SHA-?\d+|[Aa]rgon2\w*|OAuth2)$/;
const STATE = /^[a-z]+(ed|ing|ive|able|less)$|^(random|unknown|invalid|mandatory|elsewhere)$/;
const LOOSE_TOKEN = /\bsk-[\w-]{20,}|\beyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}/g;

/** Finds the values that a text assigns to names such as "password", "token" or "key", and its logins. */
export function assignedSecrets(text: string, { quotedOnly = false } = {}): Secret[] {
  const assigned = [...text.matchAll(ASSIGNED)].flatMap(([, name = '', quote, value = '']): Secret[] => {
    const isOtherKey = /key$/i.test(name) && !SECRET_KEY_NAME.test(name);
    if (isOtherKey && (/pub/i.test(name) || !/^(?=.*\d)[a-z\d+/=]{20,}$/i.test(value))) return [];
    return (quotedOnly && !quote) || CURSOR_NAME.test(name) ? [] : [[name, value]];
  });
  const logins = [...captures(text, URL_LOGIN), ...captures(text, AUTHORIZATION), ...headerTokens(text)].map(
    (value): Secret => ['secret', value],
  );
  return [...assigned, ...logins].filter(([, value]) => !TRIVIAL.test(value) && !REFERENCE.test(value));
}

/** Finds random-looking tokens in a text's authentication headers and cookies. */
export function headerTokens(text: string): string[] {
  const cookies = captures(text, COOKIES).flatMap((list) => captures(list, /=([^;\s]+)/g));
  // What follows `Authorization: Bearer` is nearly always a token, so it counts even without a digit.
  const isBearerToken = (value: string): boolean =>
    /^(?=.*[a-z].*[A-Z])[A-Za-z\d]{20,}$/.test(value) && !/token|secret|here/i.test(value) && !isStandIn(value);
  return [
    ...captures(text, AUTHORIZATION).filter(isBearerToken),
    ...[...captures(text, POSSIBLE_LOGIN), ...cookies].filter(looksRandom),
  ];
}

function captures(text: string, pattern: RegExp): string[] {
  return Array.from(text.matchAll(pattern), ([, value = '']) => value);
}

/**
 * Redacts a memory note: the `known` secrets, and also any value that the note itself calls a secret. Notes get this
 * stricter treatment because they outlive their session.
 */
export function redactNote(text: string, known: Redactor): string {
  const rest = known.redact(text);
  return new Redactor(secretsInNote(rest)).redact(rest);
}

/**
 * Finds the values that a user's message calls secrets. Messages discuss code, so plain words and names do not count.
 */
export function secretsInMessage(text: string): Secret[] {
  return secretsInNote(text).filter(([, value]) => looksGenerated(value));
}

function secretsInNote(text: string): Secret[] {
  return [
    ...assignedSecrets(text),
    ...passwordsInProse(text),
    ...(text.match(LOOSE_TOKEN) ?? []).map((token): Secret => ['token', token]),
    // In prose, backticks quote paths and commands rather than values.
    ...secretsInFile('note.md', text.replaceAll('`', ' ')).map(([, value]): Secret => ['secret', value]),
  ].filter(([, value]) => !value.includes('[redacted:'));
}

/**
 * Finds secrets in sentences such as "The password for staging is hunter22". A value counts if it follows a word like
 * "password" in the same sentence, and does not look like prose, a name or a path.
 */
function passwordsInProse(text: string): Secret[] {
  return [...text.matchAll(PROSE_PASSWORD)].flatMap(([, word = '', sentence = '']) =>
    [...sentence.matchAll(PROSE_VALUE)].flatMap(([, after = '', quote, value = '']): Secret[] => {
      if (TRIVIAL.test(value) || REFERENCE.test(value) || NAME_OR_PATH.test(value)) return [];
      // A plain word counts only in "password is WORD" or "password: WORD", and only if it is quoted or ends the
      // sentence.
      const isWhole =
        /^pass/i.test(word) && ['is', ':'].includes(after) && (quote !== '' || sentence.trimEnd().endsWith(value));
      const isOdd = /[a-z]/i.test(value) && /[\d!@#$%^&*+?]/.test(value);
      return isOdd || (isWhole && !STATE.test(value)) ? [['secret', value]] : [];
    }),
  );
}

/** The secrets in a file, each under the name that its marker will have. */
export function secretsInFile(path: string, content: string): Secret[] {
  const text = content.replace(/\r\n?/g, '\n');
  const isSecret = (name: string, value: string): boolean =>
    PLAIN.test(value)
      ? SECRET_NAME.test(name) && !ABOUT_A_SECRET.test(name)
      : SECRET_NAME.test(name) || DOTENV_FILE.test(path);
  const named = [...jsonValues(text), ...assignments(text, SOURCE_FILE.test(path))].flatMap(([name, value]) =>
    isSecret(name, value) ? secretsInValue(name, value) : inUrls(name, value),
  );
  const unnamed = bareValues(path, text).filter((value) => !TRIVIAL.test(value));
  return [...named, ...inUrls(path, text), ...unnamed.map((value): Secret => [path, value])];
}

/** The parts to redact of a value that is known to be secret: each line, and any login in a URL. */
export function secretsInValue(name: string, value: string): Secret[] {
  const lines = value.split(/\r?\n|\\n/).map((line) => line.trim());
  const whole = lines.filter((line) => !TRIVIAL.test(line) && !line.startsWith('-----'));
  return [...whole.map((line): Secret => [name, line]), ...inUrls(name, value)];
}

/**
 * Finds the assignments in dotenv, ini, TOML, YAML and shell lines, including commented-out ones. Parsers differ on
 * escapes and trailing comments, so each possible value is returned.
 */
function assignments(text: string, quotedOnly: boolean): Secret[] {
  return [...text.matchAll(ASSIGNMENT)].flatMap(([, name = '', double, single, backtick, bare = '']) => {
    const quoted = double ?? single ?? backtick;
    if (quoted === undefined && quotedOnly) return [];
    const uncommented = bare.replace(/[ \t][#;].*/, '').trim();
    const readings =
      quoted === undefined
        ? [uncommented, uncommented.replace(/#.*/, '')]
        : [quoted, quoted.replace(/\\([^n])/g, '$1')];
    return readings.map((value): Secret => [name.replace(/.*:/, ''), value]);
  });
}

function jsonValues(text: string): Secret[] {
  const values: Secret[] = [];
  if (!/^\s*(\{|\[\s*[{"]|\/[/*])/.test(text)) return values;
  let depth = 0;
  // The parser recurses, so a very deeply nested file is left to `assignments`.
  for (const [bracket] of text.matchAll(/[[\]{}]/g))
    if ((depth += '[{'.includes(bracket) ? 1 : -1) > 200) return values;
  visit(text, {
    onLiteralValue(value: unknown, offset, length, _line, _column, pathOf) {
      const name = pathOf().findLast((part) => typeof part === 'string');
      if (typeof value === 'string' && name)
        values.push([name, value], [name, text.slice(offset + 1, offset + length - 1)]);
    },
  });
  return values;
}

/**
 * Finds the secrets in URLs: a password, or a token that is the user name, a query value or part of a webhook's path.
 */
function inUrls(name: string, text: string): Secret[] {
  const found: string[] = [];
  for (const [, rest = ''] of text.matchAll(/:\/\/([^\s"'`]{1,4096})/g)) {
    found.push(/^[^:/@]*:(.+)@/.exec(rest)?.[1] ?? '', /^(\w{20,})@/.exec(rest)?.[1] ?? '');
    for (const [, key = '', value = ''] of rest.matchAll(/[?&;]([\w.-]+)=([^&;#]+)/g)) {
      if (SECRET_NAME.test(key)) found.push(value);
    }
    if (rest.includes('hook')) found.push(...(rest.match(/(?<=\/)[\w-]{20,}/g) ?? []));
  }
  return found
    .flatMap((value) => [value, percentDecoded(value)])
    .filter((value) => !TRIVIAL.test(value))
    .map((value) => [name, value]);
}

function percentDecoded(value: string): string {
  try {
    return decodeURIComponent(value);
  } catch {
    return value;
  }
}

/**
 * Finds secrets that have no name: the lines of private keys, the passwords in .netrc, .pgpass and connection strings,
 * and the content of a file that holds a single token.
 */
function bareValues(path: string, text: string): string[] {
  const captured = (pattern: RegExp): string[] => captures(text, pattern);
  return [
    ...captured(/-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|$)/gs).flatMap(
      (body) => body.replaceAll('\\n', '\n').match(/[A-Za-z0-9+/=]{12,}/g) ?? [],
    ),
    ...captured(/;\s*(?:password|pwd|accountkey)=([^;"'\n]+)/gi),
    ...(/[._]netrc$/.test(path) ? captured(/\bpassword\s+(\S+)/g) : []),
    ...(path.endsWith('.pgpass') ? captured(/^(?:[^:\n]*:){4}(.+)$/gm) : []),
    ...(SECRET_NAME.test(path) ? captured(/^\s*([^\s=:]+=*)\s*$/g) : []),
  ];
}
