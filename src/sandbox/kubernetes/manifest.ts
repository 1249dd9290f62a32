import { randomBytes } from 'node:crypto';
import { posix } from 'node:path';
import type { V1Container, V1Pod, V1SecurityContext, V1VolumeMount } from '@kubernetes/client-node';
import { EXTRA_ROOT, SANDBOX_ROOT, type SandboxSpec } from '../backend';
import type { ClusterConfig } from '../cluster-config';
import { GUEST_FOLDER, LENT_NODE } from '../guest-files';
import { DEFAULT_HOME, DEFAULT_ID } from '../identity';
import { shellQuote } from '../sandbox';
import { LISTENER, NODE_ADDRESS, PART_LABEL, SANDBOX, SESSION_LABEL, STORE_LABEL } from './names';

export const GATE = 'gate';
export const CUT = 'cut-network';
export const EXTRA_VOLUME = 'extra';
/** A running pod can get no new volume, so it starts with these for its services' files. */
export const SERVICE_VOLUMES = Array.from({ length: 8 }, (_, index) => `service-${index}`);

/** A pipe that the owner's command holds open. */
export const LIFELINE = `${GUEST_FOLDER}/lifeline`;

/**
 * A pod's main process. It ends once the owner's command has opened the lifeline and ended, or if that has not come in five
 * minutes. While it waits, it reaps orphans. It exits with 0, so any other status is a kill from outside.
 */
const HOLD = `trap '' HUP INT TERM; (sleep 300; : <>${LIFELINE}) & read -r _ <${LIFELINE} & wait $!; exit 0`;

/** Takes every interface down. Debian's images have perl and no `ip`, and 0x8914 is SIOCSIFFLAGS. */
const CUT_NETWORK = `for path in /sys/class/net/*/flags; do
  name=\${path%/*}; name=\${name##*/}
  [ "$name" = lo ] || ip link set "$name" down 2>/dev/null ||
    perl -e 'socket(S, 2, 2, 0) && ioctl(S, 0x8914, $down = pack("a16 x24", shift)) || die "$!\\n"' "$name" || exit
done`;

const OWN = '/belay';
const ETC_FILES = ['passwd', 'group', 'hosts', 'resolv.conf'];
const COPY_ACCOUNTS = `for name in passwd group; do cat /etc/$name >${OWN}/$name; done; exit 0`;

export interface PodSettings {
  config: ClusterConfig;
  /** The user's own choice, and so the only image that is trusted with a network. */
  runtimeImage: string;
  /** The text of gate.js. */
  gate: string;
  store: string | undefined;
}

/** What an image needs of its pod, which shows only once it has run in one. */
export interface Needs {
  uid: number;
  gid: number;
  lacksNode: boolean;
}

export const USUAL_NEEDS: Needs = { uid: DEFAULT_ID, gid: DEFAULT_ID, lacksNode: false };

/** How a pod is to be cut off. */
export interface Isolation {
  runtimeClassName?: string;
  /** The listener's address. */
  listener?: string;
  cutsInterfaces?: boolean;
}

/** What Pod Security "restricted" asks of each container, beside what the pod sets. */
export const CONFINED: V1SecurityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };

/** Keeps Kubernetes from taking `$(NAME)` in a command or a value for a variable. */
export function literal(text: string): string {
  return text.replaceAll('$', '$$$$');
}

/** The gate runs before the project's image does, and makes the folders that the sandbox's user must own. */
export function sandboxPod(settings: PodSettings, spec: SandboxSpec, needs: Needs, isolation: Isolation): V1Pod {
  const { config, runtimeImage, gate } = settings;
  const { image, hostNames = [], devcontainer: { link } = {} } = spec;
  const container = containerMaker(config, { cpu: '250m', memory: '512Mi' }, { cpu: '4', memory: '8Gi' });
  const own = (mountPath: string, subPath?: string): V1VolumeMount => ({ name: 'own', mountPath, subPath });
  const runtime = needs.lacksNode ? [{ name: 'runtime', mountPath: LENT_NODE.mount }] : [];
  const extra = spec.hasExtraFolders ? [{ name: EXTRA_VOLUME, mountPath: EXTRA_ROOT }] : [];
  const forServices = hostNames.length > 0 ? SERVICE_VOLUMES.map((name) => ({ name, mountPath: `/${name}` })) : [];
  const prepare = [
    'node -e "$1" "$2"',
    `cd ${OWN} && mkdir workspace home etc links guest guest/output guest/vendor`,
    `mkfifo guest/${posix.basename(LIFELINE)} && (cd etc && touch ${ETC_FILES.join(' ')})`,
    `printf '%s\\n' ${shellQuote(`127.0.0.1 localhost sandbox ${hostNames.join(' ')}`)} '::1 localhost' >etc/hosts`,
    ...(link ? [`ln -s ${shellQuote(link.target)} ${shellQuote(`links/${posix.basename(link.path)}`)}`] : []),
    ...(needs.lacksNode ? [`node -e ${shellQuote(LENT_NODE.fill)}`] : []),
  ].join(' && ');
  const asRoot = { runAsUser: 0, runAsNonRoot: false, capabilities: { drop: ['ALL'], add: ['NET_ADMIN'] } };
  const cut = { ...container(CUT, runtimeImage, [CUT_NETWORK]), securityContext: { ...CONFINED, ...asRoot } };
  const pod = podOf(settings, SANDBOX, needs, spec.sessionId);
  pod.spec = {
    ...pod.spec,
    runtimeClassName: isolation.runtimeClassName ?? config.runtimeClassName,
    hostname: 'sandbox',
    // These are for the services. The sandbox has its own file, since Kubernetes takes no name with `_` or a capital.
    hostAliases: [{ ip: '127.0.0.1', hostnames: ['sandbox', ...hostNames.filter(isDnsName)] }],
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: 'kubernetes.io/hostname',
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: { matchLabels: { [PART_LABEL]: SANDBOX } },
      },
    ],
    volumes: [
      ...[own(''), ...runtime, ...extra, ...forServices].map(({ name }) => ({ name, emptyDir: {} })),
      { name: 'shm', emptyDir: { medium: 'Memory', sizeLimit: '1Gi' } },
    ],
    initContainers: [
      ...(isolation.cutsInterfaces ? [cut] : []),
      {
        ...container(
          GATE,
          runtimeImage,
          [prepare, gate, isolation.listener ?? ''],
          [own(OWN), ...runtime, ...forServices],
        ),
        env: [{ name: NODE_ADDRESS, valueFrom: { fieldRef: { fieldPath: 'status.hostIP' } } }],
      },
      // The sandbox's user may need an account, and only a mounted file can be changed without root.
      container('accounts', image, [COPY_ACCOUNTS], [own(OWN, 'etc')]),
    ],
    containers: [
      container(
        SANDBOX,
        image,
        [HOLD],
        [
          own(SANDBOX_ROOT, 'workspace'),
          own(DEFAULT_HOME, 'home'),
          own(GUEST_FOLDER, 'guest'),
          ...ETC_FILES.map((name) => own(`/etc/${name}`, `etc/${name}`)),
          ...(link ? [own(posix.dirname(link.path), 'links')] : []),
          { name: 'shm', mountPath: '/dev/shm' },
          ...[...runtime, ...extra].map((mount) => ({ ...mount, readOnly: true })),
        ],
      ),
    ],
  };
  return pod;
}

export function listenerPod(settings: PodSettings): V1Pod {
  // A quota may require an amount of storage.
  const storage = ({ 'ephemeral-storage': amount }: Amounts = {}): Amounts =>
    amount ? { 'ephemeral-storage': amount } : {};
  const own = { requests: storage(settings.config.requests), limits: storage(settings.config.limits) };
  const container = containerMaker(own, { cpu: '100m', memory: '128Mi' }, { cpu: '500m', memory: '256Mi' });
  const pod = podOf(settings, LISTENER, USUAL_NEEDS);
  const mounts = [{ name: 'own', mountPath: GUEST_FOLDER }];
  pod.spec = {
    ...pod.spec,
    volumes: [{ name: 'own', emptyDir: {} }],
    containers: [container(LISTENER, settings.runtimeImage, [`mkfifo ${LIFELINE}; ${HOLD}`], mounts)],
  };
  return pod;
}

function podOf({ config, store }: PodSettings, part: string, { uid, gid }: Needs, sessionId?: string): V1Pod {
  const name = (sessionId ?? part)
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 40);
  return {
    metadata: {
      name: `belay-${name}-${randomBytes(3).toString('hex')}`,
      labels: {
        [PART_LABEL]: part,
        ...(sessionId && { [SESSION_LABEL]: sessionId }),
        ...(store && { [STORE_LABEL]: store }),
        // A mesh's proxy would keep the pod from ending, and bring it a way out.
        'sidecar.istio.io/inject': 'false',
      },
      annotations: { 'linkerd.io/inject': 'disabled' },
    },
    spec: {
      containers: [],
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: uid,
        runAsGroup: gid,
        seccompProfile: { type: 'RuntimeDefault' },
      },
      nodeSelector: config.nodeSelector,
      tolerations: config.tolerations,
      imagePullSecrets: config.imagePullSecrets?.map((secret) => ({ name: secret })),
      runtimeClassName: config.runtimeClassName,
    },
  };
}

type Amounts = Record<string, string>;

/** Where the user sets only one of a request and its limit, the other's default could be on the wrong side of it. */
function containerMaker(
  { requests = {}, limits = {} }: ClusterConfig,
  usualRequests: Amounts,
  usualLimits: Amounts,
): (name: string, image: string, script: string[], mounts?: V1VolumeMount[]) => V1Container {
  const unset = (usual: Amounts): Amounts =>
    Object.fromEntries(Object.entries(usual).filter(([name]) => !(name in requests) && !(name in limits)));
  const resources = {
    requests: { ...unset(usualRequests), ...requests },
    limits: { ...unset(usualLimits), ...limits },
  };
  return (name, image, [text = '', ...args], volumeMounts) => ({
    name,
    image,
    imagePullPolicy: 'IfNotPresent',
    command: ['/bin/sh', '-c', text, 'sh', ...args].map(literal),
    workingDir: '/',
    terminationMessagePolicy: 'FallbackToLogsOnError',
    securityContext: CONFINED,
    resources,
    volumeMounts,
  });
}

function isDnsName(name: string): boolean {
  return name.split('.').every((part) => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(part));
}
