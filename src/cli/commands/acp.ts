import { defaultOptions } from '../../harness/harness';
import type { CliCommand } from '../command';
import { EXIT } from '../exit-status';
import { changedSettings, newSettings, SETTING_FLAGS } from '../settings';
import { STOP_SIGNALS } from '../turn';

export const acp: CliCommand<typeof SETTING_FLAGS> = {
  name: 'acp',
  summary: 'Serve another editor over the Agent Client Protocol, on stdin and stdout',
  operands: [],
  flags: SETTING_FLAGS,
  async run(_operands, flags, { env, terminal }) {
    const settings = newSettings(flags, env);
    const { serveAcp } = await import('../../acp/serve');
    const interruption = new AbortController();
    for (const signal of STOP_SIGNALS) process.on(signal, () => interruption.abort());
    if (process.stdin.isTTY) terminal.tell('This command is for an editor to start. Press Ctrl-C to leave.');
    await serveAcp({
      harness: { ...defaultOptions(env), warn: (text) => terminal.warn(text) },
      settings,
      changedSettings: (current) => changedSettings(flags, current),
      input: process.stdin,
      output: process.stdout,
      signal: interruption.signal,
    });
    return interruption.signal.aborted ? EXIT.interrupted : EXIT.done;
  },
};
