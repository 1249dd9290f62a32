import { createHash } from 'node:crypto';
import { secretlintMatches, type Match } from './secretlint';

/* Finds credentials in any text by their form. The copy, the prompt, memory and exports all go by it. */

export interface Credential extends Match {
  /** It is made to be published, or is a stand-in, or a mere password: worth hiding, but no reason to withhold source. */
  isWeak: boolean;
}

/** What secretlint has no rule for. Only forms that ordinary code lacks: a wrong match hides text that the model needs. */
const MORE_TOKENS = Object.entries({
  aws: /\b(?:AKIA|ASIA)(?![A-Z2-7]{9}EXAMPLE)[A-Z2-7]{16}\b/g,
  google: /\bAIza[\w-]{35}/g,
  anthropic: /\bsk-ant-[\w-]{40,255}/g,
  openai: /\bsk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{40,255}|[A-Za-z0-9]{32,64}\b)/g,
  age: /\bAGE-SECRET-KEY-1[A-Z0-9]{58}/g,
});
const PUBLIC_TOKEN = /^(AKIA|ASIA|AIza|[sr]k_test_)/;
const STAND_IN = /xxxx|0000000|example|your[_-]|change[_-]?me|replace|placeholder|dummy|redacted/i;
/** Names such as `npm_package_config_…`, which have a token's prefix and length. */
const WORDS = /^([a-z]+\d{0,2}[_-]){3,}[a-z]+\d{0,2}$/i;

/** Every rule needs one of these, and most lines have neither. The rules read only what surrounds them. */
const CANDIDATE = /(?<![\w+/-])[\w+/-]{20,4096}|:\/\/[^\s/:]{0,256}:[^\s/@]{4,256}@/g;
/** Most of them are names and paths, in forms that a random token cannot have. */
const IDENTIFIER = /^(?:[a-z][A-Za-z]{0,30}|[A-Z][a-z][A-Za-z]{0,30}|[a-z]{0,14}(?:[_/-][a-z]{0,14}){2,20})$/;
const CONTEXT_BEFORE = 60;
const CONTEXT_AFTER = 160;
const URL_PASSWORD = /^[\w+:]+:\/\/[^:/]*:([^@]+)@([^:/?"'`]*)/;
const URL_MARKER = '[redacted:url-password]';

/** The lines after the header, with the numbers or signs that tools put before them. */
const PRIVATE_KEY =
  /(?<=PRIVATE KEY(?: BLOCK)?-----)(?:[^A-Za-z]{0,16}(?:(?<=\\)n)?[A-Za-z0-9+/=]{16}[A-Za-z0-9+/=]*)+/g;

/** A marker is known by its form, so that a process which never saw the credential still keeps it out of files. */
export const CREDENTIAL_MARKER = /\[redacted:(?:[a-z]+-key-[0-9a-f]{6}|url-password)\]/g;

/** Services' tokens, and passwords in URLs of other machines. */
export function findCredentials(text: string): Credential[] {
  const candidates = candidatesIn(text);
  if (candidates === '') return [];
  const more = MORE_TOKENS.flatMap(([kind, pattern]) =>
    (candidates.match(pattern) ?? []).map((value) => ({ kind, value })),
  );
  return [...secretlintMatches(candidates), ...more].flatMap(({ kind, value }): Credential[] => {
    const [, password, host = ''] = URL_PASSWORD.exec(value) ?? [];
    if (password === undefined)
      return WORDS.test(value) ? [] : [{ kind, value, isWeak: PUBLIC_TOKEN.test(value) || STAND_IN.test(value) }];
    const isRemote = host.includes('.') && !host.startsWith('127.');
    return isRemote && looksGenerated(password) ? [{ kind: 'url', value: `:${password}@`, isWeak: true }] : [];
  });
}

/** A key's header with its data. The header alone is in any code that parses keys. */
export function holdsPrivateKey(text: string): boolean {
  return text.includes('PRIVATE KEY') && (text.match(PRIVATE_KEY) ?? []).some((body) => /[A-Za-z0-9+/]{40}/.test(body));
}

/** Replaces each credential, and each line of a private key, with a marker. A token's is the same wherever it occurs. */
export function redactCredentials(text: string, onMarker?: (marker: string) => void): string {
  const mark = (kind: string, value: string): string => {
    const hash = createHash('sha256').update(value).digest('hex').slice(0, 6);
    // A password's hash would let a reader test guesses.
    const marker = kind === 'url' ? URL_MARKER : `[redacted:${kind}-key-${hash}]`;
    onMarker?.(marker);
    return kind === 'url' ? `:${marker}@` : marker;
  };
  const rest = text.includes('PRIVATE KEY')
    ? text.replace(PRIVATE_KEY, (body) =>
        body.replace(/(?<!\\)[A-Za-z0-9+/=]{16}[A-Za-z0-9+/=]*/g, (line) => mark('private', line)),
      )
    : text;
  const kinds = new Map(findCredentials(rest).map(({ kind, value }) => [value, kind]));
  return kinds.size === 0 ? rest : rest.replace(anyOf(kinds.keys()), (value) => mark(kinds.get(value) ?? '', value));
}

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

/** Matches each of these texts, the longest first. */
export function anyOf(texts: Iterable<string>): RegExp {
  const escaped = [...texts]
    .sort((a, b) => b.length - a.length)
    .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return new RegExp(escaped.join('|') || '(?!)', 'g');
}

/** Unlike a word, a number or a version, and no stand-in. */
export function looksGenerated(value: string): boolean {
  return value.length >= 8 && /\d/.test(value) && /[a-z].*[a-z]/i.test(value) && !isStandIn(value);
}

/** Long, and changing between digits, capitals and small letters more often than a name made of words does. */
export function looksRandom(value: string): boolean {
  if (!/^[!-~]{16,}$/.test(value) || isStandIn(value)) return false;
  const runs = value.match(/[A-Z]?[a-z]+|[A-Z]+|\d+/g) ?? [];
  const meanLength = runs.join('').length / runs.length;
  const capitalShare = value.replace(/[^A-Z]/g, '').length / value.length;
  const isMixed = (value.match(/\d+/g) ?? []).length > 1 || capitalShare >= 0.35;
  const isUnbroken = /[A-Za-z\d]{16}/.test(value) && isMixed;
  return /[A-Za-z\d]{8}/.test(value) && runs.length >= 5 && meanLength < (isUnbroken ? 4.5 : 3);
}

export function isStandIn(value: string): boolean {
  return STAND_IN.test(value);
}

function candidatesIn(text: string): string {
  const pieces: string[] = [];
  let [start, end] = [0, 0];
  for (const { 0: found, index } of text.matchAll(CANDIDATE)) {
    if (IDENTIFIER.test(found)) continue;
    if (index - CONTEXT_BEFORE > end) {
      if (end > 0) pieces.push(text.slice(start, end));
      start = index - CONTEXT_BEFORE;
    }
    end = index + found.length + CONTEXT_AFTER;
  }
  if (end > 0) pieces.push(text.slice(start, end));
  // In a JSON string, the letter of an escape would pass for the start of the token's word.
  return pieces.join('\n').replace(/\\[nrt]/g, '\n');
}
