import type { SandboxSpec, StartOptions } from '../../../sandbox/backend';
import type { Backends } from '../../../sandbox/backends';
import { filterPlan } from '../../environment/agree';
import { fitToBackend } from '../../environment/capabilities';
import { environmentKeys } from '../../environment/config-keys';
import { storedGrants } from '../../environment/consent/grants';
import type { EnvironmentContext, Prepared } from '../../environment/context';
import { Network } from '../../environment/network/network';
import { deniedHosts, gatherRules } from '../../environment/permission-rules';
import { projectPlan, withUsersOwn } from '../../environment/plan';
import { Provisions } from '../../environment/provisions';
import { SessionImage } from '../../environment/session-image';
import { cacheOwner, type Installation } from '../../environment/setup/dependencies';
import { Setup } from '../../environment/setup/setup';
import { storeId } from '../../store/sandboxes';
import type { TurnFacts } from './actions';

/** The log decides on setup, and the replay's own flags on the network. */
const NOT_FROM_THE_PROJECT = /^(setup|allowHosts|forward) /;

export interface Permissions {
  /** The session's own folder, which may be gone. It is only read, for included files. */
  project: string;
  allowHosts: string[];
  trustProject: boolean;
}

/** A replay's counterpart of `Environment`: the recorded project's sandbox, with no question asked and no way out. */
export class Surroundings {
  readonly network: Network;
  readonly provisions: Provisions;
  private readonly setup: Setup;
  private readonly image: SessionImage;
  private prepared: Prepared | undefined;
  private setupCommand: string | undefined;

  constructor(
    private readonly context: EnvironmentContext,
    private readonly backend: Backends,
    private readonly permissions: Permissions,
    private readonly warn: (text: string) => void,
  ) {
    this.network = new Network(context, warn);
    this.setup = new Setup(context, this.network, warn);
    this.image = new SessionImage(context.workspace);
    this.provisions = new Provisions({ ...context, workspace: { ...context.workspace, root: permissions.project } });
  }

  async prepare({ settings, image: recorded, hadPackages }: TurnFacts, options: StartOptions): Promise<SandboxSpec> {
    const { sessionId, workspace, env } = this.context;
    const { home, root } = workspace;
    const { project, allowHosts, trustProject } = this.permissions;
    const [config, own] = await Promise.all([
      workspace.config.user(environmentKeys),
      workspace.config.project(root, environmentKeys),
    ]);
    const asked = await projectPlan(root, settings, own, env);
    const granted = new Set((await storedGrants(home, project)).map(({ grant }) => grant));
    const chosen = this.backend.info(settings.sandbox);
    const wanted = fitToBackend(asked, chosen, project, config);
    const agreed = filterPlan(wanted, ({ grant, text }) => {
      if (NOT_FROM_THE_PROJECT.test(grant)) return false;
      if (trustProject || granted.has(grant) || (hadPackages && grant.startsWith('packages '))) return true;
      this.warn(`Left out, as it needs your consent (--trust-project gives it): ${text}`);
      return false;
    });
    const plan = { ...withUsersOwn(agreed, settings, config), allowHosts, setup: this.setupCommand };
    this.network.denied = deniedHosts(gatherRules(settings, config, own));
    await this.network.prepare(plan, options.signal);

    const image = await this.image.settle(plan, options);
    if (plan.origin?.guessed && recorded) image.image = recorded;
    const plain = {
      backend: chosen.name,
      sessionId,
      store: storeId(home),
      ...image,
      runtimeImage: config.runtimeImage,
    };
    await this.backend.prepare(plain, options);
    const spec = await this.setup.addPackages({ plan, spec: plain, backend: this.backend }, options);
    this.prepared = { plan, spec, backend: this.withSessionsCache() };
    await this.provisions.prepare(this.prepared, this.warn);
    return spec;
  }

  /** It runs with the next use of the sandbox. */
  useSetup(setup: string | undefined): void {
    this.setupCommand = setup;
    this.prepared &&= { ...this.prepared, plan: { ...this.prepared.plan, setup } };
  }

  async supply(installation: Installation): Promise<void> {
    const { sandbox, signal } = installation;
    if (this.prepared) await this.setup.install(this.prepared, installation);
    if (!sandbox.closed && !signal.aborted) await this.provisions.supply(sandbox, signal);
  }

  /** Setup starts from the cache that the session itself used, and adds to none. */
  private withSessionsCache(): Backends {
    const { setupCache } = this.backend;
    const project = cacheOwner(this.context.workspace.home, this.permissions.project);
    return {
      ...this.backend,
      setupCache: setupCache && {
        save: () => Promise.resolve(),
        restore: (spec, name, signal) => setupCache.restore(spec, { ...name, project }, signal),
      },
    };
  }
}
