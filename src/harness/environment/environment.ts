import { hashBytes } from '../../base/files/entry';
import type { BackendInfo, SandboxSpec, StartOptions } from '../../sandbox/backend';
import type { Backends } from '../../sandbox/backends';
import type { Sandbox } from '../../sandbox/sandbox';
import { routeTo } from '../llm/providers/route';
import { deniedItems, grantLabel, type ConsentItem, type ConsentQuestion } from '../protocol/questions';
import type { Settings } from '../protocol/settings';
import type { FolderConfigs } from '../store/config/config-files';
import { warnOnce, type EventLog } from '../store/event-log';
import { storeId, withOwnerClaims } from '../store/sandboxes';
import { WorkingCopy } from '../workspace/copy/working-copy';
import { Consents } from './consents';
import { placeExtraFolders } from './extra-folders';
import { SandboxExtras } from './extras';
import { Network, type NetworkContext } from './network/network';
import { checkCommands } from './plan/check-commands';
import { environmentKeys, type ProjectConfig, type UserConfig } from './plan/config-keys';
import { consentItems, filterPlan } from './plan/consent-items';
import { deniedHosts, gatherRules } from './plan/permission-rules';
import { describePlan, fitToBackend, imageName, projectPlan, withUserSettings, type Plan } from './plan/plan';
import { addressesOf, hostNamesOf, withoutComposeServices } from './plan/services';
import { Secrets } from './secrets';
import { SessionImage } from './session-image';
import { addedPackages, withAddedPackages } from './setup/added-packages';
import {
  installDependencies,
  installPackages,
  type DependencyParts,
  type Installation,
  type PreparedPlan,
} from './setup/setup';
import { runStartCommands } from './setup/start-command';

/** What an environment needs from its session. */
interface EnvironmentContext extends NetworkContext {
  sessionId: string;
  consents: Consents;
  secrets: Secrets;
}

interface EnvironmentOptions extends Pick<StartOptions, 'onWait' | 'onLost'> {
  autoSetup?: boolean;
  /** The folder from which included files are read. By default, the workspace's root. */
  includeRoot?: string;
  /** Runs work under the lock of the workspace's log. By default, the caller holds that all the time. */
  withLock?: (work: () => Promise<void>) => Promise<void>;
  /** By default, each warning is logged once. */
  warn?: (text: string) => void;
}

/** What the settings, the config files and the project's own files ask for, before the user has agreed to any of it. */
interface Requested {
  plan: Plan;
  backend: BackendInfo;
  settings: Settings;
  user: UserConfig;
  configs: FolderConfigs<ProjectConfig>;
}

/** Turns a project's files and the user's answers into a sandbox in which the project can be built and tested. */
export class Environment {
  readonly copy: WorkingCopy;
  readonly secrets: Secrets;
  readonly consents: Consents;
  readonly network: Network;
  readonly extras: SandboxExtras;
  /**
   * Whether setup and `extras.install` run automatically before the sandbox is used. If false, the caller runs them.
   */
  autoSetup: boolean;
  /** What the project asks for and the user has not agreed to: a short name for each item, and the setup command. */
  refused: { items: string[]; setupCommand?: string } = { items: [] };
  /** What features will ask the user about in a turn, so that the project's one question can cover it too. */
  readonly consentSources: (() => Promise<ConsentItem[]>)[] = [];
  private readonly image: SessionImage;
  private readonly warn: (text: string) => void;
  private prepared: PreparedPlan | undefined;
  private lastSetup: { sandbox: Sandbox; prepared: PreparedPlan } | undefined;
  private lastStarted: Sandbox | undefined;

  constructor(
    private readonly context: EnvironmentContext,
    private readonly backend: Backends,
    {
      autoSetup = true,
      includeRoot = context.workspace.root,
      withLock = (work) => work(),
      warn,
      onWait,
      onLost,
    }: EnvironmentOptions = {},
  ) {
    const { workspace } = context;
    this.secrets = context.secrets;
    this.consents = context.consents;
    this.autoSetup = autoSetup;
    this.warn = warn ?? ((text) => warnOnce(workspace.log, [text]));
    this.image = new SessionImage(workspace);
    this.extras = new SandboxExtras(context, backend, includeRoot);
    this.network = new Network(context, this.warn);
    this.copy = new WorkingCopy(workspace, {
      backend: withOwnerClaims(backend, workspace.home),
      withLock,
      onWait,
      onLost,
      initialize: async (sandbox) => {
        await this.extras.setVariables(sandbox);
        await this.network.attach(sandbox);
      },
      runSetup: async (sandbox, signal, checkpoint) => {
        if (this.autoSetup) await this.runSetup({ sandbox, signal, checkpoint });
      },
      onProgress: (progress) => context.show({ type: 'progress', progress }),
    });
  }

  /** The plan that the user agreed to for the last turn. */
  get plan(): Plan | undefined {
    return this.prepared?.plan;
  }

  /** What the sandbox is started from. `addPackages` changes it in mid-turn. */
  get spec(): SandboxSpec | undefined {
    return this.prepared?.spec;
  }

  /** The image as the user knows it, which is not the one derived from it for system packages. */
  get imageName(): string | undefined {
    return this.plan && imageName({ ...this.plan.image, image: this.image.nameFor(this.plan) });
  }

  get canAddPackages(): boolean {
    return this.backend.info(this.spec?.backend).capabilities.packages;
  }

  /** Whether the sandbox's files outlast its guest. */
  get keepsFiles(): boolean {
    return this.backend.info(this.spec?.backend).capabilities.keepsFiles;
  }

  /** Whether the sandbox's image has this package because of `addPackages`. */
  hasPackage(name: string): boolean {
    return this.spec?.original !== undefined && addedPackages(this.context.workspace.log).includes(name);
  }

  /**
   * Adds system packages for the rest of the session, and returns whether that worked. The caller has the user's consent.
   * The sandbox restarts with them at its next use.
   */
  async addPackages(packages: string[], options: StartOptions): Promise<boolean> {
    const { context, prepared, warn } = this;
    const { log } = context.workspace;
    if (!prepared) throw new Error('packages were asked for before the turn was prepared');
    const all = new Set([...addedPackages(log), ...packages]);
    const spec = await withAddedPackages(context, prepared, [...all], { ...options, warn, retries: true });
    if (!spec) return false;
    const text = `This session's sandbox now has ${packages.join(', ')}. For later sessions, add that to "packages" in .belay/config.json.`;
    log.append({ type: 'notice', level: 'info', text, packages });
    this.prepared = { ...prepared, spec };
    return true;
  }

  /** A hash of the image and the plan, which changes whenever a sandbox would be set up differently. */
  get fingerprint(): string {
    const { spec, plan } = this.prepared ?? {};
    const image = [
      spec?.image,
      spec?.build?.context?.id,
      spec?.build?.text,
      spec?.build?.args,
      spec?.user,
      spec?.host,
      ...(spec?.features ?? []).map(({ id, options, digests }) => [id, options, digests]),
    ];
    return hashBytes(
      JSON.stringify([image, plan?.setup, plan?.variables, plan?.services, plan?.include, plan?.forward]),
    );
  }

  /**
   * Reads what the project asks for, asks the user for consent, and gets the image. It runs before each turn's first
   * request. A sandbox is kept for as long as the spec stays the same. `kind` is set for a turn, as opposed to a check or
   * a terminal.
   */
  async prepare(
    { settings, trustProject, kind }: { settings: Settings; trustProject?: boolean; kind?: string },
    options: StartOptions,
  ): Promise<SandboxSpec> {
    const { root, log } = this.context.workspace;
    const requested = await this.readRequested(settings);
    const { backend, user, plan: detected } = requested;
    const wanted = fitToBackend(detected, backend, root, user);

    const isSetupConfined = !trustProject && (await this.mustConfineSetup(wanted));
    const agreed = trustProject
      ? filterPlan(wanted, () => true)
      : await this.askConsent(
          isSetupConfined ? { ...wanted, setup: undefined } : wanted,
          kind ? this.consentSources : [],
          settings,
          options.signal,
        );
    if (isSetupConfined) agreed.setup = wanted.setup;
    // A project may never have needed its Compose file's services, so their lack is no obstacle to a check.
    this.refused = refusedOf(withoutComposeServices(wanted), agreed);
    noteWhatIsMissing(log, detected, agreed, backend);
    noteWhatIsNowAllowed(log, agreed);

    for (const warning of agreed.warnings) this.warn(warning);
    return this.applyPlan(withUserSettings(agreed, settings, user), requested, options, isSetupConfined);
  }

  /**
   * The spec for a warm start. It asks nothing, logs nothing and pulls nothing. Returns undefined if the backend has no
   * warm start, or if the image depends on the user's consent.
   */
  async prepareAhead(settings: Settings, signal: AbortSignal): Promise<SandboxSpec | undefined> {
    const requested = await this.readRequested(settings);
    const { plan, backend } = requested;
    if (!backend.capabilities.warmStart || plan.image.build || plan.image.features || plan.packages.length > 0)
      return undefined;
    if (addedPackages(this.context.workspace.log).length > 0) return undefined;
    const spec = this.specOf({ ...plan.image, image: this.image.nameFor(plan) }, plan, requested);
    await this.backend.prepare(spec, { signal, ahead: true, onProgress: () => undefined });
    return spec;
  }

  /** The first step of `prepare`. A replay decides on consent by itself, and then calls `applyPlan`. */
  async readRequested(settings: Settings): Promise<Requested> {
    const { workspace, env } = this.context;
    const user = await workspace.config.user(environmentKeys);
    const configs = await workspace.config.folders(workspace, environmentKeys);
    const plan = await projectPlan(workspace, settings, configs, env);
    return { plan, backend: this.backend.info(settings.sandbox), settings, user, configs };
  }

  /** The last step of `prepare`: sets the network's rules, gets the image and reads the extras for an agreed plan. */
  async applyPlan(
    plan: Plan,
    requested: Requested,
    options: StartOptions,
    isSetupConfined = false,
  ): Promise<SandboxSpec> {
    const { context, backend } = this;
    this.network.denied = deniedHosts(gatherRules(requested.settings, requested.user, requested.configs));
    await this.network.prepare({ ...plan, services: addressesOf(plan.services) }, options.signal);
    const plain = this.specOf(await this.image.choose(plan, options), plan, requested);
    await backend.prepare(plain, {
      ...options,
      onWarning: this.warn,
      fetch: async (url, request) => (await routeTo(new URL(url))).fetch(url, request),
    });
    const installing = { ...options, warn: this.warn };
    const own = await installPackages(context, { plan, spec: plain, backend }, installing);
    const added = addedPackages(context.workspace.log);
    const spec = (await withAddedPackages(context, { plan, spec: own, backend }, added, installing)) ?? own;
    this.prepared = { plan, isSetupConfined, spec, backend };
    noteBackend(context.workspace.log, requested.backend);
    await this.extras.prepare(this.prepared, this.warn);
    return spec;
  }

  /** Replaces the plan's setup command, which then runs at the sandbox's next use. */
  replaceSetup(setup: string | undefined): void {
    this.prepared &&= { ...this.prepared, plan: { ...this.prepared.plan, setup } };
  }

  /**
   * Prepares the environment for a second sandbox in this turn. It has the same plan, so the user is not asked again.
   */
  async sibling(
    own: Pick<EnvironmentContext, 'sessionId' | 'workspace' | 'record' | 'show'>,
    signal: AbortSignal,
    options?: Pick<EnvironmentOptions, 'autoSetup' | 'onWait' | 'onLost'>,
  ): Promise<{ environment: Environment; spec: SandboxSpec }> {
    if (!this.prepared) throw new Error('a second sandbox was asked for before the turn was prepared');
    const environment = new Environment({ ...this.context, ...own }, this.backend, options);
    const spec = { ...this.prepared.spec, sessionId: own.sessionId };
    environment.prepared = { ...this.prepared, spec };
    environment.network.denied = this.network.denied;
    const { plan } = this.prepared;
    await environment.network.prepare({ ...plan, services: addressesOf(plan.services) }, signal);
    await environment.extras.prepare(environment.prepared, this.warn);
    return { environment, spec };
  }

  /** Deletes a sandbox that `sibling` made. */
  removeSibling(id: string): Promise<void> {
    return this.backend.remove(id, this.spec?.backend);
  }

  /** What the steps of setup need, for a caller that has turned `autoSetup` off. */
  dependencyParts(installation: Installation): DependencyParts {
    if (!this.prepared) throw new Error('setup was asked for before the turn was prepared');
    return { ...installation, prepared: this.prepared, context: this.context, network: this.network };
  }

  /** Runs a dev container's start commands, once for each new guest, and returns whether it did. Call it after setup. */
  async startDevcontainer(installation: Installation): Promise<boolean> {
    const { sandbox, signal } = installation;
    const devcontainer = this.plan?.devcontainer;
    if (!devcontainer || this.lastStarted === sandbox || sandbox.closed || signal.aborted) return false;
    this.lastStarted = sandbox;
    for (const warning of await runStartCommands(installation, devcontainer)) this.warn(warning);
    return true;
  }

  /** Ends the guest and its network. The sandbox's files stay. */
  async close(): Promise<void> {
    await this.copy.disconnect();
    await this.network.close();
  }

  /**
   * Whether setup runs without consent and without public network access. That is so when an unattended run continues a
   * session in which the same setup command has already run. The command is kept because the checks need it too.
   */
  private async mustConfineSetup(wanted: Plan): Promise<boolean> {
    if (this.consents.canAsk || !hasRunSetup(this.context.workspace.log, wanted)) return false;
    return !(await this.consents.allows(consentItems(wanted).filter(({ grant }) => grant.startsWith('setup '))));
  }

  private async askConsent(
    wanted: Plan,
    sources: Environment['consentSources'],
    settings: Settings,
    signal: AbortSignal,
  ): Promise<Plan> {
    const own = consentItems(wanted);
    if (own.length === 0) return wanted;
    // With no question about the sandbox, each feature asks in its own words.
    const others = (await this.consents.wouldAsk(own)) ? (await Promise.all(sources.map((each) => each()))).flat() : [];
    const items = [...own, ...others];
    const question = 'Set up the sandbox as this project asks?';
    const checks = (await this.consents.allows(items))
      ? undefined
      : await checkCommands(this.context.workspace, settings.checks);
    const image = { ...wanted.image, image: this.image.nameFor(wanted) };
    const details = checks && describePlan({ ...wanted, image }, checks.commands);
    const asked: ConsentQuestion = { kind: 'project', question, details, items, choices: ['project', 'deny'] };
    const composeFile = Object.values(wanted.services).find((service) => service.composeFile)?.composeFile;
    const without = withoutComposeServices(wanted);
    const narrower = {
      ...asked,
      details: checks && describePlan({ ...without, image }, checks.commands),
      question: `Set up the sandbox without the services of ${composeFile}?`,
      items: [...consentItems(without), ...others],
    };
    const allowed = await this.consents.obtain(asked, signal, composeFile ? narrower : undefined);
    return filterPlan(wanted, ({ grant }) => allowed.has(grant));
  }

  private specOf(image: Plan['image'], { services }: Plan, { plan, backend, user, settings }: Requested): SandboxSpec {
    const { sessionId, workspace } = this.context;
    const store = storeId(workspace.home);
    const extra =
      backend.capabilities.extraFolders && settings.addDirs?.length ? { hasExtraFolders: true as const } : {};
    const devcontainer = plan.devcontainer && !image.host && { devcontainer: plan.devcontainer.container };
    return {
      backend: backend.name,
      sessionId,
      store,
      ...image,
      ...extra,
      ...devcontainer,
      hostNames: hostNamesOf(services),
      runtimeImage: user.runtimeImage,
    };
  }

  /**
   * Installs the dependencies if they are missing, which is checked once for each turn and each new guest. The extras
   * are installed afterwards, so that no included file can get into setup's cache.
   */
  private async runSetup(installation: Installation): Promise<void> {
    const { sandbox, signal } = installation;
    const { prepared, lastSetup } = this;
    // A Stop, or an engine that has gone, is dealt with by the steps that follow.
    const missing = prepared && (await this.backend.missingLimits?.(prepared.spec, signal).catch(() => undefined));
    if (missing) this.warn(`${missing.detail} ${missing.nextStep}`);
    if (prepared?.plan.setup && (lastSetup?.sandbox !== sandbox || lastSetup.prepared !== prepared)) {
      this.lastSetup = { sandbox, prepared };
      const hasNewServices = await this.extras.startServicesForSetup(sandbox, signal);
      await installDependencies(this.dependencyParts(installation), prepared.plan.setup, { hasNewServices });
    }
    if (sandbox.closed || signal.aborted) return;
    if (prepared) await placeExtraFolders(this.context.workspace, prepared, sandbox, signal);
    await this.extras.install(sandbox, signal);
    await this.startDevcontainer(installation);
  }
}

function refusedOf(wanted: Plan, agreed: Plan): Environment['refused'] {
  const granted = new Set(consentItems(agreed).map(({ grant }) => grant));
  return {
    items: consentItems(wanted).flatMap(({ grant }) => (granted.has(grant) ? [] : grant.split(' ', 2).join(' '))),
    setupCommand: agreed.setup === undefined ? wanted.setup : undefined,
  };
}

function hasRunSetup(log: EventLog, { setup }: Plan): boolean {
  return log.all.some((event) => event.type === 'setup_started' && event.command === setup);
}

/** Gives the model the backend's note, once on each branch. */
function noteBackend(log: EventLog, { note }: BackendInfo): void {
  if (note && !log.branch.some((event) => event.type === 'note' && event.source === note.source))
    log.append({ type: 'note', ...note });
}

/** Tells the model, once, what the project asks for and does not get, so that it does not take the errors for bugs. */
function noteWhatIsMissing(log: EventLog, wanted: Plan, agreed: Plan, backend: BackendInfo): void {
  const lacks = (opening: string, of: (plan: Plan) => string[], why = 'the user has not agreed to them'): string => {
    const names = of(wanted).filter((name) => !of(agreed).includes(name));
    return names.length > 0 ? `${opening}, since ${why}: ${names.join(', ')}.` : '';
  };
  const { capabilities } = backend;
  const unsupported = `this sandbox runs ${backend.runs}`;
  const texts = [
    !capabilities.images &&
      wanted.origin &&
      !wanted.origin.guessed &&
      `The project's image is not used, since ${unsupported}. You have the tools of the user's machine.`,
    wanted.setup !== agreed.setup &&
      !hasRunSetup(log, wanted) &&
      `The project's dependencies are not installed: the user has not agreed to run setup (${wanted.setup}).`,
    lacks(
      'These system packages are not installed',
      ({ packages }) => packages,
      capabilities.packages ? undefined : unsupported,
    ),
    lacks(
      "These services of the project's do not run",
      ({ services }) => Object.keys(services),
      capabilities.services ? undefined : unsupported,
    ),
    lacks(
      'These dev container features are not installed',
      ({ image }) => (capabilities.images && image.features?.map(({ id }) => id)) || [],
    ),
    lacks('These files are not in the copy', ({ include }) => include),
    lacks('These variables are not set', ({ variables }) => Object.keys(variables)),
    lacks("These ports do not lead to the user's machine", ({ forward }) => forward.map(String)),
  ];
  for (const text of texts) {
    if (text && !log.branch.some((event) => event.type === 'note' && event.text === text))
      log.append({ type: 'note', source: 'setup', text });
  }
}

/** Tells the model, once for each, that the user has allowed what they first denied, since it was told of the lack. */
function noteWhatIsNowAllowed(log: EventLog, agreed: Plan): void {
  const granted = new Set(consentItems(agreed).map(({ grant }) => grant));
  for (const { grant } of granted.size > 0 ? deniedItems(log.branch) : []) {
    const note = log.redact({
      type: 'note',
      source: 'setup',
      text: `The user has now allowed this: ${grantLabel(grant)}`,
    });
    if (granted.has(grant) && !log.branch.some((event) => event.type === 'note' && event.text === note.text))
      log.append(note);
  }
}
