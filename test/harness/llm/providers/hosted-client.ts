// A program that asks the model at a base URL once in each wire format, and prints the outcomes as JSON. It runs in a
// process of its own because Node reads NODE_EXTRA_CA_CERTS only at its start.
import dns from 'node:dns';
import { openProvider } from '../../../../src/harness/llm/providers/open-provider';
import { TransientFailure } from '../../../../src/harness/llm/providers/retry';
import { FORMATS } from '../../../support/scripted-model';
import { KEY, keysOf, user, withoutNative } from './conversation';

// Belay takes a loopback address for a local model, so the server needs a name. No lookup leaves this process.
const { lookup } = dns;
dns.lookup = ((_name: string, options: dns.LookupOptions, callback: () => void) =>
  lookup('127.0.0.1', options, callback)) as typeof lookup;

async function ask(model: string, baseUrl: string) {
  const provider = await openProvider({ model, baseUrl }, keysOf(KEY));
  const messages = [user('héllo 🧗')];
  const request = { system: 'Be brief.', tools: [], messages, cacheKey: 'session', loadImage: () => Buffer.alloc(0) };
  const logged: string[] = [];
  const options = {
    signal: new AbortController().signal,
    onRequest: (body: string) => logged.push(body),
    onDelta() {},
  };
  return provider.reply(request, options).then(
    (reply) => ({ logged, content: withoutNative(reply) }),
    (error) => ({
      logged,
      failure: `${error.message} ${error.nextStep}`,
      transient: error instanceof TransientFailure,
    }),
  );
}

async function main(): Promise<void> {
  const outcomes = [];
  for (const { model } of FORMATS) outcomes.push(await ask(model, process.argv[2]!));
  process.stdout.write(JSON.stringify(outcomes));
}

void main();
