import { toProblem } from '../../../base/problem';
import { DEFAULT_IMAGE, type SandboxSpec, type StartOptions } from '../../../sandbox/backend';
import type { Host } from '../../agent/host';
import { environmentKeys } from '../../environment/config-keys';
import { projectPlan } from '../../environment/plan';
import type { Finding } from '../../protocol/findings';
import type { Settings } from '../../protocol/settings';
import { storePaths } from '../../store/home';
import { storeId } from '../../store/store-id';
import { checkGit, checkModel, checkNode, checkStore, type Outcome } from './machine';
import { checkCertificates, checkProxy } from './network';
import { checkSandbox } from './sandbox';
import { checkSessions } from './sessions';

export interface DoctorRequest extends StartOptions {
  root: string | undefined;
  /** Throws a Problem when they are wrong, which is then a finding. */
  settings(): Settings;
  onFinding(finding: Finding): void;
}

/** Checks each part that a session needs. It calls no model, and runs nothing of the project's. */
export async function examine(options: Host, request: DoctorRequest): Promise<Finding[]> {
  const { home, backend, keys, env, config } = options;
  const { root, signal } = request;
  const start = { signal, onProgress: request.onProgress };
  const findings: Finding[] = [];

  async function check(part: string, needs: string[], run: () => Promise<Outcome> | Outcome): Promise<void> {
    signal.throwIfAborted();
    const lacking = findings.find(
      (found) => needs.includes(found.part) && ['failed', 'skipped'].includes(found.status),
    );
    let finding: Finding = { part, status: 'skipped', detail: `Not checked, since it needs the ${lacking?.part}.` };
    try {
      if (!lacking) {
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

  let spec: SandboxSpec = { sessionId: 'doctor', image: DEFAULT_IMAGE };
  await check('node', [], () => checkNode(process.versions.node));
  await check('user config', [], async () => {
    spec.runtimeImage = (await config.user(environmentKeys)).runtimeImage;
    return `No mistake in ${storePaths.config(home)}`;
  });
  await check('store', [], async () => {
    const outcome = await checkStore(config);
    spec.store = storeId(home);
    return (await checkSessions(options)) ?? outcome;
  });
  await check('project config', [], async () => {
    if (root === undefined) return 'No folder is open.';
    await config.project(root, environmentKeys);
    return `No mistake in .belay/config.json of ${root}`;
  });
  await check('git', [], () => checkGit(env));
  let isLocal = false;
  await check('settings', [], () => {
    isLocal = request.settings().sandbox === 'local';
    return `The sandbox is ${isLocal ? 'local' : 'docker'}.`;
  });
  await check('model', ['settings'], () => checkModel(request.settings(), keys));
  await check('proxy', [], () => checkProxy(env, options.proxy?.()));
  await check('certificates', [], () => checkCertificates(env));
  await check('local sandbox', ['user config'], () =>
    unusedUnless(isLocal, async () => {
      const local = { project: root ?? home, toolFolders: (await config.user(environmentKeys)).localPaths };
      await backend.prepare({ ...spec, local }, start);
      if (isLocal) spec = { ...spec, local };
      return 'This machine can confine commands without Docker.';
    }),
  );
  await check('engine', [], () =>
    unusedUnless(!isLocal, async () => (await backend.upkeep?.describe(signal)) ?? 'None is needed.'),
  );
  await check('image', ['settings', 'project config', 'engine'], async () => {
    if (isLocal) return { status: 'unused', detail: 'The local sandbox needs none.' };
    const settings = request.settings();
    const { image, build } =
      root === undefined
        ? { image: settings.image ?? DEFAULT_IMAGE, build: undefined }
        : (await projectPlan(root, settings, await config.project(root, environmentKeys), env)).image;
    spec = { ...spec, image: build ? DEFAULT_IMAGE : image };
    await backend.prepare(spec, start);
    return build ? `${spec.image} is there. A session builds ${build.dockerfile}.` : `${spec.image} is there.`;
  });
  await check('sandbox', ['store', isLocal ? 'local sandbox' : 'image'], () => checkSandbox(options, spec, start));
  return findings;
}

/** The kind of sandbox that is not chosen is checked too, and what it lacks is no failure. */
async function unusedUnless(chosen: boolean, run: () => Promise<string>): Promise<Outcome> {
  if (chosen) return run();
  try {
    return { status: 'unused', detail: await run() };
  } catch (error) {
    const { message, nextStep } = toProblem(error);
    return { status: 'unused', detail: message, nextStep };
  }
}
