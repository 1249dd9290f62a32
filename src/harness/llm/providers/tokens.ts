import { execFile } from 'node:child_process';
import { homedir } from 'node:os';
import { promisify } from 'node:util';
import { findHostProgram } from '../../../base/files/host-programs';
import { messageOf, Problem } from '../../../base/problem';
import type { ProviderInfo } from '../../protocol/providers';
import { field } from './error-body';
import type { KeySource } from './provider';

const KEPT_MS = 5 * 60_000;
/** Long enough for a login in the browser. */
const COMMAND_SECONDS = 120;
const DRAIN_MS = 500;
const MAX_KEY_BYTES = 64 * 1024;

/** A short-lived key. It is got on first need, and again when it is old or the server has refused it. */
export class Token {
  /** The newest value, to hide in messages. */
  latest: string | undefined;
  private current: { value: Promise<string>; at: number } | undefined;
  private isRenewed = false;

  constructor(
    private readonly obtain: () => Promise<string>,
    /** What to do when the server refuses a new one too. */
    readonly nextStep: string,
  ) {}

  get(): Promise<string> {
    if (this.current && Date.now() - this.current.at < KEPT_MS) return this.current.value;
    const value = this.obtain().then((key) => (this.latest = key));
    value.catch(() => (this.current = undefined));
    this.current = { value, at: Date.now() };
    return value;
  }

  /** Drops the value, and returns whether another is worth trying: not if this one already replaced a refused one. */
  refused(): boolean {
    this.current = undefined;
    return (this.isRenewed = !this.isRenewed);
  }

  accepted(): void {
    this.isRenewed = false;
  }
}

/** The command runs in the home folder, and finds no program in a project. */
export function commandToken(
  command: string,
  { id }: ProviderInfo,
  env: NodeJS.ProcessEnv,
  lendTerminal: KeySource['lendTerminal'] = (work) => work(),
): Token {
  const nextStep = `Run providers.${id}.keyCommand of your config yourself. It must print a valid key, and nothing else.`;
  const isWindows = process.platform === 'win32';
  const run = async (): Promise<string> => {
    const shell = findHostProgram(isWindows ? 'cmd' : 'sh', env);
    if (!shell)
      throw new Problem('login_failed', 'There is no shell on the PATH to run the key command.', 'Fix your PATH.');
    const limits = { timeout: COMMAND_SECONDS * 1000, maxBuffer: MAX_KEY_BYTES };
    const options = { ...limits, env: shell.env, cwd: homedir(), windowsHide: true, windowsVerbatimArguments: true };
    const running = promisify(execFile)(
      shell.file,
      isWindows ? ['/d', '/s', '/c', `"${command}"`] : ['-c', command],
      options,
    );
    const { child } = running;
    child.stdin?.end();
    // An agent or a browser that the command leaves running would keep its output open.
    const closeOutput = (): void => child.stdio.forEach((stream) => stream?.destroy());
    child.once('exit', () => setTimeout(() => setImmediate(closeOutput), DRAIN_MS).unref());
    const { stdout } = await running.catch((error: unknown) => {
      // The error's own message quotes the command, which may hold a secret.
      const said = String(field(error, 'stderr')).trim().split('\n').at(-1)?.slice(0, 300);
      const how = field(error, 'signal') ? `did not end within ${COMMAND_SECONDS} seconds` : 'failed';
      throw new Problem('login_failed', `The key command ${how}${said ? ` (${said})` : ''}.`, nextStep);
    });
    if (/^(?!["[{])[!-~]+$/.test(stdout.trim())) return stdout.trim();
    throw new Problem(
      'login_failed',
      `The key command printed ${stdout.trim() ? 'more than a key' : 'nothing'}.`,
      nextStep,
    );
  };
  return new Token(() => lendTerminal(run), nextStep);
}

/** Microsoft's usual chain of logins: the environment, a managed identity, `az login` and the like. */
export function entraToken({ label, id }: ProviderInfo, howToSetKey: () => string): Token {
  const scope = id === 'foundry' ? 'https://ai.azure.com/.default' : 'https://cognitiveservices.azure.com/.default';
  const nextStep = 'Run `az login`, with an account that has a role on the resource.';
  return new Token(async () => {
    const { DefaultAzureCredential } = await import('@azure/identity');
    try {
      return (await new DefaultAzureCredential().getToken(scope)).token;
    } catch (error) {
      const cause = messageOf(error).replace(/\s+/g, ' ').slice(0, 300);
      throw new Problem(
        'no_key',
        `${label} has no API key, and no Entra login works (${cause}).`,
        `${nextStep} Or: ${howToSetKey()}`,
      );
    }
  }, nextStep);
}
