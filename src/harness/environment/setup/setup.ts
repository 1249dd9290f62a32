import type { SandboxSpec, StartOptions } from '../../../sandbox/backend';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { EnvironmentContext, Prepared } from '../context';
import { Network } from '../network/network';
import { installDependencies, type Installation } from './dependencies';
import { withPackages } from './packages';

/** Installs what the user has agreed to: system packages in the image, and the project's dependencies in the copy. */
export class Setup {
  private last: { sandbox: Sandbox; prepared: Prepared } | undefined;

  constructor(
    private readonly context: EnvironmentContext,
    private readonly network: Network,
    private readonly warn: (text: string) => void,
  ) {}

  async addPackages({ plan, spec, backend }: Prepared, options: StartOptions): Promise<SandboxSpec> {
    if (plan.packages.length === 0) return spec;
    const { context } = this;
    // The session's own guest may still run, and gains nothing from this one's access.
    const online = async <Result>(sandbox: Sandbox, action: () => Promise<Result>): Promise<Result> => {
      const network = new Network(context, this.warn);
      try {
        await network.prepare({ allowHosts: plan.allowHosts, forward: [], services: {} }, options.signal);
        await network.equip(sandbox);
        return await network.withPublicAccess(action);
      } finally {
        await network.close();
      }
    };
    return withPackages({ context, backend, online }, spec, plan.packages, options);
  }

  /** Call before each use of a sandbox. It looks once per turn and guest. */
  async install(prepared: Prepared, installation: Installation): Promise<void> {
    const { sandbox } = installation;
    const { setup } = prepared.plan;
    if (!setup || (this.last?.sandbox === sandbox && this.last.prepared === prepared)) return;
    this.last = { sandbox, prepared };
    await installDependencies({ ...installation, prepared, context: this.context, network: this.network }, setup);
  }
}
