import { Problem } from '../base/problem';
import type { Harness, Session } from '../harness/harness';
import type { Terminal } from './output/terminal';

/** A command of the CLI. Parsing and help are both made from this. */
export interface CliCommand<Own extends Flags = Flags> {
  name: string;
  summary: string;
  /** As in `<session> [PATH...]`: angle brackets are required, square ones optional, and dots repeat. */
  operands: string[];
  flags: Own;
  /** Resolves to the exit status. */
  run(operands: string[], flags: FlagValues<Own>, context: CommandContext): Promise<number>;
}

export interface Flag {
  help: string;
  /** What help calls the value. A flag without one is a switch. */
  value?: string;
  multiple?: true;
}

export type Flags = Record<string, Flag>;

type FlagValue<Spec> = Spec extends { multiple: true } ? string[] : Spec extends { value: string } ? string : boolean;

export type FlagValues<Own extends Flags> = string extends keyof Own
  ? Record<string, unknown>
  : { [Name in keyof Own]?: FlagValue<Own[Name]> };

export interface Wiring {
  harness: Harness;
  terminal: Terminal;
  env: NodeJS.ProcessEnv;
}

export interface CommandContext extends Wiring {
  /** The real path of --cwd, or of the current folder. */
  cwd: string;
}

export function usageProblem(message: string, command?: string): Problem {
  return new Problem('usage', message, `See: belay ${command ? `${command} ` : ''}--help`);
}

export function positiveInteger(flag: string, text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new Problem('usage', `--${flag} cannot be "${text}".`, 'Give a whole number from 1 to 999999999.');
}

/** An event's id, with or without the `#` that the trace prints. */
export function eventNumber(text: string): number {
  if (/^#?\d{1,9}$/.test(text)) return Number(text.replace('#', ''));
  throw new Problem(
    'usage',
    `"${text}" is not an id.`,
    'Give a number from the ID column of: belay trace last --step next',
  );
}

export function positiveNumber(flag: string, text: string): number {
  if (/^\d{0,9}\.?\d{1,9}$/.test(text) && Number(text) > 0) return Number(text);
  throw new Problem(
    'usage',
    `--${flag} cannot be "${text}".`,
    'Give a number above 0 with no unit, such as 30 or 0.5.',
  );
}

/** Opens the session, warns of damage to its log, and closes it afterwards. */
export async function withSession(
  name: string,
  { harness, terminal, cwd, env }: CommandContext,
  use: (session: Session) => Promise<number> | number,
): Promise<number> {
  const session = await harness.open(name, cwd).catch(async (error: unknown) => {
    if (!(error instanceof Problem) || error.code !== 'no_session') throw error;
    const attempt = await (await import('./eval/open-attempt')).openAttempt(name, env);
    if (!attempt) throw error;
    return attempt;
  });
  try {
    const known = [...session.damage];
    for (const damage of known) terminal.warn(damage);
    const status = await use(session);
    for (const damage of session.damage.slice(known.length)) terminal.warn(damage);
    return status;
  } finally {
    await session.close();
  }
}
