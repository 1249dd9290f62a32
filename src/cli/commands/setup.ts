import type { Command } from '@commander-js/extra-typings';
import { workingFolder } from '../../base/files/project';
import { Problem } from '../../base/problem';
import { providerNamed, PROVIDERS, type ProviderInfo } from '../../harness/protocol/providers';
import { deniedItems } from '../../harness/protocol/questions';
import { findingLines } from '../../harness/protocol/reports';
import { formatBytes, pluralize } from '../../harness/protocol/wording';
import { addCommand, projectPath, usageProblem } from '../input/arguments';
import { abortOnSignal, STOP_SIGNALS } from '../input/process-input';
import { changedSettingsFrom, chosenSettings, newSettingsFrom, withSettingFlags } from '../input/setting-flags';
import { forTerminal } from '../output/advice';
import { EXIT } from '../output/exit-status';
import { columns, indented, oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { warnOnce } from './evals';

const FINDING_STYLES = { ok: undefined, warning: 'yellow', failed: 'red', skipped: 'dim', unused: 'dim' } as const;

/** The commands that set Belay up and keep it in order. */
export function addSetupCommands(program: Command, cli: CliContext): void {
  const { harness, terminal, env } = cli;

  const doctor = addCommand(program, 'doctor', 'Check each part that Belay needs, and say how to mend it', [
    '--model ollama/qwen3-coder',
  ]).option('--json', 'Print the findings as JSON');
  withSettingFlags(doctor, ['model', 'baseUrl', 'sandbox', 'image']).action(async (flags) => {
    const signal = abortOnSignal(terminal);
    const checking = harness.doctor({
      root: cli.cwd,
      settings: () => newSettingsFrom(flags, env),
      signal,
      onProgress: ({ label }) => terminal.status(label),
      onWait: warnOnce(terminal),
      onFinding(finding) {
        if (!flags.json)
          for (const line of findingLines(finding)) terminal.print(forTerminal(line), FINDING_STYLES[finding.status]);
      },
    });
    const findings = await checking.catch((error: unknown) =>
      signal.aborted ? undefined : Promise.reject(error as Error),
    );
    if (!findings) return void (process.exitCode = EXIT.interrupted);
    const ok = findings.every(({ status }) => status !== 'failed');
    if (flags.json) terminal.json({ ok, findings });
    if (!ok) process.exitCode = EXIT.failed;
  });

  addCommand(program, 'include <path> [PATH...]', "Put withheld or ignored files in this folder's sandboxes", [
    '.env certs/dev.key',
  ]).action(async (first, others) => {
    const project = await harness.project(cli.cwd);
    const paths = [first, ...others].map((path) => projectPath(path, project.root, cli.cwd));
    terminal.tell(oneLine(await harness.include(project, paths), 2000));
  });

  const models = addCommand(program, 'models [PROVIDER]', 'List the providers, or ask one for its models', [
    'ollama',
  ]).option('--json', 'Print a JSON array');
  withSettingFlags(models, ['baseUrl']).action((name, flags) => {
    const { baseUrl } = chosenSettings(flags);
    if (name !== undefined) return listModels(cli, providerNamed(name), baseUrl, flags.json);
    if (baseUrl) throw usageProblem('--base-url needs a provider, as in: belay models compat', 'models');
    return listProviders(cli, flags.json);
  });

  addCommand(program, 'agents', 'List the roles that a session or a subagent can take, and the teams', [
    '--cwd ../service',
  ]).action(() => listRoles(cli));

  const acp = addCommand(program, 'acp', 'Serve another editor over the Agent Client Protocol, on stdin and stdout', [
    '--model ollama/qwen3-coder',
  ]);
  withSettingFlags(acp).action(async (flags) => {
    const interruption = new AbortController();
    for (const signal of STOP_SIGNALS) process.on(signal, () => interruption.abort());
    if (process.stdin.isTTY) terminal.tell('This command is for an editor to start. Press Ctrl-C to leave.');
    await cli.serveAcp({
      harness: cli.harnessOptions,
      settings: newSettingsFrom(flags, env),
      changedSettings: (current) => changedSettingsFrom(flags, current),
      input: process.stdin,
      output: process.stdout,
      signal: interruption.signal,
    });
    if (interruption.signal.aborted) process.exitCode = EXIT.interrupted;
  });

  addCommand(program, 'consents', 'List what you have allowed or denied, and change your mind', [
    '--revoke 2',
    '--allow 1',
  ])
    .option('--revoke <N>', 'Take back the consent with this number, or "all"')
    .option('--allow <N>', 'Allow what the last session was denied under this number, or "all"')
    .action(async ({ revoke, allow }) => {
      if (allow === undefined || revoke !== undefined) await listOrRevokeConsents(cli, revoke);
      if (revoke === undefined || allow !== undefined) await listOrAllowDenied(cli, allow);
    });

  addCommand(program, 'gc', 'Free disk space. Sessions with pending changes are always kept', ['--quota 5 --dry-run'])
    .option('--quota <GIB>', 'The size to get the store under (default: 80% of storeLimitGb)', parseQuota)
    .option('--dry-run', 'Only list what would be stopped or deleted')
    .action(({ quota, dryRun }) => cleanUp(cli, quota, dryRun));
}

async function listModels(
  { harness, terminal, env }: CliContext,
  provider: ProviderInfo,
  givenUrl: string | undefined,
  json = false,
): Promise<void> {
  // BELAY_BASE_URL is the server of BELAY_MODEL's provider, so it must not be sent another provider's API key.
  const ownUrl = env.BELAY_MODEL?.startsWith(`${provider.id}/`) ? env.BELAY_BASE_URL : undefined;
  const listed = await harness.models.list(provider, givenUrl ?? ownUrl);
  const found = listed.map(({ id, facts }) => ({ model: `${provider.id}/${id}`, ...facts }));
  const rows = found.map(({ model, contextWindow, maxOutputTokens, images }) => [
    model,
    ...[contextWindow, maxOutputTokens].map((tokens) => tokens?.toLocaleString('en-US') ?? '?'),
    images === undefined ? '?' : images ? 'yes' : 'no',
  ]);
  if (json) terminal.json(found);
  else if (found.length > 0) terminal.print(columns([['MODEL', 'CONTEXT', 'OUTPUT', 'IMAGES'], ...rows]));
  else terminal.tell(`${provider.label} lists no models.`);
}

async function listProviders({ harness, terminal, env }: CliContext, json = false): Promise<void> {
  const providers = await Promise.all(
    PROVIDERS.filter(({ format }) => format !== 'editor').map(async (provider) => {
      const { id, label, keyVariable, needsKey, login } = provider;
      const { baseUrl = provider.baseUrl } = await harness.models.options(provider);
      return { id, label, baseUrl, keyVariable, needsKey, hasKey: Boolean(env[keyVariable ?? '']?.trim()), login };
    }),
  );
  const rows = providers.map(({ id, baseUrl, keyVariable, needsKey, hasKey, login }) => {
    const key = keyVariable && `${keyVariable} (${hasKey ? 'set' : needsKey ? 'not set' : 'optional'})`;
    const server = baseUrl ?? (login === 'aws' || login === 'google' ? 'by region' : 'needs --base-url');
    return [id, server, [key, login && "the cloud's login"].filter(Boolean).join(', or ')];
  });
  if (json) return terminal.json(providers);
  terminal.print(columns([['PROVIDER', 'SERVER', 'KEY'], ...rows]));
  terminal.tell('To list the models of one: belay models PROVIDER');
}

async function listRoles({ harness, terminal, cwd }: CliContext): Promise<void> {
  const { roles, problems } = await harness.roles(cwd);
  for (const { name, origin, description, tools, model, handoffs } of roles) {
    terminal.print(oneLine(`${name} (${origin})`), 'bold');
    const lines = [
      description,
      `Tools: ${tools ? tools.join(', ') || 'none' : 'all'}`,
      model && `Model: ${model}`,
      handoffs.length > 0 && `Hands off to: ${handoffs.join(', ')}`,
    ];
    terminal.print(indented(lines.filter(Boolean).join('\n')));
  }
  const { teams, problems: teamProblems } = await harness.teams(cwd);
  for (const { name, origin, description, members, turns, until, maxTurns } of teams) {
    terminal.print(oneLine(`Team ${name} (${origin})`), 'bold');
    const order = `Roles: ${members.map((member) => member.name).join(', ')}; turns: ${turns}, at most ${maxTurns}`;
    terminal.print(indented([description, order, until && `Until: ${until}`].filter(Boolean).join('\n')));
  }
  for (const problem of [...problems, ...teamProblems]) terminal.problem(problem);
  if (problems.length + teamProblems.length > 0) process.exitCode = EXIT.usage;
}

async function listOrRevokeConsents({ harness, terminal, cwd }: CliContext, revoke: string | undefined): Promise<void> {
  const grants = await harness.grants(cwd);
  const chosen = grants.filter((_, index) => revoke === undefined || revoke === 'all' || revoke === `${index + 1}`);
  if (revoke !== undefined && revoke !== 'all' && chosen.length === 0) {
    throw new Problem('usage', `There is no consent "${revoke}".`, 'See the numbers with: belay consents');
  }
  if (grants.length === 0) terminal.tell('You have allowed nothing.');
  for (const [index, stored] of chosen.entries()) {
    if (revoke !== undefined) await harness.revoke(cwd, stored);
    terminal.print(
      `${revoke === undefined ? index + 1 : 'Took back'}  ${stored.scope.padEnd(7)}  ${oneLine(stored.grant, 500)}`,
    );
  }
}

/** The list goes to stderr, since stdout is the list of what is allowed. */
async function listOrAllowDenied({ harness, terminal, cwd }: CliContext, allow: string | undefined): Promise<void> {
  const session = await harness.open('last', cwd).catch((error: unknown) => {
    if (allow !== undefined) throw error;
  });
  if (!session) return;
  try {
    const denied = deniedItems(session.events, await harness.grants(workingFolder(session)));
    if (allow === undefined) {
      if (denied.length > 0) terminal.tell('Denied in the last session. To allow one: belay consents --allow N');
      return denied.forEach(({ text }, index) => terminal.tell(indented(`${index + 1}  ${text}`)));
    }
    const chosen = denied.filter((_, index) => allow === 'all' || allow === `${index + 1}`);
    if (chosen.length === 0)
      throw new Problem('usage', `Nothing was denied as "${allow}".`, 'See the numbers with: belay consents');
    await session.execute({ type: 'allow_denied', grants: chosen.map(({ grant }) => grant) });
    for (const { text } of chosen) terminal.print(`Allowed  ${oneLine(text, 500)}`);
  } finally {
    await session.close();
  }
}

function parseQuota(text: string): number {
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  throw new Problem('usage', `--quota cannot be "${text}".`, 'Give a size in GiB, such as 5 or 0.5.');
}

async function cleanUp({ harness, terminal }: CliContext, quotaGb?: number, dryRun?: boolean): Promise<void> {
  const report = await harness.cleanUp({ quotaGb, dryRun });
  const [stopped, deleted] = dryRun ? ['Would stop', 'Would delete'] : ['Stopped', 'Deleted'];
  for (const id of report.sandboxes.stopped) terminal.print(`${stopped} the sandbox of ${id}, which had no owner`);
  for (const { name, bytes } of report.sandboxes.removed) terminal.print(`${deleted} ${name} (${formatBytes(bytes)})`);
  for (const { id, title } of report.removed) terminal.print(`${deleted} ${id}: ${title}`);
  const done = dryRun
    ? `${pluralize(report.removed.length, 'session')} would be deleted`
    : `Freed ${formatBytes(report.sandboxes.removed.reduce((sum, { bytes }) => sum + bytes, report.freedBytes))}`;
  terminal.print(`${done}. The store holds ${formatBytes(report.storeBytes)}.`);
  for (const warning of report.warnings) terminal.warn(warning);
}
