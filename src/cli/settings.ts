import { Problem } from '../base/problem';
import {
  DEFAULT_MAX_STEPS,
  DEFAULT_MODEL,
  EFFORTS,
  environmentSettings,
  MAX_CHECKS,
  MAX_IDLE_SECONDS,
  MODES,
  sandboxSetting,
  withModel,
  type Settings,
} from '../harness/protocol/settings';
import { positiveInteger, positiveNumber, type Flags, type FlagValues } from './command';

export const SETTING_FLAGS = {
  model: { value: 'PROVIDER/NAME', help: `The model, such as ${DEFAULT_MODEL}` },
  'base-url': { value: 'URL', help: "The address of the model's server" },
  mode: { value: MODES.join('|'), help: 'With plan or ask, the agent changes nothing' },
  judge: { help: 'Have a model review the changes against the task when the agent finishes' },
  'no-judge': { help: 'Do not, whatever the session or your config says' },
  effort: { value: 'LEVEL', help: `How hard the model thinks: ${EFFORTS.join(', ')}` },
  'context-window': { value: 'TOKENS', help: "The model's context window, where Belay does not know it" },
  'idle-timeout': { value: 'SECONDS', help: "How long the model's server may stay silent" },
  sandbox: { value: 'docker|local', help: 'With local, work without Docker, in a weaker sandbox' },
  image: { value: 'IMAGE', help: "The sandbox's image; otherwise the project's files decide" },
  'allow-host': { value: 'HOST[:PORT]', multiple: true, help: 'Let the sandbox reach this host' },
  allow: { value: 'RULE', multiple: true, help: 'Run such calls without asking, as in "bash(npm test)"' },
  deny: { value: 'RULE', multiple: true, help: 'Refuse such calls, as in "edit(migrations/)"' },
  agent: { value: 'NAME', help: 'Work in this role; see "belay agents"' },
  subagents: { help: 'Let the agent start subagents' },
  check: { value: 'CMD', multiple: true, help: "A command that must pass, in place of the project's checks" },
  'no-checks': { help: "Run none of the project's checks or check rules" },
  'max-steps': { value: 'N', help: `Model replies allowed in one turn; ${DEFAULT_MAX_STEPS} unless set` },
  'max-tokens': { value: 'N', help: 'Tokens allowed in one turn, in and out' },
  'max-time': { value: 'SECONDS', help: 'Wall time allowed in one turn' },
  'max-cost': { value: 'USD', help: 'US dollars allowed in one turn' },
} satisfies Flags;

type SettingFlags = FlagValues<typeof SETTING_FLAGS>;

export function newSettings(flags: SettingFlags, env: NodeJS.ProcessEnv): Settings {
  return changedSettings(flags, environmentSettings(env, flags));
}

export function changedSettings(flags: SettingFlags, current: Settings): Settings {
  const { 'max-steps': steps, 'max-tokens': tokens, 'max-time': time, 'max-cost': cost } = flags;
  return {
    ...withModel(current, { model: flags.model, baseUrl: flags['base-url'] }),
    ...modelOptions(flags),
    ...(flags.mode !== undefined && modeSetting(flags.mode)),
    ...((flags.judge ?? flags['no-judge']) && { judge: !flags['no-judge'] }),
    ...(flags.sandbox !== undefined && sandboxSetting('--sandbox', flags.sandbox)),
    image: flags.image ?? current.image,
    // No flag could lift a day's limit that an earlier turn had, so that of config.json holds.
    ...(current.maxDailyCost !== undefined && { maxDailyCost: undefined }),
    ...(flags['allow-host'] && { allowHosts: flags['allow-host'] }),
    ...(flags.allow && { allow: flags.allow }),
    ...(flags.deny && { deny: flags.deny }),
    ...(flags.agent !== undefined && { agent: flags.agent }),
    ...(flags.subagents && { subagents: true }),
    ...(flags['no-checks'] && { checks: [] }),
    ...(flags.check && { checks: givenChecks(flags.check) }),
    ...(steps !== undefined && { maxSteps: positiveInteger('max-steps', steps) }),
    ...(tokens !== undefined && { maxTokens: positiveInteger('max-tokens', tokens) }),
    ...(time !== undefined && { maxTime: positiveNumber('max-time', time) }),
    ...(cost !== undefined && { maxCost: positiveNumber('max-cost', cost) }),
  };
}

export function givenChecks(commands: string[]): string[] {
  if (commands.length <= MAX_CHECKS && commands.every((command) => command.trim())) return commands;
  throw new Problem('usage', '--check is empty, or given too often.', `Give up to ${MAX_CHECKS} commands.`);
}

function modelOptions(flags: SettingFlags): Pick<Settings, 'effort' | 'contextWindow' | 'idleSeconds'> {
  const { 'context-window': tokens, 'idle-timeout': seconds } = flags;
  const effort = EFFORTS.find((level) => level === flags.effort);
  if (flags.effort !== undefined && !effort) {
    throw new Problem('usage', `--effort cannot be "${flags.effort}".`, `Give one of: ${EFFORTS.join(', ')}.`);
  }
  if (Number(seconds) > MAX_IDLE_SECONDS) {
    throw new Problem('usage', `--idle-timeout cannot be "${seconds}".`, `Give at most ${MAX_IDLE_SECONDS} seconds.`);
  }
  return {
    ...(effort && { effort }),
    ...(tokens !== undefined && { contextWindow: positiveInteger('context-window', tokens) }),
    ...(seconds !== undefined && { idleSeconds: positiveInteger('idle-timeout', seconds) }),
  };
}

function modeSetting(name: string): Pick<Settings, 'mode'> {
  const mode = MODES.find((each) => each === name);
  if (mode) return { mode };
  throw new Problem('usage', `--mode cannot be "${name}".`, `Give one of: ${MODES.join(', ')}.`);
}
