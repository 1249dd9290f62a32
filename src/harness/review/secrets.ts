export const WITHHELD = 'withheld as a secret';

const SECRET_NAME =
  /(^|\/)(\.env([._-][^/]+|~)?|\.netrc|_netrc|\.pgpass|\.pypirc|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|\.aws\/credentials|\.docker\/config\.json|\.kube\/config|[^/]+\.(p12|pfx|jks|keystore|ppk))$/i;
const TEMPLATE_NAME = /(^|\/)\.env[._-]([^/]+[._-])?(example|sample|template|dist|defaults|schema)$/i;

/** Files that are often harmless, and so are judged by what they hold. */
const SECRET_CONTENT: [name: RegExp, content: RegExp][] = [
  [/(^|\/)[^/.]+$|\.(pem|key|asc|priv)$/i, /^-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----\r?$/m],
  [/\.json$/i, /"private_key"\s*:\s*"-----BEGIN /],
  [
    /(^|\/)\.(npmrc|yarnrc(\.yml)?)$/i,
    /^[^#;\r\n]*(_auth|_password|authToken|AuthIdent)["']?\s*[=:]\s*(?!["']?\$\{)\S/im,
  ],
];
const INSPECTED_BYTES = 64 * 1024;

export function hasSecretName(path: string): boolean {
  return SECRET_NAME.test(path) && !TEMPLATE_NAME.test(path);
}

export function isJudgedByContent(path: string): boolean {
  return SECRET_CONTENT.some(([name]) => name.test(path));
}

export function hasSecretContent(path: string, bytes: Buffer): boolean {
  return SECRET_CONTENT.some(([name, content]) => name.test(path) && content.test(opening(bytes)));
}

/** The patterns are ASCII, so without its BOM and its zero bytes UTF-16 reads like UTF-8. */
function opening(bytes: Buffer): string {
  return bytes
    .toString('latin1', 0, INSPECTED_BYTES)
    .replace(/^(\xEF\xBB\xBF|\xFF\xFE|\xFE\xFF)/, '')
    .replaceAll('\0', '');
}
