import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type Dockerode from 'dockerode';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { allBackends, createHarness, type Session } from '../../src/harness/harness';
import { textOf } from '../../src/harness/protocol/content';
import type { EventOf, SessionEvent } from '../../src/harness/protocol/events';
import type { Choice } from '../../src/harness/protocol/questions';
import { sandboxesOf, storeId } from '../../src/harness/store/sandboxes';
import type { SandboxBackend } from '../../src/sandbox/backend';
import { belay, startBelay } from './cli';
import { usualNamespace, type TestNamespace } from './cluster';
import { testEngine } from './engine';
import { tempFolder } from './folders';
import { builtAssets, USUAL_SANDBOX, type SandboxKind } from './sandbox';
import { FORMATS, scriptedModel, type Script, type Step } from './scripted-model';

export const TEST_KEY = 'sk-test-4f1c9a7e2b6d8035';

export const bash = (command: string): Step => ({ calls: [{ name: 'bash', args: { command } }] });
export const call = (name: string, args: object): Step => ({ calls: [{ name, args }] });
export const say = (text: string): Step => ({ text });

export type Scenario = Awaited<ReturnType<typeof scenario>>;

const cleanUps: (() => Promise<void>)[] = [];

/** Ends every scenario that this file has started. Give it to `afterEach` or `after`. */
export async function endScenarios(): Promise<void> {
  for (const cleanUp of cleanUps.splice(0)) await cleanUp();
}

/** A store, a scripted model and the real engine around a project, to drive in this process or through the built CLI. */
export async function scenario(
  root: string,
  {
    script = [],
    format = FORMATS[2],
    canAsk = false,
    sandbox = USUAL_SANDBOX,
    namespace,
  }: {
    sandbox?: SandboxKind;
    namespace?: TestNamespace;
    canAsk?: boolean;
    script?: Script;
    format?: (typeof FORMATS)[number];
  } = {},
) {
  const { dockerHost, image, docker } = await testEngine();
  const home = tempFolder();
  const assets = builtAssets();
  const model = await scriptedModel(script, { key: TEST_KEY });
  const isLocal = sandbox === 'local';
  if (isLocal) await requirePrograms('bwrap');
  const pods = sandbox === 'kubernetes' ? (namespace ?? (await usualNamespace())) : undefined;
  const isDocker = sandbox === 'docker';
  const backend = allBackends({ assets, home, env: { ...pods?.env, DOCKER_HOST: dockerHost, PATH: process.env.PATH } });
  const keys = { get: () => Promise.resolve(TEST_KEY), howToSet: () => 'Set the key.' };
  const harness = createHarness({ home, assets, backend, keys, canAsk });
  const settings = { model: format.model, baseUrl: model.url, image, maxSteps: 50, ...(!isDocker && { sandbox }) };
  const env = { ...pods?.env, BELAY_HOME: home, DOCKER_HOST: dockerHost, [format.keyVariable]: TEST_KEY };
  const flags = [
    '--model',
    format.model,
    '--base-url',
    model.url,
    '--image',
    image,
    ...(isDocker ? [] : ['--sandbox', sandbox]),
  ];
  const sessions: Session[] = [];
  const track = (session: Session): Session => (sessions.push(session), session);

  cleanUps.push(async () => {
    await Promise.all(sessions.map((session) => session.close()));
    await model.close();
    await removeSandboxes(home, backend, docker);
    assert.deepEqual(model.refused, [], 'the model refused a request');
  });

  /** Runs a turn in which the model makes these steps and then finishes. Gives its tool results, less the line for status 0. */
  async function act(session: Session, ...steps: Step[]): Promise<string[]> {
    const from = session.events.length;
    model.push(...steps, say('Done.'));
    assert.deepEqual(await session.execute({ type: 'send', text: 'Go.' }), { type: 'turn_ended', outcome: 'done' });
    return eventsOf(session.events.slice(from), 'tool_result').map(({ content }) =>
      textOf(content).replace(/\n?\[Exit status 0\]$/, ''),
    );
  }

  return {
    root,
    home,
    model,
    docker,
    backend,
    harness,
    settings,
    env,
    /** What `belay run` needs in order to use this model and image. */
    flags,
    act,
    create: async () => track(await harness.create(root, settings)),
    open: async (name = 'last') => track(await harness.open(name, root)),
    cli: (...args: string[]) => belay(args, { cwd: root, env }),
    startCli: (...args: string[]) => startBelay(args, { cwd: root, env }),
    /** Resolves once a file exists in the session's sandbox. In a container, it runs `first` there before it waits. */
    async sandboxHas(sessionId: string, path: string, first = 'true'): Promise<void> {
      if (isLocal)
        return void (await waitFor(path, () => existsSync(join(home, 'copies', sessionId, 'workspace', path))));
      const wait = ['sh', '-c', `${first}; until [ -e "$0" ]; do sleep 0.02; done`, `/workspace/${path}`];
      if (pods) return void (await pods.kubectl('exec', (await pods.podOf(sessionId)).metadata.name, '--', ...wait));
      const container = (await docker.listContainers()).find(({ Labels }) => Object.values(Labels).includes(sessionId));
      const exec = await docker.getContainer(container!.Id).exec({ Cmd: wait, AttachStdout: true });
      await once((await exec.start({})).resume(), 'end');
    },
    /** A file of the user's, byte for byte. */
    read: (path: string) => readFileSync(join(root, path), 'latin1'),
  };
}

/** Removes the sandboxes of a store's sessions, and its caches. */
export async function removeSandboxes(home: string, backend: SandboxBackend, docker: Dockerode): Promise<void> {
  const stored = join(home, 'sessions');
  if (!existsSync(stored)) return;
  await Promise.all(readdirSync(stored).flatMap((id) => sandboxesOf(home, id).map((each) => backend.remove(each))));
  const filters = { label: ['belay.cache', `belay.store=${storeId(home)}`] };
  for (const { Name } of (await docker.listVolumes({ filters })).Volumes ?? []) await docker.getVolume(Name).remove();
  for (const { Id, Labels } of await docker.listImages({ filters }))
    if (Labels['belay.cache'] === 'packages') await docker.getImage(Id).remove();
}

export function eventsOf<Type extends SessionEvent['type']>(events: readonly SessionEvent[], type: Type) {
  return events.filter((event) => event.type === type) as EventOf<Type>[];
}

/** Resolves when a running command has printed this. */
export function outputSeen(session: Session, text: string): Promise<void> {
  return new Promise((resolve) => {
    let seen = '';
    const unsubscribe = session.subscribe((update) => {
      if (update.type === 'tool_output') seen += update.text;
      if (!seen.includes(text)) return;
      unsubscribe();
      resolve();
    });
  });
}

/** A promise, and the function that resolves it. */
export function gate(): { opened: Promise<void>; open(): void } {
  let open = (): void => undefined;
  return { opened: new Promise((resolve) => (open = resolve)), open };
}

/** Gives this answer to every question of a session that can ask. The returned list fills with the questions. */
export function answerConsents(session: Session, choice: Choice): EventOf<'consent_requested'>[] {
  const asked: EventOf<'consent_requested'>[] = [];
  session.subscribe((update) => {
    if (update.type !== 'event' || update.event.type !== 'consent_requested') return;
    asked.push(update.event);
    void session.execute({ type: 'answer_consent', request: update.event.id, choice });
  });
  return asked;
}
