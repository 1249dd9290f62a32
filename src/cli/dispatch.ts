import { realpathSync, statSync } from 'node:fs';
import { version } from '../../package.json';
import { registerProjectFolder } from '../base/files/host-programs';
import { errorCode, messageOf, Problem, toProblem } from '../base/problem';
import { requireTrust } from '../harness/store/config/config-files';
import type { CliCommand, Wiring } from './command';
import { parseCommandLine } from './command-line';
import { accept } from './commands/accept';
import { acp } from './commands/acp';
import { agents } from './commands/agents';
import { check } from './commands/check';
import { compact } from './commands/compact';
import { config } from './commands/config';
import { consents } from './commands/consents';
import { cost } from './commands/cost';
import { diff } from './commands/diff';
import { doctor } from './commands/doctor';
import { drop } from './commands/drop';
import { evaluate } from './commands/eval';
import { fork } from './commands/fork';
import { gc } from './commands/gc';
import { include } from './commands/include';
import { instructions } from './commands/instructions';
import { judge } from './commands/judge';
import { mcp } from './commands/mcp';
import { memory } from './commands/memory';
import { models } from './commands/models';
import { pin } from './commands/pin';
import { approve, plan } from './commands/plan';
import { reject } from './commands/reject';
import { remember } from './commands/remember';
import { rename } from './commands/rename';
import { replay } from './commands/replay';
import { resolve } from './commands/resolve';
import { resume } from './commands/resume';
import { review } from './commands/review';
import { rewind } from './commands/rewind';
import { rm } from './commands/rm';
import { rules } from './commands/rules';
import { run } from './commands/run';
import { saveEval } from './commands/save-eval';
import { score } from './commands/score';
import { sessions } from './commands/sessions';
import { status } from './commands/status';
import { summary } from './commands/summary';
import { sync } from './commands/sync';
import { task } from './commands/task';
import { trace } from './commands/trace';
import { undo } from './commands/undo';
import { EXIT, exitStatusOf } from './exit-status';
import { commandHelp, overview } from './help';

export const COMMANDS: CliCommand[] = [
  run,
  resume,
  task,
  plan,
  approve,
  review,
  status,
  diff,
  judge,
  evaluate,
  check,
  accept,
  reject,
  remember,
  undo,
  sync,
  resolve,
  compact,
  rewind,
  fork,
  sessions,
  cost,
  score,
  replay,
  trace,
  pin,
  drop,
  summary,
  rename,
  saveEval,
  rm,
  config,
  include,
  consents,
  agents,
  instructions,
  rules,
  memory,
  mcp,
  acp,
  models,
  gc,
  doctor,
];

/** Carries out a command line, and resolves to its exit status once all output has been handed over. */
export async function dispatch(words: string[], wiring: Wiring): Promise<number> {
  const { terminal } = wiring;
  const report = (error: unknown): number => {
    const problem = toProblem(error);
    terminal.problem(problem);
    return exitStatusOf(problem.code);
  };
  const exitStatus = await carryOut(words, wiring).catch(report);
  return terminal.flush().then(() => exitStatus, report);
}

async function carryOut([name, ...words]: string[], wiring: Wiring): Promise<number> {
  const show = (text: string): number => {
    wiring.terminal.print(text);
    return EXIT.done;
  };
  if (name === undefined) {
    wiring.terminal.tell(overview(COMMANDS, wiring.terminal.width));
    return EXIT.usage;
  }
  if (name === '--version') return show(version);
  if (name === 'help' && words[0]) return carryOut([words[0], '--help'], wiring);
  if (['--help', '-h', 'help'].includes(name)) return show(overview(COMMANDS, wiring.terminal.width));

  const { command, operands, flags } = parseCommandLine(COMMANDS, name, words);
  if (flags.help) return show(commandHelp(command, wiring.terminal.width));
  if (flags['no-project-config']) requireTrust(() => false);
  const cwd = realFolder(typeof flags.cwd === 'string' ? flags.cwd : '.');
  registerProjectFolder(cwd);
  return command.run(operands, flags, { ...wiring, cwd });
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
