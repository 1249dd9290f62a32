import { WITHHELD } from '../../protocol/review';
import { findCredentials, holdsPrivateKey, isStandIn, looksGenerated, looksRandom } from './detector';
import { assignedSecrets, headerTokens, secretsInFile, SOURCE_FILE } from './find-secrets';

/*
 * Decides which files are secrets. A file that git tracks is already shared with everyone who has the repository, so it
 * needs stronger evidence.
 */

export const WITHHELD_FOR_KEY = `${WITHHELD}: it holds your model provider's key`;

interface JudgedFile {
  /** Relative to the project, with `/` between names. */
  path: string;
  bytes: Buffer;
  isTracked: boolean;
}

/** Why a file counts as a secret. */
type Evidence = 'name' | 'private key' | 'settings' | 'token';

const named = (...names: string[]): RegExp => new RegExp(`(?:^|/)(?:${names.join('|')})$`, 'i');

const SECRET_NAME = named(
  String.raw`\.env(?:~| [^/]+)?|\.dev\.vars(?:\.[^/]+)?`,
  String.raw`[._]netrc|\.(?:pgpass|pypirc|git-credentials|htpasswd|s3cfg|dockercfg|vault[_-](?:token|pass[\w.]*))`,
  String.raw`id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|master\.key|credentials/[^/]+\.key|credentials\.tfrc\.json`,
  String.raw`\.(?:aws|gem|cargo)/credentials(?:\.toml)?|\.docker/config\.json|\.kube/config|kubeconfig`,
  String.raw`[^/]+\.(?:p12|pfx|jks|keystore|ppk|kdbx|keytab|kubeconfig|tfstate(?:\.\d+)?(?:\.backup)?)`,
);
/** Projects commit these on purpose. */
const SHARED_NAME = named(String.raw`debug\.keystore`);
/** Variants of `.env` that may be for a real deployment, unlike those for tests. */
const DEPLOYED_ENV_NAME = named(String.raw`\.env[._-](?!(?:test|testing|ci)$)[^/]+`);
/** Names that count as secrets only when untracked. A tracked file with such a name mostly holds plain settings. */
const PRIVATE_NAME = named(
  String.raw`\.envrc(?:\.[^/]+)?|\.flaskenv|\.env[._-](?!d\.ts$)[^/]+|\.secrets?`,
  String.raw`[^/]+\.(?:env|tfvars(?:\.json)?|p8|secret)(?:\.(?:bak|backup|old|orig|local)|~)?`,
  String.raw`env\.(?:local|dev|development|prod|production|staging)|\.secrets/.+|\.ssh/(?![^/]*\.pub$)[^/]+`,
);
/** In files with these names, any password counts, however plain. */
const SUSPECT_NAME = named(
  String.raw`\.(?:npmrc|yarnrc(?:\.yml)?|my\.cnf|boto)|auth\.json|local_settings\.py|wp-config\.php|rclone\.conf`,
  String.raw`(?:[^/]*[._-])?(?:secrets?|credentials?|kubeconfig)(?![^/]*\.(?:md|rst)$)(?:[._-][^/]*)?`,
);
/** In files with these names, any value that looks generated is a secret, whatever it is called. */
const VAULT_NAME = named(
  String.raw`\.?(?:[^/]*[._-])?(?:secret|token|password|api[_-]?key)(?:\.txt)?|secrets/[^/.]+(?:\.txt)?`,
  String.raw`secrets\.(?:json|toml|ya?ml|ini)|[^/]+\.key`,
);
export const TEMPLATE_NAME = /(?:^|[/._-])(?:example|sample|template|dist|defaults|schema|tpl|tmpl)(?:\.\w+)?$/i;
/** Settings and data, as opposed to source and prose. */
const DATA_NAME = named(
  String.raw`\.?[^/.]+|[^/]*\.(?:json[c5]?|ya?ml|toml|ini|cfg|cnf|conf|config|settings|properties|xml|plist|env|tfvars|hcl)`,
  String.raw`[^/]*\.(?:txt|list|http|rest|hurl|bru|csv|log|har|pem|key|asc|priv|p8|ovpn|local|bak|backup|old|orig)`,
);
/** Build files. Their names look like data, but they count as source, since nothing builds without them. */
const BUILD_NAME = named(
  String.raw`[a-z]+file|readme(?:\.txt)?|package\.json|composer\.json|pom\.xml|(?:pyproject|cargo)\.toml`,
  String.raw`[^/]*[.-](?:lock|shrinkwrap)\.(?:json|yaml)|(?:requirements[^/]*|cmakelists)\.txt`,
);
const FIXTURE =
  /(?:^|\/)(?:(?:[^/]*[._-])?(?:tests?|test[_-]?(?:data|certs|keys)|fixtures?)|testing|specs?|e2e|__\w+__)\/|\.fixture\.[^/]+$/i;
/** The test folders of Gradle, Xcode, Maven and Perl. Case matters here, to tell `androidTest` from `latest`. */
const TOOL_FIXTURE = /(?:^|\/)(?:\w*[a-zI]Tests?|src\/test[A-Z]\w*|src\/it|x?t)\//;
const TEST_SOURCE = /[._-](?:test|spec)\.\w+$|(?:^|\/)test_[^/]+$/;
const NOTEBOOK_NAME = /\.(?:ipynb|zpln)$/i;
const SCRIPT_NAME = /\.(?:(?:ba|z)?sh|ps1|bat|cmd)$/i;
/** In these paths, `test` names a real deployment and not a fixture folder. */
const DEPLOYMENT =
  /(?:^|\/)(?:envs?|environments?|overlays|stages|deploy(?:ments?)?|inventor(?:y|ies))\/test(?:ing)?\//i;

const KEY_HEADER = /^[ \t]*-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----\r?$|"private_key"\s*:\s*"-----BEGIN /m;
const CLIENT_LOGIN = [
  /^[ \t]*client-key-data:[ \t]*["']?[\w+/]{8}/m,
  /"auths"\s*:[^]{0,2000}?"auth"\s*:\s*"[\w+/]{8}/,
  /^[^#;\r\n]{0,300}(?:\b_auth|\b_password|_authToken|npmAuthToken|npmAuthIdent)["']?[ \t]*[=:][ \t]*["']?[^\s"'$<{]/m,
];
const BARE_VALUE = /(?<=^|[=:][ \t]{0,9}["']?)[\w+/=-]{12,200}(?=["',]*$)/gm;
const SECRET_VARIABLE = /(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key|salt|credentials?)$/i;
/** Variables that bundlers publish to every browser. */
const PUBLIC_VARIABLE = /^(?:VITE|REACT_APP|VUE_APP|GATSBY|(?:[A-Z]+_)?PUBLIC)_/;
const MAX_SETTINGS_CHARACTERS = 1024 * 1024;

/** Returns why a file must stay out of the sandbox and the store, or `undefined` if it may enter them. */
export function withholdReason(file: JudgedFile): string | undefined {
  if (holdsProviderKey(file.bytes)) return WITHHELD_FOR_KEY;
  return evidenceIn(file) && WITHHELD;
}

/** Whether redaction cannot make a file safe to send. It can if the file's only secrets are recognizable tokens. */
export function isUnredactable(file: JudgedFile): boolean {
  return (evidenceIn(file) ?? 'token') !== 'token';
}

/** Whether a file's name alone makes it a secret. */
export function hasSecretName(path: string, isTracked = false): boolean {
  const isNamed = isTracked
    ? SECRET_NAME.test(path) && !SHARED_NAME.test(path)
    : SECRET_NAME.test(path) || PRIVATE_NAME.test(path);
  return isNamed && !TEMPLATE_NAME.test(path) && !(isTracked && isFixture(path));
}

export function evidenceIn({ path, bytes, isTracked }: JudgedFile): Evidence | undefined {
  if (hasSecretName(path, isTracked)) return 'name';
  if (isTracked && isFixture(path)) return undefined;
  const isTemplate = TEMPLATE_NAME.test(path);
  const isData = isDataFile(path, bytes);
  // Tracked source is copied as it is, and a credential in it is redacted from all that the model reads.
  if (isTracked && !isData && !isTemplate && !startsAsKey(bytes)) return undefined;
  const text = asciiOf(bytes);
  if (holdsPrivateKey(text) || (!isTemplate && (isData ? KEY_HEADER.test(text) : startsAsKey(bytes))))
    return 'private key';
  if (!isTemplate && readingsOf(path, text).some((reading) => holdsLogin({ path, bytes, isTracked }, reading)))
    return 'settings';
  const weakCounts = isData && !isTracked && !isTemplate;
  return findCredentials(text).some(({ isWeak }) => weakCounts || !isWeak) ? 'token' : undefined;
}

export function isFixture(path: string): boolean {
  return (FIXTURE.test(path) || TOOL_FIXTURE.test(path)) && !DEPLOYMENT.test(path);
}

export function hasDataName(path: string): boolean {
  return PRIVATE_NAME.test(path) || (DATA_NAME.test(path) && !BUILD_NAME.test(path));
}

function isDataFile(path: string, bytes: Buffer): boolean {
  return hasDataName(path) && (PRIVATE_NAME.test(path) || bytes.toString('latin1', 0, 2) !== '#!');
}

function startsAsKey(bytes: Buffer): boolean {
  return /^-----BEGIN [A-Z0-9 ]*PRIVATE KEY/.test(asciiOf(bytes.subarray(0, 100)));
}

/**
 * Returns the start of a text, and also an unescaped version if that differs. Source code can be embedded in JSON
 * strings, XML or highlighted HTML.
 */
function readingsOf(path: string, text: string): string[] {
  // A notebook's pictures would push its later cells past the limit.
  const source = NOTEBOOK_NAME.test(path) ? text.replace(/"image\/\w+":\s*"[^"]*"/g, '') : text;
  const start = source.slice(0, MAX_SETTINGS_CHARACTERS);
  const unescaped = start
    .replace(/<\/?span\b[^<>]{0,200}>/g, '')
    .replace(/\\{1,8}(?:"|u0022)|&(?:quot|#0?34|#x22);/g, '"')
    .replace(/\\{1,8}(?:'|u0027)|&(?:apos|#0?39|#x27);/g, "'")
    .replace(/\\{1,8}u003d/g, '=')
    .replace(/\\{1,8}t/g, '\t')
    .replace(/\\{1,8}[nr]|&#(?:10|x[aA]);/g, '\n');
  return unescaped === start ? [start] : [start, unescaped];
}

function holdsLogin({ path, bytes, isTracked }: JudgedFile, text: string): boolean {
  const isData = isDataFile(path, bytes);
  if (isData && (CLIENT_LOGIN.some((pattern) => pattern.test(text)) || isKubernetesSecret(text))) return true;
  if (
    isData &&
    !isTracked &&
    VAULT_NAME.test(path) &&
    text.match(BARE_VALUE)?.some((value) => looksGenerated(value) || looksRandom(value))
  )
    return true;
  if (DEPLOYED_ENV_NAME.test(path) && holdsSecretVariable(path, text)) return true;
  // A Kubernetes manifest that is not of the kind Secret only refers to secrets, whatever the file is called.
  const isSuspect = PRIVATE_NAME.test(path) || (SUSPECT_NAME.test(path) && !/^apiVersion:/m.test(text));
  if (!isSuspect && isTracked) return false;
  const isCode = SOURCE_FILE.test(path) || !(isData || SCRIPT_NAME.test(path));
  // Code is full of names and samples that are called tokens or keys, and tests make up their own.
  if (!isSuspect && isCode) {
    if (isFixture(path) || TEST_SOURCE.test(path)) return false;
    // A notebook also has shell lines and output, where values have no quotes.
    const assigned = assignedSecrets(text, { quotedOnly: !NOTEBOOK_NAME.test(path) });
    return assigned.some(([, value]) => looksRandom(value)) || headerTokens(text).length > 0;
  }
  if (headerTokens(text).length > 0) return true;
  const isTelling = (name: string, value: string): boolean =>
    isSuspect || /^[A-Z_]+$/.test(name) || (/password$/i.test(name) && /^[^.]{12,}$/.test(value));
  return assignedSecrets(text, { quotedOnly: isCode }).some(
    ([name, value]) =>
      !isStandIn(value) &&
      (looksGenerated(value) || looksRandom(value) || (isData && isTelling(name, value) && !isWord(value))),
  );
}

function holdsSecretVariable(path: string, text: string): boolean {
  return secretsInFile(path, text).some(([name, value]) =>
    SECRET_VARIABLE.test(name) ? !isStandIn(value) : looksRandom(value) && !PUBLIC_VARIABLE.test(name),
  );
}

/** Whether a value is a plain word, such as a development database's password or a translation of "Password". */
function isWord(value: string): boolean {
  return /^([a-z_]{0,8}|[A-Z][a-z]+)$|[\x80-\xff]/.test(value);
}

/** Whether a text is a Kubernetes Secret with a real value, as opposed to a placeholder or an encrypted value. */
function isKubernetesSecret(text: string): boolean {
  if (!text.includes('Secret')) return false;
  if (/"kind"\s*:\s*"Secret"/.test(text))
    return /"(?:data|stringData)"\s*:\s*\{\s*"[^"]+"\s*:\s*"(?!ENC\[)\w/.test(text);
  return text.split(/^---/m).some((document) => {
    const indent = /^( *)kind:[ \t]*["']?Secret["']?[ \t]*(?:#.*)?$/m.exec(document)?.[1];
    if (indent === undefined) return false;
    const blocks = document.match(new RegExp(`^${indent}(?:data|stringData):.*(?:\\r?\\n(?:${indent}[ #].*)?)*`, 'gm'));
    const values = (blocks ?? []).flatMap((block) => block.match(/(?<=[\s{,][\w.-]+:[ \t]+["']?)[\w+/|>].*/g) ?? []);
    return values.some((value) => !value.startsWith('ENC[') && !isStandIn(value));
  });
}

/** Decodes a file for the ASCII patterns here. UTF-16 loses its BOM and zero bytes, and a binary file becomes `''`. */
function asciiOf(bytes: Buffer): string {
  const text = bytes.toString('latin1');
  const isWide = /^(?:\xFF\xFE|\xFE\xFF|[^\0]\0[^\0]\0)/.test(text);
  if (!isWide && text.lastIndexOf('\0', 8000) !== -1) return '';
  return (isWide ? text.replaceAll('\0', '') : text).replace(/^(?:\xEF\xBB\xBF|\xFF\xFE|\xFE\xFF)/, '');
}

/*
 * The model providers' API keys that this thread knows. Each job sends them to the worker thread, so that every
 * snapshot checks for all of them.
 */

const formsByKey = new Map<string, Buffer[]>();

export function providerKeys(): string[] {
  return [...formsByKey.keys()];
}

export function addProviderKey(key: string): void {
  // Local servers get dummy API keys such as `not-needed`. Those are no secrets, and any README may contain them.
  if (formsByKey.has(key) || /^[a-z_-]{0,19}$/.test(key)) return;
  // A key has three base64 forms, depending on its offset. The ends are cut off, since they depend on its neighbours.
  const inBase64 = ['', ' ', '  '].map((pad) =>
    Buffer.from(pad + key)
      .toString('base64')
      .slice(4, -4),
  );
  const forms = [key, [...key].join('\0'), ...(key.length < 16 ? [] : inBase64)];
  formsByKey.set(
    key,
    forms.map((form) => Buffer.from(form)),
  );
}

/** Whether the bytes hold a provider's API key: as plain text, in UTF-16 of either byte order, or in base64. */
export function holdsProviderKey(bytes: Buffer): boolean {
  for (const forms of formsByKey.values()) if (forms.some((form) => bytes.includes(form))) return true;
  return false;
}
