import { isIP } from 'node:net';
import type { Endpoint } from '../../../sandbox/sandbox';
import { addressKind, authorityOf, canonicalHost } from './addresses';
import { covers, type HostRule } from './host-rules';

export interface PolicyParts {
  rules(): HostRule[];
  /** These outrank every way of allowing. */
  denied?(): HostRule[];
  publicAccess(): boolean;
  /** Whether the user allows this. With `ask`, they are asked if they have not said. */
  consent(to: Endpoint, options: { ask: boolean }): Promise<boolean>;
  resolve(name: string): Promise<string[]>;
}

export type Judgement =
  /** Only these addresses may be dialled. There are none if the name does not resolve here. */
  { addresses: string[] } | { verdict: 'denied' | 'private'; reason: string };

/** Nothing is resolved before it is allowed: a name's letters can carry data out. `to` is in its canonical spelling. */
export async function judge(to: Endpoint, parts: PolicyParts): Promise<Judgement> {
  const listed = (endpoint: Endpoint): boolean => parts.rules().some((rule) => covers(rule, endpoint));
  if (parts.denied?.().some((rule) => covers(rule, to))) return { verdict: 'denied', reason: 'a rule denies it' };
  const isAddress = isIP(to.host) !== 0;
  const open = parts.publicAccess() && (!isAddress || addressKind(to.host) === 'public');
  if (!open && !listed(to) && !(await parts.consent(to, { ask: true }))) {
    return { verdict: 'denied', reason: 'the user has not allowed it' };
  }
  if (isAddress) return { addresses: [to.host] };

  const found = (await parts.resolve(to.host).catch(() => [])).flatMap((address) => canonicalHost(address) ?? []);
  const addresses: string[] = [];
  for (const host of found) {
    const endpoint = { host, port: to.port };
    if (addressKind(host) === 'public' || listed(endpoint) || (await parts.consent(endpoint, { ask: false }))) {
      addresses.push(host);
    }
  }
  const [first] = found;
  if (first === undefined || addresses.length > 0) return { addresses };
  const address = authorityOf({ host: first, port: to.port });
  const reason = `it resolves to a ${addressKind(first)} address, and the user has not allowed ${address} itself`;
  return { verdict: 'private', reason };
}
