#!/usr/bin/env node
import { CliContext } from './cli/commands/cli-context';
import { Terminal } from './cli/output/terminal';
import { runProgram } from './cli/program';

const terminal = new Terminal(process.stdout, process.stderr, process.env);
const cli = new CliContext(terminal, process.env, async (options) => (await import('./acp/serve')).serveAcp(options));

void runProgram(cli, process.argv.slice(2)).then(() => process.exit());
