#!/usr/bin/env node
import { homedir } from 'node:os';
import { defaultHome } from '../harness/log/home';
import { createHarness } from '../harness/session/harness';
import { allBackends } from '../sandbox/backends';
import { canAsk } from './answer';
import { dispatch } from './dispatch';
import { environmentKeys } from './keys';
import { Terminal } from './output/terminal';

const { env } = process;

void dispatch(process.argv.slice(2), {
  env,
  terminal: new Terminal(process.stdout, process.stderr, env),
  harness: createHarness({
    home: defaultHome(env),
    userHome: homedir(),
    assets: __dirname,
    backend: allBackends({ assets: __dirname, home: defaultHome(env), env }),
    keys: environmentKeys(env),
    get canAsk() {
      return canAsk();
    },
  }),
}).then((status) => process.exit(status));
