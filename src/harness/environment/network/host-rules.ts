import { isIP } from 'node:net';
import { Problem } from '../../../base/problem';
import type { Endpoint } from '../../../sandbox/sandbox';
import { parseAuthority } from './addresses';

/** Without a port it covers every port. With `below`, it covers the names under the host, and not the host itself. */
export interface HostRule {
  host: string;
  port?: number;
  below: boolean;
}

export function parseHostRule(text: string): HostRule {
  const rule = ruleOf(text);
  if (rule) return rule;
  throw new Problem(
    'config',
    `${JSON.stringify(text.slice(0, 300))} is not a host that can be allowed.`,
    'In --allow-host and "allowHosts", write HOST, HOST:PORT or *.DOMAIN, with no scheme or path: registry.example.com:443.',
  );
}

export function isHostRule(text: string): boolean {
  return ruleOf(text) !== undefined;
}

function ruleOf(text: string): HostRule | undefined {
  const below = text.startsWith('*.');
  const parsed = parseAuthority(below ? text.slice(2) : text);
  return parsed && !(below && isIP(parsed.host)) ? { ...parsed, below } : undefined;
}

export function covers(rule: HostRule, { host, port }: Endpoint): boolean {
  return (rule.port ?? port) === port && (rule.below ? host.endsWith(`.${rule.host}`) : host === rule.host);
}
