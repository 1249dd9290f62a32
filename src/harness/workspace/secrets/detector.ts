import { createHash } from 'node:crypto';
import type * as Preset from '@secretlint/secretlint-rule-preset-recommend';

/* Finds credentials in any text by their format. It is used for the sandbox's copy, the prompt, memory and exports. */

interface Credential extends Match {
  /**
   * True for a public token, a placeholder or a URL's password. These are redacted, but a source file is not withheld
   * for them.
   */
  isWeak: boolean;
}

/**
 * Token formats that secretlint has no rule for. Add only formats that never occur in ordinary code, because a false
 * match hides text that the model needs.
 */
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

/** A long word, or a URL with a login. Every rule's match contains one, so only the text around these is scanned. */
const CANDIDATE = /(?<![\w+/-])[\w+/-]{20,4096}|:\/\/[^\s/:]{0,256}:[^\s/@]{4,256}@/g;
/** Candidates that are names or paths, in forms that a random token cannot have. */
const IDENTIFIER = /^(?:[a-z][A-Za-z]{0,30}|[A-Z][a-z][A-Za-z]{0,30}|[a-z]{0,14}(?:[_/-][a-z]{0,14}){2,20})$/;
const CONTEXT_BEFORE = 60;
const CONTEXT_AFTER = 160;
const URL_PASSWORD = /^[\w+:]+:\/\/[^:/]*:([^@]+)@([^:/?"'`]*)/;
const URL_MARKER = '[redacted:url-password]';

/** The lines after a private key's header, with any line numbers or diff signs that tools put before them. */
const PRIVATE_KEY =
  /(?<=PRIVATE KEY(?: BLOCK)?-----)(?:[^A-Za-z]{0,16}(?:(?<=\\)n)?[A-Za-z0-9+/=]{16}[A-Za-z0-9+/=]*)+/g;

/**
 * Matches the markers that `redactCredentials` writes. So even a process that never saw the credential can notice its
 * marker in a file.
 */
export const CREDENTIAL_MARKER = /\[redacted:(?:[a-z]+-key-[0-9a-f]{6}|url-password)\]/g;

/** Finds API tokens, and passwords in the URLs of remote hosts. */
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

/** Whether a text has a private key's header and its data. The header alone appears in any code that parses keys. */
export function holdsPrivateKey(text: string): boolean {
  return text.includes('PRIVATE KEY') && (text.match(PRIVATE_KEY) ?? []).some((body) => /[A-Za-z0-9+/]{40}/.test(body));
}

/** Replaces each credential, and each line of a private key, with a marker. Equal tokens get equal markers. */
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

/** Matches each of these texts, the longest first. */
export function anyOf(texts: Iterable<string>): RegExp {
  const escaped = [...texts]
    .sort((a, b) => b.length - a.length)
    .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return new RegExp(escaped.join('|') || '(?!)', 'g');
}

/** Whether a value mixes letters and digits as a password does, and is no placeholder. */
export function looksGenerated(value: string): boolean {
  return value.length >= 8 && /\d/.test(value) && /[a-z].*[a-z]/i.test(value) && !isStandIn(value);
}

/**
 * Whether a value is long, and changes between digits, capitals and small letters more often than an identifier does.
 */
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
  // In a JSON string, the `n` of a `\n` before a token would look like the token's first letter.
  return pieces.join('\n').replace(/\\[nrt]/g, '\n');
}

type Rule = (typeof Preset.rules)[number];
type Source = Parameters<NonNullable<ReturnType<Rule['create']>['file']>>[0];
type Context = Parameters<Rule['create']>[0];

interface Match {
  /** The rule's name, such as `github`. */
  kind: string;
  value: string;
}

/**
 * The gcp and privatekey rules need a file on disk or all of its lines. The filter-comments rule would let a comment in
 * a file switch the other rules off.
 */
const UNUSED_RULES = /-(gcp|privatekey|filter-comments)$/;

let scan: ((text: string) => Match[]) | undefined;

/**
 * Runs secretlint's recommended rules, which are loaded on first use. secretlint's own engine is not used: it is
 * asynchronous, while the log must redact synchronously, and it keeps a performance mark for every rule and file.
 */
function secretlintMatches(text: string): Match[] {
  return (scan ??= loadRules())(text);
}

function loadRules(): (text: string) => Match[] {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- `import()` is asynchronous
  const { rules } = require('@secretlint/secretlint-rule-preset-recommend') as typeof Preset;
  let matches: Match[] = [];
  const handlers = rules
    .filter(({ meta }) => !UNUSED_RULES.test(meta.id))
    .map((rule) => {
      const kind = rule.meta.id.replace(/.*rule-|[^a-z]/g, '');
      // The range in a report does not always cover the secret, so the secret is taken from the message's first field.
      const context = {
        createTranslator: () => (_id: string, fields: Record<string, string>) => Object.values(fields)[0],
        report: ({ message }: { message: string }) => matches.push({ kind, value: message }),
      };
      return rule.create(context as unknown as Context, {});
    });
  return (content) => {
    matches = [];
    for (const handler of handlers) void handler.file?.({ content, filePath: 'text' } as Source);
    return matches;
  };
}
