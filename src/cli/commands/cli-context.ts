import { realpathSync, statSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import type { OptionValues } from '@commander-js/extra-typings';
import { registerProjectFolder } from '../../base/files/host-programs';
import { errorCode, messageOf, Problem } from '../../base/problem';
import { createHarness, defaultOptions, type Harness, type HarnessOptions, type Session } from '../../harness/harness';
import type { Settings } from '../../harness/protocol/settings';
import { canAsk } from '../input/prompts';
import type { Terminal } from '../output/terminal';

/**
 * The type of `serveAcp` in `acp/serve.ts`. The entry point passes it in, because front ends may not import each other.
 */
type ServeAcp = (options: {
  harness: HarnessOptions;
  settings: Settings;
  changedSettings(current: Settings): Settings;
  input: Readable;
  output: Writable;
  signal: AbortSignal;
}) => Promise<void>;

/** What every command works with. */
export class CliContext {
  readonly harnessOptions: HarnessOptions;
  readonly harness: Harness;
  /** The real path of `--cwd`, or of the current folder. It is set just before an action runs. */
  cwd = '.';
  private usesProjectConfig = true;

  constructor(
    readonly terminal: Terminal,
    readonly env: NodeJS.ProcessEnv,
    readonly serveAcp: ServeAcp,
  ) {
    const defaults = defaultOptions(env);
    this.harnessOptions = {
      ...defaults,
      // A passphrase that is typed for the key command must not be taken for a message.
      keys: { ...defaults.keys, lendTerminal: (work) => terminal.keyboard?.suspended(work) ?? work() },
      warn: (text) => terminal.warn(text),
      isTrusted: () => this.usesProjectConfig,
    };
    this.harness = createHarness({ ...this.harnessOptions, canAsk: canAsk() });
  }

  applyCommonFlags({ cwd, projectConfig }: OptionValues): void {
    this.usesProjectConfig = projectConfig !== false;
    this.cwd = realFolder(typeof cwd === 'string' ? cwd : '.');
    registerProjectFolder(this.cwd);
  }

  /** Opens a session or an eval's attempt, warns of damage to its log, and closes it afterwards. */
  async withSession(name: string, use: (session: Session) => Promise<void> | void): Promise<void> {
    const { harness, terminal, cwd } = this;
    const session = await harness.open(name, cwd).catch(async (error: unknown) => {
      if (!(error instanceof Problem) || error.code !== 'no_session') throw error;
      const attempt = await harness.openAttempt(name);
      if (!attempt) throw error;
      return attempt;
    });
    try {
      const known = [...session.damage];
      for (const damage of known) terminal.warn(damage);
      await use(session);
      for (const damage of session.damage.slice(known.length)) terminal.warn(damage);
    } finally {
      await session.close();
    }
  }
}

function realFolder(path: string): string {
  let cause = 'it is a file';
  try {
    if (statSync(path).isDirectory()) return realpathSync.native(path);
  } catch (error) {
    cause = errorCode(error) === 'ENOENT' ? 'it does not exist' : messageOf(error);
  }
  throw new Problem('no_folder', `Cannot work in ${path}: ${cause}.`, "Give the project's folder with --cwd.");
}
