import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { Problem } from '../problem';

export interface Endpoint {
  host: string;
  port: number;
}

const MAX_NAME_LENGTH = 253;
const GLOBAL_IPV6 = ipaddr.parseCIDR('2000::/3');
/** Meant for benchmarks, and handed out by VPNs. */
const VPN_RANGE = '198.18.0.0/15';
/** The metadata services of clouds that are not link-local: Alibaba's, Azure's, AWS's, Google's, Oracle's, Scaleway's. */
const METADATA_RANGES = [
  '100.100.100.200/32',
  '168.63.129.16/32',
  'fd00:ec2::/32',
  'fd20:ce::254/128',
  'fd00:c1::a9fe:a9fe/128',
  'fd00:42::42/128',
];

/** Reads `HOST` or `HOST:PORT`, with an IPv6 address in brackets if it has a port. */
export function parseAuthority(text: string): { host: string; port?: number } | undefined {
  const [, name, digits] = isIP(text) === 6 ? [text, text] : (/^(\[.+\]|[^:]+)(?::(\d{1,5}))?$/.exec(text) ?? []);
  const host = name === undefined ? undefined : canonicalHost(name);
  const port = digits === undefined ? undefined : Number(digits);
  return host === undefined || port === 0 || (port ?? 0) > 65535 ? undefined : { host, port };
}

/**
 * One spelling for each host, so that what is checked, shown and dialled is the same: names in lower-case ASCII, and
 * `0x7f.1`, `2130706433` or `::ffff:127.0.0.1` as `127.0.0.1`.
 */
export function canonicalHost(text: string): string | undefined {
  const url = `http://${isIP(text) === 6 ? `[${text}]` : text}/`;
  if (/[\s/\\?#@%]/.test(text) || !URL.canParse(url)) return undefined;
  const host = new URL(url).hostname.replace(/^\[|\]$|\.$/g, '');
  if (isIP(host)) return ipaddr.process(host).toString();
  return host.length <= MAX_NAME_LENGTH && /^[\w-]+(\.[\w-]+)*$/.test(host) ? host : undefined;
}

export function addressKind(address: string): 'public' | 'loopback' | 'private' | 'link-local' | 'special' {
  if (METADATA_RANGES.some((metadata) => isInRange(address, metadata))) return 'special';
  if (isInRange(address, VPN_RANGE)) return 'private';
  const parsed = ipaddr.process(address);
  const range = parsed.range();
  // NAT64 addresses end in the IPv4 address that they lead to, so they are judged by that address.
  if (range === 'rfc6052' && parsed.match(ipaddr.parseCIDR('64:ff9b::/96'))) {
    return addressKind(parsed.toByteArray().slice(12).join('.')) === 'public' ? 'public' : 'special';
  }
  if (range === 'unicast') return parsed.kind() === 'ipv4' || parsed.match(GLOBAL_IPV6) ? 'public' : 'special';
  if (range === 'private' || range === 'uniqueLocal' || range === 'carrierGradeNat') return 'private';
  return range === 'loopback' ? 'loopback' : range === 'linkLocal' ? 'link-local' : 'special';
}

/**
 * If `HOST` or `HOST:PORT` is an address that is not public, returns a warning to put after it in a consent question.
 */
export function warningAbout(authority: string): string | undefined {
  const host = parseAuthority(authority)?.host ?? '';
  const kind = isIP(host) ? addressKind(host) : 'public';
  if (kind === 'public') return undefined;
  return `, a ${kind} address on your own machine or network. You cannot review what is written there`;
}

export function isLoopback(host: string): boolean {
  return isIP(host) !== 0 && addressKind(host) === 'loopback';
}

export function isInRange(address: string, range: string): boolean {
  if (!isIP(address) || !ipaddr.isValidCIDR(range)) return false;
  const [parsed, cidr] = [ipaddr.process(address), ipaddr.parseCIDR(range)];
  return parsed.kind() === cidr[0].kind() && parsed.match(cidr);
}

export function authorityOf({ host, port }: Endpoint): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/**
 * A rule without `port` covers every port. With `below`, written `*.DOMAIN`, it covers the subdomains but not `host`
 * itself.
 */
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
    'In "allowHosts" (in a terminal: --allow-host), write HOST, HOST:PORT or *.DOMAIN, with no scheme or path: registry.example.com:443.',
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
