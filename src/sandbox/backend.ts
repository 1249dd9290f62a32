import type { Duplex } from 'node:stream';
import type { FileEntry } from '../base/files/entry';
import type { Sandbox } from './sandbox';

/** One isolation technique: what it declares about itself, and what it does. `harness.ts` lists them. */
export interface BackendDefinition extends SandboxBackend {
  info: Omit<BackendInfo, 'name'>;
  /** Describes what runs the sandboxes, such as which engine answers and where it was found. Throws a Problem. */
  describe(signal: AbortSignal): Promise<string>;
}

/** What the rest of Belay knows about a backend. Code outside the backend's folder must never test `name`. */
export interface BackendInfo {
  /** The value of the `sandbox` setting that selects this backend. */
  name: string;
  capabilities: Capabilities;
  /** Completes the sentence "This sandbox runs …", in messages about a capability that the backend lacks. */
  runs: string;
  /** Shown to the user once per session. */
  warning?: string;
  /** Sent to the model once per session, if the sandbox differs from what the system prompt describes. */
  note?: { source: string; text: string };
  /**
   * Suggests this backend to the user when another backend finds no engine. It is added to that Problem's next step.
   */
  offer?: string;
  /**
   * The check for `belay doctor`. It runs if the parts in `needs` have passed, and returns a finding or throws a
   * Problem. One that `leavesMachine` runs only for the chosen backend.
   */
  check: {
    part: string;
    needs: string[];
    leavesMachine?: true;
    run(spec: SandboxSpec, options: StartOptions): Promise<string>;
  };
}

export interface Capabilities {
  /** It depends on a service that may be missing or down, which it reports with the `engine_…` codes. */
  engine: boolean;
  /** It runs the image that a spec names or builds. Otherwise it runs this machine's tools, and needs `spec.host`. */
  images: boolean;
  /** It installs system packages, with `derive`. */
  packages: boolean;
  /** It runs services, with `startService`. */
  services: boolean;
  /** It keeps the result of setup, with `setupCache`. */
  setupCache: boolean;
  /** It has a read-only `EXTRA_ROOT`, which `writeExtra` fills. */
  extraFolders: boolean;
  /** A sandbox's files outlast its guest. */
  keepsFiles: boolean;
  /** It is slow enough to start that a sandbox should be started before the first message. */
  warmStart: boolean;
}

/** What a backend does. It has only to start the guest and hand over its stream. */
export interface SandboxBackend {
  /** Does what can fail or take long before a first start: finds the engine, pulls the image. Throws a Problem. */
  prepare(spec: SandboxSpec, options: StartOptions): Promise<void>;
  /** Starts the session's guest, on the files that it had before if they still exist. Ends any earlier guest. */
  start(spec: SandboxSpec, options: StartOptions & { seeding?: Seeding }): Promise<GuestLink>;
  /** Starts a program on the running guest's loopback, which ends with that guest. */
  startService?(service: ServiceSpec, options: StartOptions): Promise<RunningService | undefined>;
  /** Changes what a running guest whose spec has `hasExtraFolders` sees in `EXTRA_ROOT`. */
  writeExtra(spec: SandboxSpec, changes: ExtraChanges, signal: AbortSignal): Promise<void>;
  /** A warning if the machine that runs the spec cannot enforce the limits that this backend usually sets. */
  missingLimits?(spec: SandboxSpec, signal: AbortSignal): Promise<{ detail: string; nextStep: string } | undefined>;
  /** Deletes all that the backend holds for a session. Every backend is asked, so it succeeds when there is nothing. */
  remove(sessionId: string): Promise<void>;
  cleanup?: Cleanup;
  setupCache?: SetupCache;
  /** The image that results from running `recipe` as root in the spec's image. */
  derive?(spec: SandboxSpec, recipe: string, options: StartOptions): Promise<DerivedImage | undefined>;
}

/** Makes images for a backend that can only pull them. */
export interface ImageBuilder extends Required<Pick<SandboxBackend, 'derive'>> {
  /** Builds the spec's image, and pushes it to a repository. Returns the spec's changes for running it from there. */
  publish(spec: SandboxSpec, repository: string, options: StartOptions): Promise<PublishedImage>;
}

export interface PublishedImage {
  image: string;
  user: string;
  /** The variables that the image's dev container label asks for. */
  variables: Record<string, string>;
}

/** What every backend is made from. */
export interface BackendOptions {
  /** The folder that holds the built guest.js. */
  assets: string;
  /** The store's folder. */
  home: string;
  env: NodeJS.ProcessEnv;
}

export interface SandboxSpec {
  /** The name of the backend that runs it. If unset, the default one does. */
  backend?: string;
  sessionId: string;
  /** The id of the session's store. Clean-up uses it to leave other stores' sandboxes alone. */
  store?: string;
  /** The image to run. With `build`, it is only a name for messages. */
  image: string;
  build?: ImageBuild;
  /** Installed on the image, with the engine's network. */
  features?: ImageFeature[];
  devcontainer?: DevcontainerSpec;
  /** The name or id of a user in the image. The guest never runs as root. */
  user?: string;
  /**
   * Variables whose values refer to the image's variables, as `${containerEnv:NAME}` or `${containerEnv:NAME:default}`.
   */
  derivedVariables?: Record<string, string>;
  /** The image to copy Node from, if `image` has no Node that can run the guest. Unlike `image`, it is the user's choice. */
  runtimeImage?: string;
  /** The spec before the agent asked for system packages. The sandbox keeps that one's HOME and setup. */
  original?: SandboxSpec;
  /** Names that lead to the sandbox's loopback, for it and its services. */
  hostNames?: string[];
  /** Set in place of an image, for a backend that runs none. */
  host?: HostSpec;
  /** Whether the sandbox has `EXTRA_ROOT`. */
  hasExtraFolders?: true;
}

/** To be carried out in this order. Paths start at `EXTRA_ROOT`. */
export interface ExtraChanges {
  /** Files, and folders with all that they hold. */
  remove: string[] | 'all';
  /** The folders to make, outer ones first. */
  folders: string[];
  files: BuildContext['files'];
}

export interface HostSpec {
  /** The user's real project folder, which the sandbox must not be able to read. */
  project: string;
  /** The user's `localPaths`, shown read-only. */
  toolFolders: string[];
}

export interface ImageBuild {
  /** Relative to the project's root, for messages. */
  dockerfile: string;
  text: string;
  args: Record<string, string>;
  target?: string;
  /** The context's folder in the project: `''`, or a path that ends in `/`. */
  folder: string;
  /** The files that the build may copy. If unset, it gets none. */
  context?: BuildContext;
  /** Whether its steps may use the engine's network. */
  network: boolean;
}

/** What a dev container asks of its container. */
export interface DevcontainerSpec {
  /** The flags with which the user's shell is started once, for the variables that it sets. */
  shellFlags?: string;
  /** Leads from where an editor would mount the project to the copy. */
  link?: { path: string; target: string };
  /** The least size of /dev/shm. */
  shmBytes?: number;
}

/** A dev container feature. */
export interface ImageFeature {
  /** A name in a registry, an https URL, or a relative path. */
  id: string;
  options: Record<string, string>;
  /** From the lockfile, by id: its own digest, and those of the features that it may depend on. */
  digests?: Record<string, string>;
  /** Of the features that wait for no other, the highest goes first. */
  priority?: number;
  /** For a feature of the project's own: its folder, ending in `/`, and the files there. */
  folder?: string;
  context?: BuildContext;
}

/** The variables in which a sandbox has the lifecycle commands of its image and features, as shell scripts. */
export const IMAGE_COMMANDS = { create: 'BELAY_ON_CREATE', start: 'BELAY_ON_START' };

export interface BuildContext {
  /** Changes whenever any of the files does. */
  id: string;
  /** `source` is a file on the host that holds the content, or a link's target. */
  files: { path: string; kind: FileEntry['kind']; source: string }[];
}

export interface ServiceSpec extends Pick<SandboxSpec, 'backend' | 'sessionId' | 'store'> {
  name: string;
  image: string;
  variables: Record<string, string>;
  command?: string[];
  entrypoint?: string[];
  workingDir?: string;
  user?: string;
  /** Copied into it before it starts. */
  files?: ServiceFile[];
}

export interface ServiceFile {
  /** Absolute. */
  path: string;
  isExecutable: boolean;
  bytes: Buffer;
}

export interface RunningService {
  /** How the service ended, such as `exited with status 1`. Undefined while it runs. */
  ending(): { text: string; succeeded: boolean } | undefined;
  lastOutput(): string;
  /** Runs a short command in the service. One that cannot start, or takes too long, has not succeeded. */
  run(command: string[], signal: AbortSignal): Promise<{ succeeded: boolean; output: string }>;
}

/** Keeps HOME and some paths of a running session's copy for later sessions. */
export interface SetupCache {
  /** The `project` of every cache, for sessions whose folders are temporary. */
  owner?: string;
  save(spec: SandboxSpec, name: CacheName, paths: string[], signal: AbortSignal): Promise<void>;
  /** Returns whether such a cache existed. It never overwrites a file in the project. */
  restore(spec: SandboxSpec, name: CacheName, signal: AbortSignal): Promise<boolean>;
}

export interface CacheName {
  project: string;
  key: string;
}

export interface DerivedImage {
  name: string;
  exists: boolean;
  /** Starts a guest as root, apart from any session, and makes the image from its files if `work` returns true. */
  build(work: (link: GuestLink) => Promise<boolean>): Promise<void>;
}

export interface StartOptions {
  /** An abort rejects the call at once, with the signal's reason. */
  signal: AbortSignal;
  onProgress(progress: { label: string; done?: number; total?: number }): void;
  /** Set for a warm start, which fails rather than pull an image or use an engine on another machine. */
  ahead?: boolean;
  /** Told again and again why a start has to wait, as `onProgress` is. With `needsRoom`, the end of another sandbox would help. */
  onWait?: (text: string, needsRoom: boolean) => void;
  /** Called if the sandbox is later taken away from outside, as by an eviction, and not through anything that ran in it. */
  onLost?: () => void;
  /** Told what a dev container's image asks for and does not get. */
  onWarning?: (text: string) => void;
  /** Downloads features by way of the user's proxy. By default, the platform's `fetch`. */
  fetch?: (
    url: string,
    request: { method: 'GET'; headers: Record<string, string>; signal: AbortSignal; redirect: 'manual' },
  ) => Promise<Response>;
}

/** Lets a backend lay a new copy over a *seed*: files that it keeps for the project, and that no sandbox can change. */
export interface Seeding {
  /** The id of the copy that the session finished filling, if any. Any other copy is half made, and may be deleted. */
  filledCopyId: string | undefined;
  /** Absent where no seed is to be used. */
  offer?: SeedOffer;
}

export interface SeedOffer {
  project: string;
  /** Whether the project may have at least this many files. A quick guess from an earlier sync, which does not wait. */
  mayHave(files: number): boolean;
  /** Waits for the sync, and returns what a new seed would hold. */
  content(): Promise<{ tree: string; files: number; write: (sandbox: Sandbox) => Promise<void> }>;
}

export interface SeedUnderCopy {
  tree: string;
  /**
   * Prepares the copy for its session. `update` must write the project's differences from `tree`, and return how many
   * files it changed, or `undefined` if a write was refused. Resolves to false if the seed is unusable, and the session
   * needs a plain copy instead.
   */
  adopt(sandbox: Sandbox, update: () => Promise<number | undefined>): Promise<boolean>;
}

export interface GuestLink {
  /** The guest's stdin and stdout. When it closes, the guest and all that it started end. */
  stream: Duplex;
  /**
   * Identifies the copy's storage. It changes when that is recreated, so that a new, empty copy is not taken for the
   * deletion of every file.
   */
  copyId: string;
  /** Set when the copy was made just now, over a seed. */
  seed?: SeedUnderCopy;
  /** Set for a sandbox that has an interface, and has shown that this leads nowhere. Completes "It is cut off by …". */
  cutOffBy?: string;
  /** Whether the container is new, so that earlier changes outside the copy and HOME are gone. */
  newContainer?: boolean;
  /**
   * Makes an absolute path lead to `SANDBOX_ROOT`, unless the sandbox has something there. Call it before any command
   * runs. A backend that cannot add to the sandbox's file system leaves this out.
   */
  linkToCopy?(path: string): Promise<void>;
  /** On a backend that does not keep files: saves HOME and the copy, less `leftOut`, for the session's next start. */
  saveFiles?(leftOut: string[], signal: AbortSignal): Promise<void>;
  /** Why the stream ended, as far as the backend can tell: exit status, out of memory, the guest's stderr. */
  explainExit(): Promise<string>;
  stop(): Promise<void>;
}

/** Where the project's copy lies in the sandbox. */
export const SANDBOX_ROOT = '/workspace';

/** Where the folders that the user added lie in the sandbox, read-only. */
export const EXTRA_ROOT = '/extra';

/** Has Node, Python, git and a C and C++ compiler. */
export const DEFAULT_IMAGE = 'node:22-bookworm';

export const DEFAULT_RUNTIME_IMAGE = 'node:22-bookworm-slim';

export function runtimeImageOf(env: NodeJS.ProcessEnv, configured: string | undefined): string {
  return env.BELAY_RUNTIME_IMAGE || configured || DEFAULT_RUNTIME_IMAGE;
}

/** What clean-up asks of a backend. A `store` is the id in `SandboxSpec.store`. */
export interface Cleanup {
  /** Whether the store, or this session, is known to have used the backend. It asks no engine. */
  wasUsed(sessionId?: string): boolean;
  /**
   * Lists the store's sessions that have containers or files here. Sizes are slow to find, so they are 0 unless
   * `measure` is set.
   */
  resources(store: string, options: { measure: boolean; signal: AbortSignal }): Promise<SessionResources[]>;
  /** Ends all that runs for a session. Its files stay. */
  stop(sessionId: string, signal: AbortSignal): Promise<void>;
  /** Deletes the store's caches and derived images that were made before a time, and that no sandbox uses. */
  prune(store: string, options: { before: number; dryRun: boolean; signal: AbortSignal }): Promise<Pruned[]>;
}

export interface SessionResources {
  sessionId: string;
  running: boolean;
  bytes: number;
}

export interface Pruned {
  name: string;
  bytes: number;
}
