import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import { commandEnvironment } from '../shell/environment';

const OWN_LOOPBACK = 'localhost,127.0.0.1,::1,0.0.0.0';
const WAIT_SECONDS = '300';
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const BUNDLE_VARIABLES = [
  'SSL_CERT_FILE',
  'NODE_EXTRA_CA_CERTS',
  'REQUESTS_CA_BUNDLE',
  'CURL_CA_BUNDLE',
  'GIT_SSL_CAINFO',
  'PIP_CERT',
  'CARGO_HTTP_CAINFO',
];

/** What makes the usual tools go through the proxy at this port. */
export function proxyVariables(port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  const java = ['http', 'https'].map((scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${port}`);
  const withJava = (name: string, ...more: string[]): string =>
    [commandEnvironment()[name] ?? '', ...java, ...more].join(' ').trim();
  return {
    HTTP_PROXY: url,
    http_proxy: url,
    HTTPS_PROXY: url,
    https_proxy: url,
    NO_PROXY: OWN_LOOPBACK,
    no_proxy: OWN_LOOPBACK,
    NODE_USE_ENV_PROXY: '1',
    YARN_HTTP_PROXY: url,
    YARN_HTTPS_PROXY: url,
    // JAVA_TOOL_OPTIONS would reach every JVM, but each would then announce it in its output.
    MAVEN_OPTS: withJava('MAVEN_OPTS', '-Daether.connector.http.useSystemProperties=true'),
    GRADLE_OPTS: withJava('GRADLE_OPTS'),
    // By default these give up sooner than a person answers a question.
    PIP_DEFAULT_TIMEOUT: WAIT_SECONDS,
    UV_HTTP_TIMEOUT: WAIT_SECONDS,
    CARGO_HTTP_TIMEOUT: WAIT_SECONDS,
  };
}

/** Most of these variables replace a tool's roots, so the file that they name holds the image's own as well. */
export function trustVariables(certificates: string, folder: string): Record<string, string> {
  const exists = (file: string | undefined): file is string => file !== undefined && existsSync(file);
  const system = [process.env.SSL_CERT_FILE, ...SYSTEM_BUNDLES].find(exists);
  const roots = system ? [readFileSync(system, 'latin1')] : rootCertificates;
  const extra = [process.env.NODE_EXTRA_CA_CERTS].filter(exists).map((file) => readFileSync(file, 'latin1'));
  const bundle = `${folder}/ca-bundle.pem`;
  writeFileSync(bundle, [...roots, ...extra, certificates].join('\n'), 'latin1');
  return Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, bundle]));
}
