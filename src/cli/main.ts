import { createHarness, defaultOptions } from '../harness/harness';
import { canAsk } from './answer';
import { dispatch } from './dispatch';
import { Terminal } from './output/terminal';

const { env } = process;
const terminal = new Terminal(process.stdout, process.stderr, env);

void dispatch(process.argv.slice(2), {
  env,
  terminal,
  harness: createHarness({
    ...defaultOptions(env),
    warn: (text) => terminal.warn(text),
    canAsk: canAsk(),
  }),
}).then((status) => process.exit(status));
