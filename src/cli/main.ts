import './warm-up';
import { createHarness } from '../harness/harness';
import { harnessOptions } from '../headless/harness-options';
import { canAsk } from './answer';
import { dispatch } from './dispatch';
import { Terminal } from './output/terminal';

const { env } = process;
const terminal = new Terminal(process.stdout, process.stderr, env);

void dispatch(process.argv.slice(2), {
  env,
  terminal,
  harness: createHarness({
    ...harnessOptions(env),
    warn: (text) => terminal.warn(text),
    get canAsk() {
      return canAsk();
    },
  }),
}).then((status) => process.exit(status));
