import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import tls from 'node:tls';
import { promisify } from 'node:util';
import { userCertificates } from '../../../base/files/certificates';
import type { Project } from '../../../base/files/project';
import { realPath } from '../../../base/files/host-paths';
import { findHostProgram } from '../../../base/files/host-programs';
import { folderAlone } from '../../../base/files/project';
import { Problem, toProblem } from '../../../base/problem';
import {
  DEFAULT_IMAGE,
  type BackendInfo,
  type HostSpec,
  type SandboxSpec,
  type StartOptions,
} from '../../../sandbox/backend';
import { connectGuest } from '../../../sandbox/wire/connect';
import type { HarnessOptions, Host } from '../../agent/host';
import { upstreamFor, type ProxySetting } from '../../../base/network/upstream-proxy';
import { checkCommands } from '../../environment/plan/check-commands';
import { environmentKeys } from '../../environment/plan/config-keys';
import { describePlan, projectPlan, type Plan } from '../../environment/plan/plan';
import { Secrets } from '../../environment/secrets';
import { openProvider } from '../../llm/providers/open-provider';
import { resolveServer } from '../../llm/providers/server';
import type { KeySource } from '../../llm/providers/provider';
import { runtimesProbe } from '../../environment/setup/toolchain';
import { SET_UP_OFFER, untestedLine } from '../../protocol/checks';
import { parseModel } from '../../protocol/providers';
import type { DoctorFinding } from '../../protocol/reports';
import type { Settings } from '../../protocol/settings';
import { formatBytes, formatList, pluralize } from '../../protocol/wording';
import { cleanUpKeys, requireStoreSpace } from '../../session/clean-up';
import { healFromFolder } from '../../session/heal';
import { loadSession, storedSessionIds, summaryOf } from '../../session/stored-session';
import { chooseProject } from '../../session/whole-repository';
import { ConfigFiles } from '../../store/config/config-files';
import { storeSize } from '../../store/disk-space';
import { openStore, storeFailure, storePaths } from '../../store/home';
import { storeId, withOwnerClaims } from '../../store/sandboxes';
import { workspaceFold } from '../../workspace/state/folds';
import type { LostFiles } from '../../workspace/trees/trees';
import { WorkerClient } from '../../workspace/worker/client';

const OLDEST_NODE = 20;
const LOW_SPACE_BYTES = 1024 ** 3;
/** Stands for any host that NO_PROXY does not cover. It is never contacted. */
const SOME_HOST = { host: 'host.invalid', port: 443 };
const PROBE_TIMEOUT_MS = 30_000;
/** Loopback, and the inactive tunnel interfaces that some kernels put in every network namespace. */
const HARMLESS_INTERFACE = /^(lo|(tunl|gre|gretap|erspan|ip_vti|ip6_vti|sit|ip6tnl|ip6gre)0)$/;
const PROBE_COMMAND = 'echo written >probe && cat probe && if [ -e /proc/net/dev ]; then cat /proc/net/dev; fi';

export interface DoctorRequest extends StartOptions {
  root: string | undefined;
  /** Throws a Problem if the settings are invalid, which is then reported as a finding. */
  settings(): Settings;
  onFinding(finding: DoctorFinding): void;
}

/** `belay doctor`: checks each part that a session needs. It calls no model, and runs nothing of the project's. */
export async function runDoctor(host: Host, request: DoctorRequest): Promise<DoctorFinding[]> {
  const { home, backend, keys, env, config } = host;
  const { root, signal } = request;
  const start = { signal, onProgress: request.onProgress, onWait: request.onWait };
  const findings: DoctorFinding[] = [];

  async function check(part: string, needs: string[], run: () => Promise<Outcome> | Outcome): Promise<void> {
    signal.throwIfAborted();
    const unmet = findings.find((found) => needs.includes(found.part) && ['failed', 'skipped'].includes(found.status));
    let finding: DoctorFinding = { part, status: 'skipped', detail: `Not checked, since it needs the ${unmet?.part}.` };
    try {
      if (!unmet) {
        const outcome = await run();
        finding = typeof outcome === 'string' ? { part, status: 'ok', detail: outcome } : { part, ...outcome };
      }
    } catch (error) {
      signal.throwIfAborted();
      const { message, nextStep } = toProblem(error);
      finding = { part, status: 'failed', detail: message, nextStep };
    }
    findings.push(finding);
    request.onFinding(finding);
  }

  // Unless the user has said no to it, a subfolder's session is expected to get the whole repository.
  const projectAt = (folder: string): Promise<Project> => chooseProject(host, realPath(folder), { trustProject: true });
  const spec: SandboxSpec = { sessionId: 'doctor', image: DEFAULT_IMAGE };
  const hostSpec: HostSpec = { project: root ?? home, toolFolders: [] };
  const specFor = ({ name, capabilities }: BackendInfo): SandboxSpec => ({
    ...spec,
    backend: name,
    ...(!capabilities.images && { host: hostSpec }),
  });
  await check('node', [], () => checkNode(process.versions.node));
  await check('user config', [], async () => {
    const { runtimeImage, localPaths } = await config.user(environmentKeys);
    spec.runtimeImage = runtimeImage;
    hostSpec.toolFolders = localPaths;
    return `No errors in ${storePaths.config(home)}`;
  });
  await check('store', [], async () => {
    const outcome = await checkStore(config);
    spec.store = storeId(home);
    return (await checkSessions(host)) ?? outcome;
  });
  await check('project config', [], async () => {
    if (root === undefined) return 'No folder is open.';
    await config.folders(await projectAt(root), environmentKeys);
    return `No errors in .belay/config.json of ${root}`;
  });
  await check('git', [], () => checkGit(env));
  let chosen = backend.info(undefined);
  await check('settings', [], () => {
    chosen = backend.info(request.settings().sandbox);
    return `The sandbox is ${chosen.name}.`;
  });
  await check('model', ['settings'], () => checkModel(request.settings(), keys));
  await check('proxy', [], () => checkProxy(env, host.proxy?.()));
  await check('certificates', [], () => checkCertificates(env));
  // Reversed, so that the default backend is reported last, just above the check of its image.
  for (const each of backend.all.toReversed()) {
    const { part, needs, leavesMachine } = each.check;
    if (leavesMachine && each !== chosen) continue;
    await check(part, needs, () => checkBackend(each === chosen, () => each.check.run(specFor(each), start)));
  }
  let plan: Plan | undefined;
  /** What will run in the image that is checked here. Empty if a session builds another on top of it. */
  let plannedCommands = '';
  await check('plan', ['settings', 'project config'], async () => {
    if (root === undefined) return { status: 'unused', detail: 'No folder is open.' };
    const [settings, project] = [request.settings(), await projectAt(root)];
    plan = await projectPlan(project, settings, await config.folders(project, environmentKeys), env);
    const { commands, untested } = await checkCommands({ config, ...project }, settings.checks);
    const setup = `Setup: ${plan.setup ?? 'none'}`;
    const gap = untestedLine({ untested });
    const remarks = [
      ...plan.warnings,
      ...(gap ? [gap] : []),
      ...(project.folder ? [`This is with the whole repository, ${project.root}.`] : []),
    ];
    const detail = [...describePlan(plan, commands), setup, ...remarks].join('\n');
    const isImageFinal = !plan.image.build && !plan.image.features && plan.packages.length === 0;
    if (isImageFinal) plannedCommands = [plan.setup, ...commands].join('\n');
    if (commands.length > 0 && !gap) return plan.warnings.length > 0 ? { status: 'warning', detail } : detail;
    return {
      status: 'warning',
      detail,
      nextStep: `List the commands that test it under \`checks\` in .belay/config.json. ${SET_UP_OFFER}`,
    };
  });
  const { images } = chosen.capabilities;
  await check('image', ['plan', ...(images ? [chosen.check.part] : [])], async () => {
    if (!images) return { status: 'unused', detail: `The ${chosen.name} sandbox needs none.` };
    const { image, build, features = [] } = plan?.image ?? { image: request.settings().image ?? DEFAULT_IMAGE };
    spec.image = build ? DEFAULT_IMAGE : image;
    await backend.prepare(specFor(chosen), start);
    const built = [...(build ? [build.dockerfile] : []), ...features.map(({ id }) => id)];
    const untried = built.length > 0 ? ` A session builds ${formatList(built)}, which was not tried here.` : '';
    return `${spec.image} is ${chosen.check.leavesMachine ? 'pulled when a sandbox starts' : 'there'}.${untried}`;
  });
  await check('sandbox', ['store', images ? 'image' : chosen.check.part], async () => {
    const { detail, lacks } = await checkSandbox(host, specFor(chosen), plannedCommands, start);
    if (lacks.length > 0)
      return {
        status: 'warning',
        detail: `${detail} It has no ${formatList(lacks)} on its PATH, which the setup or the checks need.`,
        nextStep: `Choose an \`image\` in .belay/config.json that has it. ${SET_UP_OFFER}`,
      };
    const missing = await backend.missingLimits?.(specFor(chosen), signal);
    return missing ? { ...missing, status: 'warning', detail: `${detail} ${missing.detail}` } : detail;
  });
  return findings;
}

/** A backend that is not chosen is checked too, but is reported as unused whatever the result. */
async function checkBackend(isChosen: boolean, run: () => Promise<string>): Promise<Outcome> {
  if (isChosen) return run();
  try {
    return { status: 'unused', detail: await run() };
  } catch (error) {
    const { message, nextStep } = toProblem(error);
    return { status: 'unused', detail: message, nextStep };
  }
}

/** What a check found, in words. A plain string means that all is well. A check that fails throws a Problem. */
type Outcome = string | { status: 'warning' | 'unused'; detail: string; nextStep?: string };

function checkNode(version: string): Outcome {
  if (parseInt(version, 10) >= OLDEST_NODE) return `Node ${version}`;
  throw new Problem('config', `Node ${version} is too old.`, `Install Node ${OLDEST_NODE} or later.`);
}

async function checkStore(files: ConfigFiles): Promise<Outcome> {
  const { home } = files;
  openStore(home);
  const probe = join(home, `probe-${process.pid}`);
  try {
    writeFileSync(probe, 'probe');
    rmSync(probe);
  } catch (error) {
    throw storeFailure(`write to ${home}`, error);
  }
  const config = await files.user(cleanUpKeys).catch(() => undefined);
  if (config) requireStoreSpace(home, config.storeLimitGb);
  const { bavail, bsize } = statfsSync(home);
  const detail = `${home} is writable and holds ${formatBytes(storeSize(home))}, with ${formatBytes(bavail * bsize)} free.`;
  if (bavail * bsize >= LOW_SPACE_BYTES) return detail;
  return {
    status: 'warning',
    detail,
    nextStep:
      'Run "Belay: Free Disk Space" (in a terminal: belay gc), delete other files, or set BELAY_HOME to another disk.',
  };
}

async function checkGit(env: NodeJS.ProcessEnv): Promise<Outcome> {
  const git = findHostProgram('git', env);
  const options = { env: git?.env, cwd: homedir(), timeout: 10_000, windowsHide: true };
  const version = git && (await promisify(execFile)(git.file, ['--version'], options).catch(() => undefined));
  if (version) return version.stdout.trim();
  const detail = 'git does not run, so Belay cannot see a switch of branch, or which files are tracked.';
  return { status: 'warning', detail, nextStep: 'Install git, and put it on the PATH.' };
}

async function checkModel(settings: Settings, keys: KeySource): Promise<Outcome> {
  await openProvider(settings, keys);
  const { provider } = parseModel(settings.model);
  if (provider.format === 'editor') return `${settings.model}, which needs no key. No request was sent.`;
  const { key, token, baseUrl } = await resolveServer(provider, settings.baseUrl, keys);
  const byCommand = (await keys.connection?.(provider))?.keyCommand && (await token?.get());
  const without = byCommand
    ? 'with a key from your command'
    : provider.login
      ? "with the cloud's login"
      : 'with no key';
  return `${settings.model} at ${baseUrl}, ${key ? 'with a key' : without}. No request was sent.`;
}

/** Never quotes the proxy's URL, which may hold a password. */
function checkProxy(env: NodeJS.ProcessEnv, setting: ProxySetting | undefined): Outcome {
  const routes = (['https', 'http'] as const).flatMap((scheme) => {
    try {
      const proxy = upstreamFor(SOME_HOST, scheme, env, setting);
      return proxy ? [`${scheme} goes through ${proxy.host}:${proxy.port}`] : [];
    } catch {
      const source = setting?.url ? 'the setting http.proxy' : `${scheme.toUpperCase()}_PROXY`;
      const nextStep = `Set ${source} to an address such as http://proxy.example.com:3128.`;
      throw new Problem('config', `Your proxy for ${scheme} is not an http:// or https:// address.`, nextStep);
    }
  });
  return routes.length === 0 ? 'None is set.' : `${routes.join(', and ')}. It was not contacted.`;
}

async function checkCertificates(env: NodeJS.ProcessEnv): Promise<Outcome> {
  const faults: string[] = [];
  const certificates = await userCertificates(env, (fault) => faults.push(fault));
  if (faults.length > 0)
    throw new Problem(
      'config',
      faults.join(' '),
      "Name your company's CA certificate there, in PEM form, or unset it.",
    );
  if (env.NODE_TLS_REJECT_UNAUTHORIZED === '0') {
    const detail = "NODE_TLS_REJECT_UNAUTHORIZED is 0, so your key goes to any server that poses as the model's.";
    return { status: 'warning', detail, nextStep: "Unset it, and name your company's CA in NODE_EXTRA_CA_CERTS." };
  }
  const added = pluralize(certificates.length, 'certificate');
  return process.platform === 'linux' || 'getCACertificates' in tls
    ? `The system's store, NODE_EXTRA_CA_CERTS and SSL_CERT_FILE add ${added}.`
    : `NODE_EXTRA_CA_CERTS and SSL_CERT_FILE add ${added}. Reading the system's store needs Node 22.15 or later.`;
}

/** Starts a sandbox that belongs to no session, runs a command in it, and deletes it. */
async function checkSandbox(
  { home, backend }: HarnessOptions,
  wanted: SandboxSpec,
  plannedCommands: string,
  options: StartOptions,
): Promise<{ detail: string; lacks: string[] }> {
  const spec = { ...wanted, sessionId: `doctor-${randomBytes(5).toString('hex')}` };
  try {
    const link = await withOwnerClaims(backend, home).start(spec, options);
    const sandbox = await connectGuest(link);
    const { exitCode, head } = await sandbox
      .run(
        {
          command: `${PROBE_COMMAND} && { ${runtimesProbe(plannedCommands)} true; }`,
          timeoutMs: PROBE_TIMEOUT_MS,
          background: false,
        },
        { signal: options.signal, onOutput() {} },
      )
      .finally(() => sandbox.close());
    if (exitCode !== 0 || !head.startsWith('written\n')) {
      const message = `The sandbox started, but could not write a file and read it: ${head.trim().slice(0, 300)}`;
      throw new Problem('sandbox_failed', message, 'Check that the image has sh and cat, and that the disk has room.');
    }
    const lacks = [...new Set(head.match(/(?<=^lacks )\w+/gm))];
    if (link.cutOffBy)
      return { detail: `It ran a command, and has shown that it is cut off by ${link.cutOffBy}.`, lacks };
    const interfaces = [...head.matchAll(/^\s*(\S+):/gm)].map(([, name = '']) => name);
    const outward = interfaces.filter((name) => !HARMLESS_INTERFACE.test(name));
    if (outward.length > 0) {
      const message = `The sandbox has a way to the network that Belay did not give it: ${outward.join(', ')}.`;
      throw new Problem('sandbox_failed', message, 'Use an engine that honours `--network none`.');
    }
    return {
      detail:
        interfaces.length > 0 ? 'It ran a command, and has no network interface but loopback.' : 'It ran a command.',
      lacks,
    };
  } finally {
    // If this fails, the next clean-up removes the sandbox, since it belongs to no session.
    await backend.remove(spec.sessionId).catch(() => undefined);
  }
}

/**
 * Verifies the stored files of each session that has pending changes, and of each folder's newest session. Lost files
 * are restored from the user's folders where possible. Returns undefined if nothing was damaged.
 */
async function checkSessions(host: Host): Promise<Outcome | undefined> {
  const { home, assets } = host;
  const summaries = storedSessionIds(home)
    .map((id) => summaryOf(home, id))
    .sort((a, b) => b.updatedAt - a.updatedAt);
  const sessions = summaries
    .filter(
      ({ root, pendingFiles }, at) => pendingFiles > 0 || summaries.findIndex((other) => other.root === root) === at,
    )
    .filter(({ status }) => status !== 'damaged')
    .map(({ id, root }) => {
      const { log } = loadSession(home, id);
      const { base, proposed } = log.fold(workspaceFold);
      return { id, root, trees: [base, proposed], hasDamagedLog: log.damage.length > 0 };
    });
  const worker = new WorkerClient(assets, home);
  const withLosses = async (candidates: typeof sessions): Promise<typeof sessions> => {
    const lost =
      candidates.length > 0
        ? await worker.run(
            'findLostFiles',
            candidates.flatMap(({ trees }) => trees),
          )
        : [];
    const isLoss = ({ lacksListing, files }: LostFiles): boolean => lacksListing || files.length > 0;
    return candidates.filter((_, at) => lost.slice(2 * at, 2 * at + 2).some(isLoss));
  };
  try {
    const affected = await withLosses(sessions);
    for (const root of new Set(affected.map((session) => session.root)))
      if (existsSync(root)) await healFromFolder({ home, root, worker }, new Secrets(host, folderAlone(root)));
    const ids = (await withLosses(affected)).map(({ id }) => id);
    if (ids.length > 0)
      throw new Problem(
        'store_failed',
        `The store has lost files of ${pluralize(ids.length, 'session')}, and your folders have no copy: ${formatList(ids, ids.length, 10)}.`,
        'Open each session (in a terminal: belay status ID), which fetches its pending files from its sandbox, or delete it (in a terminal: belay rm ID).',
      );
    const damaged = [
      ...summaries.filter(({ status }) => status === 'damaged'),
      ...sessions.filter(({ hasDamagedLog }) => hasDamagedLog),
    ];
    if (damaged.length > 0) {
      const detail = `These sessions have a damaged log: ${formatList(
        damaged.map(({ id }) => id),
        damaged.length,
        10,
      )}.`;
      return {
        status: 'warning',
        detail,
        nextStep:
          'Open each to see which lines are damaged (in a terminal: belay status ID), or delete it (in a terminal: belay rm ID).',
      };
    }
    if (affected.length === 0) return undefined;
    const detail = `Files of ${pluralize(affected.length, 'session')} were lost or damaged in the store, and are now restored from your folders.`;
    return {
      status: 'warning',
      detail,
      nextStep: 'If this happens again, check the disk, and what else writes to the store.',
    };
  } finally {
    await worker.close();
  }
}
