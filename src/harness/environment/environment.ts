import { hashBytes } from '../../base/files/entry';
import type { SandboxSpec, StartOptions } from '../../sandbox/backend';
import type { Backends } from '../../sandbox/backends';
import type { Settings } from '../protocol/settings';
import { warnOnce } from '../store/event-log';
import { claiming, storeId } from '../store/sandboxes';
import { WorkingCopy, type UnusedGuest } from '../workspace/copy/working-copy';
import { consentItems, filterPlan } from './agree';
import { fitToBackend, noteBackend, noteWhatIsMissing } from './capabilities';
import { environmentKeys } from './config-keys';
import { Consents } from './consent/consents';
import type { EnvironmentContext, Prepared } from './context';
import { Network } from './network/network';
import { deniedHosts, gatherRules } from './permission-rules';
import { projectPlan, withUsersOwn, type Plan } from './plan';
import { Provisions } from './provisions';
import { Secrets } from './secrets';
import { SessionImage } from './session-image';
import type { DependencyParts, Installation } from './setup/dependencies';
import { withDetectedSetup } from './setup/plan-setup';
import { Setup } from './setup/setup';

interface CopyOptions {
  /** False for a sandbox whose user runs setup and places the included files itself. */
  supplies?: boolean;
  /** Offers a guest of this spec that was started before the session was. */
  unused?(spec: SandboxSpec, options: StartOptions): Promise<UnusedGuest | undefined>;
}

/** Turns a project's files and the user's answers into a sandbox in which the project can be built and tested. */
export class Environment {
  readonly copy: WorkingCopy;
  readonly secrets: Secrets;
  readonly consents: Consents;
  readonly provisions: Provisions;
  readonly network: Network;
  /** The setup command that the project asks for and the user has not agreed to. */
  refusedSetup: string | undefined;
  /** All such things, in a word or two each. */
  refused: string[] = [];
  private readonly setup: Setup;
  private readonly image: SessionImage;
  private prepared: Prepared | undefined;

  constructor(
    private readonly context: EnvironmentContext,
    private readonly backend: Backends,
    { supplies = true, unused }: CopyOptions = {},
  ) {
    this.secrets = context.secrets;
    this.consents = context.consents;
    this.copy = new WorkingCopy(context.workspace, {
      backend: claiming(backend, context.workspace.home),
      unused,
      initialize: async (sandbox) => {
        await this.provisions.setVariables(sandbox);
        await this.network.equip(sandbox);
      },
      runSetup: async (sandbox, signal, checkpoint) => {
        if (supplies) await this.supply({ sandbox, signal, checkpoint });
      },
      onProgress: (progress) => context.show({ type: 'progress', progress }),
    });
    this.image = new SessionImage(context.workspace);
    this.provisions = new Provisions(context);
    this.network = new Network(context, (text) => this.warnOnce(text));
    this.setup = new Setup(context, this.network, (text) => this.warnOnce(text));
  }

  /** As agreed for the last turn. */
  get plan(): Plan | undefined {
    return this.prepared?.plan;
  }

  /** Changes whenever a sandbox would be set up in another way. */
  get fingerprint(): string {
    const { spec, plan } = this.prepared ?? {};
    const image = [spec?.image, spec?.build?.context?.id, spec?.build?.text, spec?.build?.args, spec?.user, spec?.host];
    return hashBytes(
      JSON.stringify([image, plan?.setup, plan?.variables, plan?.services, plan?.include, plan?.forward]),
    );
  }

  get hasSetup(): boolean {
    return this.prepared?.plan.setup !== undefined;
  }

  /** Runs before each turn's first request. A sandbox is kept for as long as the spec stays the same. */
  async prepare(
    { settings, trustProject }: { settings: Settings; trustProject?: boolean },
    options: StartOptions,
  ): Promise<SandboxSpec> {
    const { sessionId, workspace } = this.context;
    const config = await workspace.config.user(environmentKeys);
    const project = await workspace.config.project(workspace.root, environmentKeys);
    const asked = await projectPlan(workspace.root, settings, project, this.context.env);
    const chosen = this.backend.info(settings.sandbox);
    const detected = await withDetectedSetup(workspace.root, asked, project, {
      name: this.image.nameFor(asked),
      hasOneLanguage: chosen.capabilities.images && asked.origin?.guessed,
    });
    const wanted = fitToBackend(detected, chosen, workspace.root, config);
    // A script that goes on with a session keeps the setup that has run in it, which checks need too.
    const hasRun = workspace.log.all.some((event) => event.type === 'setup_started' && event.command === wanted.setup);
    const { consents } = this.context;
    const setupItems = consentItems(wanted).filter(({ grant }) => grant.startsWith('setup '));
    const isSetupConfined = !trustProject && hasRun && !consents.canAsk && !(await consents.allows(setupItems));
    const agreed = trustProject
      ? filterPlan(wanted, () => true)
      : await this.agree(isSetupConfined ? { ...wanted, setup: undefined } : wanted, options.signal);
    if (isSetupConfined) agreed.setup = wanted.setup;
    this.refusedSetup = agreed.setup === undefined ? wanted.setup : undefined;
    const granted = new Set(consentItems(agreed).map(({ grant }) => grant));
    this.refused = consentItems(wanted).flatMap(({ grant }) =>
      granted.has(grant) ? [] : grant.split(' ', 2).join(' '),
    );
    noteWhatIsMissing(workspace.log, detected, agreed, chosen);
    const plan = withUsersOwn(agreed, settings, config);
    for (const warning of plan.warnings) this.warnOnce(warning);
    this.network.denied = deniedHosts(gatherRules(settings, config, project));
    await this.network.prepare(plan, options.signal);
    const image = await this.image.settle(plan, options);
    const plain: SandboxSpec = {
      backend: chosen.name,
      sessionId,
      store: storeId(workspace.home),
      ...image,
      runtimeImage: config.runtimeImage,
    };
    await this.backend.prepare(plain, options);
    const spec = await this.setup.addPackages({ plan, spec: plain, backend: this.backend }, options);
    this.prepared = { plan, isSetupConfined, spec, backend: this.backend };
    noteBackend(workspace.log, chosen);
    await this.provisions.prepare(this.prepared, (text) => this.warnOnce(text));
    return spec;
  }

  /** The same plan for a second sandbox within this turn, with no question asked again. */
  async sibling(
    own: Pick<EnvironmentContext, 'sessionId' | 'workspace' | 'record' | 'show'>,
    signal: AbortSignal,
    options?: Pick<CopyOptions, 'supplies'>,
  ): Promise<{ environment: Environment; spec: SandboxSpec }> {
    if (!this.prepared) throw new Error('a second sandbox was asked for before the turn was prepared');
    const environment = new Environment({ ...this.context, ...own }, this.backend, options);
    const spec = { ...this.prepared.spec, sessionId: own.sessionId };
    environment.prepared = { ...this.prepared, spec };
    environment.network.denied = this.network.denied;
    await environment.network.prepare(this.prepared.plan, signal);
    await environment.provisions.prepare(environment.prepared, (text) => this.warnOnce(text));
    return { environment, spec };
  }

  /** Ends the guest and its network. The sandbox's files stay. */
  async close(): Promise<void> {
    await this.copy.disconnect();
    await this.network.close();
  }

  /** Deletes a sandbox that `sibling` made. */
  removeSibling(id: string): Promise<void> {
    return this.backend.remove(id);
  }

  /** Runs before each use of a sandbox. Included files come after setup, so that none can get into its cache. */
  private async supply(installation: Installation): Promise<void> {
    const { sandbox, signal } = installation;
    if (this.prepared) await this.setup.install(this.prepared, installation);
    if (!sandbox.closed && !signal.aborted) await this.provisions.supply(sandbox, signal);
  }

  /** For a caller that runs the steps of setup itself, in place of `supply`. */
  dependencyParts(installation: Installation): DependencyParts {
    if (!this.prepared) throw new Error('setup was asked for before the turn was prepared');
    return { ...installation, prepared: this.prepared, context: this.context, network: this.network };
  }

  private async agree(wanted: Plan, signal: AbortSignal): Promise<Plan> {
    const items = consentItems(wanted);
    if (items.length === 0) return wanted;
    const question = 'Set up the sandbox as this project asks?';
    const allowed = await this.context.consents.obtain(
      { kind: 'project', question, items, choices: ['project', 'deny'] },
      signal,
    );
    return filterPlan(wanted, ({ grant }) => allowed.has(grant));
  }

  private warnOnce(text: string): void {
    warnOnce(this.context.workspace.log, [text]);
  }
}
