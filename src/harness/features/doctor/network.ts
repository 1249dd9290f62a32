import { Problem } from '../../../base/problem';
import { upstreamFor, userCertificates, type ProxySetting } from '../../environment/network/upstream-proxy';
import { pluralize } from '../../protocol/wording';
import type { Outcome } from './machine';

/** Stands for any host that no exception covers. It is never contacted. */
const SOME_HOST = { host: 'host.invalid', port: 443 };

/** Never quotes a value, which may hold a password. */
export function checkProxy(env: NodeJS.ProcessEnv, setting: ProxySetting | undefined): Outcome {
  const routes = (['https', 'http'] as const).flatMap((scheme) => {
    try {
      const proxy = upstreamFor(SOME_HOST, scheme, env, setting);
      return proxy ? [`${scheme} goes through ${proxy.host}:${proxy.port}`] : [];
    } catch {
      const source = setting?.url ? 'the setting http.proxy' : `${scheme.toUpperCase()}_PROXY`;
      const nextStep = `Set ${source} to an address such as http://proxy.example.com:3128.`;
      throw new Problem('config', `Your proxy for ${scheme} is not an http:// or https:// address.`, nextStep);
    }
  });
  return routes.length === 0 ? 'None is set.' : `${routes.join(', and ')}. It was not contacted.`;
}

export async function checkCertificates(env: NodeJS.ProcessEnv): Promise<Outcome> {
  const faults: string[] = [];
  const certificates = await userCertificates(env, (fault) => faults.push(fault));
  if (faults.length > 0)
    throw new Problem(
      'config',
      faults.join(' '),
      "Name your company's CA certificate there, in PEM form, or unset it.",
    );
  if (env.NODE_TLS_REJECT_UNAUTHORIZED === '0') {
    const detail = "NODE_TLS_REJECT_UNAUTHORIZED is 0, so your key goes to any server that poses as the model's.";
    return { status: 'warning', detail, nextStep: "Unset it, and name your company's CA in NODE_EXTRA_CA_CERTS." };
  }
  return `NODE_EXTRA_CA_CERTS and SSL_CERT_FILE add ${pluralize(certificates.length, 'certificate')}.`;
}
