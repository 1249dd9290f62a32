import type { FilePair } from './file-diff';
import { addedTo } from './secrets/additions';
import { Redactor, type Secret } from './secrets/redactor';
import { evidenceIn } from './secrets/secret-files';
import { bytesOf, type Stores } from './stores';

const MAX_REMEMBERED = 50_000;

/** A review is made again after each decision, and must not read every changed file each time. */
let last: { identity: string; redactor: Redactor; flags: Map<string, string | undefined> } | undefined;

/** Gives a function that says why a change would put a secret, or a marker in place of one, in the user's folder. */
export function secretFlagger(stores: Stores, secrets: Secret[]): (pair: FilePair) => string | undefined {
  const identity = JSON.stringify(secrets);
  if (last?.identity !== identity || last.flags.size > MAX_REMEMBERED)
    last = { identity, redactor: new Redactor(secrets), flags: new Map() };
  const { redactor, flags } = last;
  return ({ path, before, after }) => {
    const key = `${before?.hash}:${after?.hash}:${path}`;
    if (!after || flags.has(key)) return flags.get(key);
    const [old, now] = [bytesOf(stores, before), bytesOf(stores, after)];
    const { secret, marker } = addedTo(redactor, old, now);
    const isSecret = (bytes: Buffer): boolean => evidenceIn({ path, bytes, isTracked: true }) !== undefined;
    const flag = secret
      ? `it holds the secret value of ${secret.slice(secret.indexOf(':') + 1, -1)}`
      : marker
        ? `it holds the marker ${marker} in place of a real value`
        : isSecret(now) && !isSecret(old)
          ? 'it holds a secret, so later sessions will withhold it'
          : undefined;
    flags.set(key, flag);
    return flag;
  };
}
