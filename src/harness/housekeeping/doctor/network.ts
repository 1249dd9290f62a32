import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { messageOf, Problem } from '../../../problem';
import { counted } from '../../protocol/wording';
import type { Outcome } from './machine';

const PROXY_VARIABLES = ['https_proxy', 'HTTPS_PROXY', 'http_proxy', 'HTTP_PROXY'];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

/** Never quotes a value, which may hold a password. */
export function checkProxy(env: NodeJS.ProcessEnv): Outcome {
  const found = PROXY_VARIABLES.flatMap((name) => {
    const value = env[name];
    if (!value) return [];
    const url = URL.canParse(value) ? new URL(value) : undefined;
    if (url?.protocol === 'http:' || url?.protocol === 'https:') return [`${name} is ${url.origin}`];
    const nextStep = `Set ${name} to an address such as http://proxy.example.com:3128, or unset it.`;
    throw new Problem('config', `${name} is not an http:// or https:// address.`, nextStep);
  });
  if (found.length === 0) return 'No proxy variable is set.';
  const exceptions = env.no_proxy || env.NO_PROXY;
  return `${found.join(', ')}${exceptions ? `, except for ${exceptions}` : ''}. It was not contacted.`;
}

export function checkCertificates(env: NodeJS.ProcessEnv): Outcome {
  if (env.NODE_TLS_REJECT_UNAUTHORIZED === '0') {
    const detail = "NODE_TLS_REJECT_UNAUTHORIZED is 0, so your key goes to any server that poses as the model's.";
    return { status: 'warning', detail, nextStep: "Unset it, and name your company's CA in NODE_EXTRA_CA_CERTS." };
  }
  const file = env.NODE_EXTRA_CA_CERTS;
  if (!file) return 'NODE_EXTRA_CA_CERTS adds none.';
  try {
    const certificates = (readFileSync(file, 'latin1').match(CERTIFICATE) ?? []).map((pem) => new X509Certificate(pem));
    if (certificates.length === 0) throw new Error('it holds no certificate in PEM form');
    if (certificates.every(({ validTo }) => Date.parse(validTo) < Date.now()))
      throw new Error('all in it have expired');
    return `${file} adds ${counted(certificates.length, 'certificate')}.`;
  } catch (error) {
    const message = `NODE_EXTRA_CA_CERTS names ${file}, which cannot be used: ${messageOf(error)}`;
    throw new Problem('config', message, "Point it at your company's CA certificate in PEM form, or unset it.");
  }
}
