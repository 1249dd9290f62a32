import { once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { gzipSync } from 'node:zlib';
import { Problem } from '../../base/problem';
import type { GuestLink, SandboxSpec, StartOptions } from '../backend';
import { GUEST_ARGUMENTS, GUEST_FOLDER, guestFiles, LENT_NODE } from '../guest-files';
import {
  chooseIdentity,
  guestVariables,
  PROBE,
  readProbe,
  variablesOf,
  type Identity,
  type ImageFacts,
} from '../identity';
import { shellQuote } from '../sandbox';
import { shellVariables } from '../shell-variables';
import { exec, runScript, type Command } from './exec';
import { startIsolated, type IsolatedPod, type PodContext } from './isolation';
import { LIFELINE, USUAL_NEEDS, type Needs } from './manifest';
import { SANDBOX } from './names';
import { PodLost, type Pod } from './pod';

const MAX_STARTS = 4;
const FIRST_OUTPUT_MS = 60_000;
/** The stream ends a moment before the cluster knows why. */
const EXPLAIN_MS = 5000;

const ENVIRON = '\nbelay-environ:';
const VARIABLES = `${GUEST_FOLDER}/variables`;
/** Reads as many bytes of stdin as its argument says, and writes the files that they hold. */
const UNPACK = `const fs = require('fs'), bytes = Buffer.alloc(Number(process.argv[1]));
for (let at = 0; at < bytes.length; ) at += fs.readSync(0, bytes, at, bytes.length - at) || process.exit(1);
for (const [path, text] of Object.entries(JSON.parse(require('zlib').gunzipSync(bytes)))) fs.writeFileSync(path, text);`;
/** Its arguments are the size of the files, and the command for Node. Node passes descriptor 9 to no child. */
const START = `exec 9>${LIFELINE}; ulimit -c 0; size=$1; shift
"$@" -e ${shellQuote(UNPACK)} "$size" && . ${VARIABLES} && exec "$@" ${GUEST_ARGUMENTS.join(' ')}`;

/** A running guest, with what its services, caches and added folders need. */
export interface PodGuest extends IsolatedPod {
  link: GuestLink;
  identity: Identity;
  runtimeImage: string;
}

/** Starts a guest in a new pod. `spec.image` is one that the cluster can pull. */
export async function startGuest(
  context: PodContext,
  spec: SandboxSpec,
  assets: string,
  options: StartOptions,
): Promise<PodGuest> {
  const { records, settings } = context;
  const question = ['needs', spec.image, spec.user];
  for (let tries = 1; ; tries++) {
    options.onProgress({ label: 'Starting the sandbox' });
    const guess = records.recall<Needs>(question) ?? USUAL_NEEDS;
    let isolated: IsolatedPod | undefined;
    try {
      isolated = await startIsolated(context, spec, guess, options);
      const facts = await factsOf(isolated.pod, options.signal);
      const identity = chooseIdentity(facts, spec.user);
      const needs = { uid: identity.uid, gid: identity.gid, lacksNode: !facts.node };
      if (!isDeepStrictEqual(needs, guess)) {
        records.remember(question, needs);
        throw new PodLost(`the image ${spec.image} differs from node to node`);
      }
      const command = await runGuest(isolated.pod, { spec, facts, identity, assets }, options);
      return { ...isolated, link: linkTo(isolated, command, options), identity, runtimeImage: settings.runtimeImage };
    } catch (error) {
      await isolated?.remove();
      options.signal.throwIfAborted();
      if (!(error instanceof PodLost) || tries === MAX_STARTS) throw error;
    }
  }
}

/** Kubernetes does not say what an image's USER, labels and volumes are. */
export async function factsOf(pod: Pod, signal: AbortSignal, container = SANDBOX): Promise<ImageFacts> {
  const text = `${PROBE}\nprintf %s ${shellQuote(ENVIRON)}; cat /proc/self/environ; true`;
  const [report = '', environ = ''] = (await runScript(pod, { container, text }, signal)).split(ENVIRON);
  return { ...readProbe(report), user: '', volumes: [], variables: variablesOf(environ.split('\0').filter(Boolean)) };
}

async function runGuest(
  pod: Pod,
  { spec, facts, identity, assets }: { spec: SandboxSpec; facts: ImageFacts; identity: Identity; assets: string },
  options: StartOptions,
): Promise<Command> {
  const { signal } = options;
  const flags = spec.devcontainer?.shellFlags;
  const run = (script: { text: string; args: string[] }): Promise<string> =>
    runScript(pod, { ...script, container: SANDBOX }, signal);
  const probed = flags ? await shellVariables({ facts, identity, flags }, run, options) : undefined;
  const variables = Object.entries(guestVariables(facts, identity, probed, [spec.derivedVariables]))
    .filter(([name]) => /^[A-Za-z_]\w*$/.test(name))
    .map(([name, value]) => `export ${name}=${shellQuote(value)}`);
  // With these, a project's tools would take themselves to be in a cluster that they can use.
  const unset = Object.keys(facts.variables).filter((name) => /^KUBERNETES_(PORT|SERVICE)\w*$/.test(name));
  const script = [...variables, ...unset.map((name) => `unset ${name}`), ':'].join('\n');
  const files = gzipSync(
    JSON.stringify({ ...(await guestFiles(assets)), ...identity.accountFiles, [VARIABLES]: script }),
  );
  const node = facts.node ? [facts.node] : LENT_NODE.command;
  const command = await exec(pod, SANDBOX, ['/bin/sh', '-c', START, 'sh', String(files.length), ...node], signal);
  const { stream } = command;
  stream.on('error', () => undefined).write(files);
  await once(stream, 'readable', { signal: AbortSignal.any([signal, AbortSignal.timeout(FIRST_OUTPUT_MS)]) }).catch(
    () => undefined,
  );
  if (stream.readableLength > 0) return command;
  stream.destroy();
  signal.throwIfAborted();
  const { text, isLost } = await endingOf(pod, command);
  if (isLost) throw new PodLost(text);
  throw new Problem(
    'sandbox_failed',
    `The sandbox did not start: ${text}.`,
    'Choose another image, or raise "kubernetes.limits".',
  );
}

function linkTo({ pod, how, remove }: IsolatedPod, command: Command, { onLost }: StartOptions): GuestLink {
  const { stream } = command;
  const stopped = new AbortController();
  // A node that is lost closes no connection.
  pod
    .until(() => lossOf(pod), stopped.signal)
    .then(
      () => stream.destroy(),
      () => undefined,
    );
  return {
    stream,
    copyId: pod.name,
    cutOffBy: how,
    async explainExit() {
      const { text, isLost } = await endingOf(pod, command);
      if (isLost) onLost?.();
      return text;
    },
    async stop() {
      stopped.abort();
      stream.destroy();
      await remove();
    },
  };
}

/** The control plane marks a lost node's pods as not ready, while their containers still seem to run. */
function lossOf(pod: Pod): string | undefined {
  const isNotReady = pod.state.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'False');
  return pod.loss ?? (isNotReady && pod.status(SANDBOX)?.state?.running ? 'its node stopped answering' : undefined);
}

/** `isLost` means that nothing in the sandbox was the cause. */
async function endingOf(pod: Pod, command: Command): Promise<{ text: string; isLost: boolean }> {
  const exitCode = await command.ended;
  const terminated = (): { exitCode: number; reason?: string } | undefined => pod.status(SANDBOX)?.state?.terminated;
  await pod.until(() => lossOf(pod) ?? terminated(), AbortSignal.timeout(EXPLAIN_MS)).catch(() => undefined);
  const loss = lossOf(pod);
  if (loss) return { text: loss, isLost: true };
  if (terminated()?.reason === 'OOMKilled') return { text: 'it ran out of memory', isLost: false };
  if (terminated()?.exitCode) return { text: 'its container was killed', isLost: true };
  if (exitCode === undefined) return { text: 'the connection to the cluster was cut', isLost: true };
  const said = command
    .lastErrors()
    .slice(-1000)
    .replace(/[\p{Cc}\s]+/gu, ' ');
  const how = exitCode === 137 ? 'it was killed' : `it exited with status ${exitCode}`;
  return { text: said ? `${how} (${said})` : how, isLost: false };
}
