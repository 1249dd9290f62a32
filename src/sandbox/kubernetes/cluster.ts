import { basename } from 'node:path';
import type {
  ApisApi,
  AuthorizationV1Api,
  CoreV1Api,
  CustomObjectsApi,
  KubeConfig,
  NetworkingV1Api,
  V1Status,
} from '@kubernetes/client-node';
import { unlessAborted } from '../../base/async';
import { errorCode, messageOf, Problem } from '../../base/problem';
import { loadKubeconfig } from './kubeconfig';

/** Long enough for a login plugin that opens a browser. */
const ANSWER_MS = 120_000;

export const RBAC_ADVICE = `Check the namespace's name, in your context or in "kubernetes.namespace". If it is right, ask an administrator for the Role in docs/kubernetes.yaml of Belay's repository.`;

type Client = typeof import('./client');

/** Where pods run. */
export interface Place {
  context: string;
  namespace: string;
}

/** The API server's answer to a request that it did not carry out. */
export class Refusal extends Problem {
  constructor(
    readonly status: number,
    /** In the server's own words. */
    readonly reason: string,
    message: string,
    nextStep: string,
  ) {
    super('sandbox_failed', message, nextStep);
  }

  get lacksPermission(): boolean {
    return this.status === 403 && / cannot \w+ resource /.test(this.reason);
  }
}

/** One namespace of a cluster, with the user's login. */
export class Cluster {
  readonly core: CoreV1Api;
  readonly networking: NetworkingV1Api;
  readonly authorization: AuthorizationV1Api;
  readonly apis: ApisApi;
  readonly custom: CustomObjectsApi;
  private loggedIn: Promise<unknown> | undefined;

  constructor(
    readonly client: Client,
    readonly config: KubeConfig,
    readonly place: Place,
  ) {
    this.core = config.makeApiClient(client.CoreV1Api);
    this.networking = config.makeApiClient(client.NetworkingV1Api);
    this.authorization = config.makeApiClient(client.AuthorizationV1Api);
    this.apis = config.makeApiClient(client.ApisApi);
    this.custom = config.makeApiClient(client.CustomObjectsApi);
  }

  get namespace(): string {
    return this.place.namespace;
  }

  get description(): string {
    return `the namespace ${this.namespace} of the context ${this.place.context}`;
  }

  /** Makes a request, and throws its failure as a Problem. The server may still carry out one that was given up. */
  async call<Result>(request: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const limit = AbortSignal.timeout(ANSWER_MS);
    try {
      return await unlessAborted(this.logIn().then(request), AbortSignal.any([limit, ...(signal ? [signal] : [])]));
    } catch (error) {
      signal?.throwIfAborted();
      throw error instanceof Problem ? error : this.problemOf(limit.aborted ? new Error('It took too long.') : error);
    }
  }

  /** Runs any login plugin once for all requests that start together. The client keeps its token until that expires. */
  private logIn(): Promise<unknown> {
    return (this.loggedIn ??= this.config
      .applyToHTTPSOptions({})
      .finally(() => (this.loggedIn = undefined))
      .catch((error: unknown) => {
        const { command } = (this.config.getCurrentUser()?.exec ?? {}) as { command?: string };
        const isMissing = command !== undefined && errorCode(error) === 'ENOENT';
        const cause = isMissing ? `its plugin ${basename(command)} is not installed.` : messageOf(error).trim();
        throw new Refusal(401, cause, `The login to ${this.place.context} failed: ${cause}`, this.tryKubectl);
      }));
  }

  private get tryKubectl(): string {
    return `Check that \`kubectl --context ${this.place.context} --namespace ${this.namespace} get pods\` works.`;
  }

  private problemOf(error: unknown): Problem {
    const { code, body, message = messageOf(error) } = error as { code?: unknown; body?: unknown; message?: string };
    // A refused WebSocket has its status only in the message.
    const status = typeof code === 'number' ? code : Number(/^Unexpected server response: (\d+)/.exec(message)?.[1]);
    if (!status) {
      const { server } = this.config.getCurrentCluster() ?? {};
      return new Problem('sandbox_failed', `The cluster at ${server} did not answer: ${message}`, this.tryKubectl);
    }
    const reason =
      reasonIn(body)?.replace(/^pods "[^"]*" is forbidden: |^Pod "[^"]*" is invalid: /, '') ?? `status ${status}`;
    const refusal = (text: string, nextStep: string): Refusal => new Refusal(status, reason, text, nextStep);
    if (status === 401)
      return refusal(
        `The cluster did not take your login for ${this.place.context}.`,
        `Log in again. ${this.tryKubectl}`,
      );
    if (/^namespaces "[^"]*" not found/.test(reason))
      return refusal(
        `The cluster has no namespace ${this.namespace}.`,
        'Create it, or set "kubernetes.namespace" in your config.json.',
      );
    const plain = refusal(
      `The cluster refused: ${reason}`,
      'Change "kubernetes" in your config.json, or ask an administrator.',
    );
    return plain.lacksPermission ? refusal(plain.message, RBAC_ADVICE) : plain;
  }
}

function reasonIn(body: unknown): string | undefined {
  try {
    return ((typeof body === 'string' ? JSON.parse(body) : body) as V1Status | undefined)?.message;
  } catch {
    // A proxy in front of the server may answer with a page.
    return undefined;
  }
}

/** For a `catch`: a 404 gives undefined. */
export function unlessMissing(error: unknown): undefined {
  if (error instanceof Refusal && error.status === 404) return undefined;
  throw error;
}

/** An eval has a backend for each attempt, and all of them share one login. */
const clusters = new Map<string, Cluster>();

/** Reads the kubeconfig anew, and contacts nothing. */
export async function openCluster(wanted: Partial<Place>, env: NodeJS.ProcessEnv): Promise<Cluster> {
  const client = await import('./client');
  const config = loadKubeconfig(client.KubeConfig, env, wanted.context);
  const context = config.currentContext;
  const place = { context, namespace: wanted.namespace ?? config.getContextObject(context)?.namespace ?? 'default' };
  const key = JSON.stringify([place, config.getCurrentCluster(), config.getCurrentUser()]);
  const cluster = clusters.get(key) ?? new Cluster(client, config, place);
  clusters.set(key, cluster);
  return cluster;
}
