import { toProblem } from '../../../base/problem';
import {
  DEFAULT_IMAGE,
  type BackendInfo,
  type HostSpec,
  type SandboxSpec,
  type StartOptions,
} from '../../../sandbox/backend';
import type { Host } from '../../agent/host';
import { environmentKeys } from '../../environment/plan/config-keys';
import { projectPlan } from '../../environment/plan/plan';
import type { Finding } from '../../protocol/reports';
import type { Settings } from '../../protocol/settings';
import { storePaths } from '../../store/home';
import { storeId } from '../../store/sandboxes';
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

  const spec: SandboxSpec = { sessionId: 'doctor', image: DEFAULT_IMAGE };
  const host: HostSpec = { project: root ?? home, toolFolders: [] };
  const specFor = ({ name, capabilities }: BackendInfo): SandboxSpec => ({
    ...spec,
    backend: name,
    ...(!capabilities.images && { host }),
  });
  await check('node', [], () => checkNode(process.versions.node));
  await check('user config', [], async () => {
    const { runtimeImage, localPaths } = await config.user(environmentKeys);
    spec.runtimeImage = runtimeImage;
    host.toolFolders = localPaths;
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
  let chosen = backend.info(undefined);
  await check('settings', [], () => {
    chosen = backend.info(request.settings().sandbox);
    return `The sandbox is ${chosen.name}.`;
  });
  await check('model', ['settings'], () => checkModel(request.settings(), keys));
  await check('proxy', [], () => checkProxy(env, options.proxy?.()));
  await check('certificates', [], () => checkCertificates(env));
  // The default backend comes last, next to the image that it runs.
  for (const each of backend.all.toReversed()) {
    const { part, needs } = each.check;
    await check(part, needs, () => unusedUnless(each === chosen, () => each.check.run(specFor(each), start)));
  }
  const { images } = chosen.capabilities;
  await check('image', ['settings', 'project config', ...(images ? [chosen.check.part] : [])], async () => {
    if (!images) return { status: 'unused', detail: `The ${chosen.name} sandbox needs none.` };
    const settings = request.settings();
    const { image, build } =
      root === undefined
        ? { image: settings.image ?? DEFAULT_IMAGE, build: undefined }
        : (await projectPlan(root, settings, await config.project(root, environmentKeys), env)).image;
    spec.image = build ? DEFAULT_IMAGE : image;
    await backend.prepare(specFor(chosen), start);
    return build ? `${spec.image} is there. A session builds ${build.dockerfile}.` : `${spec.image} is there.`;
  });
  await check('sandbox', ['store', images ? 'image' : chosen.check.part], () =>
    checkSandbox(options, specFor(chosen), start),
  );
  return findings;
}

/** A backend that is not chosen is checked too, and what it lacks is no failure. */
async function unusedUnless(chosen: boolean, run: () => Promise<string>): Promise<Outcome> {
  if (chosen) return run();
  try {
    return { status: 'unused', detail: await run() };
  } catch (error) {
    const { message, nextStep } = toProblem(error);
    return { status: 'unused', detail: message, nextStep };
  }
}
