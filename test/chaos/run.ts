import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { resourceName } from '../../src/sandbox/docker/container';
import { startBelay, type RunningBelay } from '../support/cli';
import { engineRelay, unlessOvertaken } from '../support/engine-relay';
import { gitProject, snapshotFolder } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { endScenarios, say, scenario } from '../support/scenario';
import { FORMATS, type ScriptedRequest, type Step } from '../support/scripted-model';
import { checkEnding, checkInvariants, type Witnessed } from './invariants';
import { planFor, PROVIDER_FAULTS, type Blow, type Moment } from './plan';

const HANG_MS = 100_000;
const MAX_PROCESSES = 12;
/** A turn whose strike has not come after this many calls ends, so that the moments of a start come round again. */
const CALLS_PER_TURN = 4;

/** One session, resumed until its plan's blows have all landed and it is done. `tell` gets the story as it happens. */
export async function chaosRun(seed: number, tell: (line: string) => void): Promise<void> {
  const { strikes, replies, faults } = planFor(seed);
  const format = FORMATS[seed % FORMATS.length]!;
  const seen: Witnessed = { begun: [], spoiled: new Set(), printed: [], volumeRemovals: 0 };
  let belay: RunningBelay;
  let landing: Promise<void> | undefined;
  let blowFailure: unknown;
  let landed: (typeof strikes)[number][] = [];
  /** The calls that were asked for since the last blow. The work is done only when the last of them has succeeded. */
  let fresh: string[] = [];
  let finished = false;

  /** Resolves when the blow that is due at this moment, if any, has landed. */
  async function reach(moment: Moment, detail: string): Promise<void> {
    const [strike] = strikes;
    if (landing || strike?.moment !== moment || strike.after-- > 0) return;
    tell(`${strike.blow} at ${moment} ${detail}`);
    landed.push(strike);
    await (landing = land(strike.blow).catch((error) => void (blowFailure = error)));
    [landing, fresh, finished] = [undefined, [], false];
    strikes.shift();
  }

  async function land(blow: Blow): Promise<void> {
    const name = resourceName(readdirSync(join(home, 'sessions'))[0]!);
    const container = docker.getContainer(name);
    if (blow === 'Stop') {
      const heard = belay.printed(/Stopping/).catch(() => undefined);
      // A second signal means "quit at once", which the other blows cover.
      if (landed.filter((strike) => strike.blow === 'Stop').length === 1) belay.child.kill('SIGINT');
      await heard;
    }
    if (blow.includes('kill -9')) await (belay.child.kill('SIGKILL'), belay.result);
    if (blow.includes('engine')) relay.down();
    if (blow.includes('engine') || blow === 'kill the container') await container.kill().catch(unlessOvertaken);
    if (blow === 'restart the engine') await relay.up();
    if (blow.includes('remove')) await container.remove({ force: true }).catch(unlessOvertaken);
    if (blow.includes('volume')) {
      seen.volumeRemovals += 1;
      await docker.getVolume(name).remove().catch(unlessOvertaken);
    }
  }

  function respond(request: ScriptedRequest): Step {
    const number = model.requests.length;
    const { calls, reasons, text, midStream } = replies[number % replies.length]!;
    const succeeded = request.lastToolResult?.includes(`finished ${fresh.at(-1)}\n`);
    finished = succeeded === true && (strikes.length === 0 || fresh.length >= CALLS_PER_TURN);
    if (finished) return say('Done.');

    const names = Array.from({ length: calls }, (_, index) => `work-${number}-${index + 1}`);
    const step: Step = {
      text,
      reasoning: reasons ? `Thoughts on request ${number}.` : undefined,
      calls: names.map((name) => ({ name: 'bash', id: name, args: { command: commandFor(name, counter.authority) } })),
      // The model awaits this only once it gets there.
      [midStream ? 'gate' : 'hold']: { then: (go: () => void) => void reach('model request', `${number}`).then(go) },
    };
    const fault = faults.find((fault) => fault.request === number)?.name;
    if (!fault) return (fresh.push(...names), step);
    tell(`${fault} in reply ${number}`);
    for (const name of names) seen.spoiled.add(name);
    return PROVIDER_FAULTS[fault](step);
  }

  const root = gitProject({ 'notes.txt': 'start\n', 'src/kept.txt': 'kept\n' });
  const before = snapshotFolder(root);
  const { home, docker, model, flags, env, open } = await scenario(root, { format, script: respond });
  const relay = await engineRelay((request) => reach('engine request', request.replace(/\?.*/, '')));
  // Commands report to the host, so that the count of their runs outlives every container.
  const counter = await listening(
    createServer((request, response) => {
      const [, point, name] = request.url!.split('/');
      if (point === 'begin') seen.begun.push(name!);
      void reach('command', `${point} of ${name}`).then(() => response.end());
    }),
  );

  try {
    let args = ['run', 'Do the work.'];
    for (let processes = 1; ; processes++) {
      assert.ok(processes <= MAX_PROCESSES, 'the session never gets done');
      [landed, fresh, finished] = [[], [], false];
      await relay.up();
      belay = startBelay([...args, ...flags, '--allow-host', counter.authority, '--json'], {
        cwd: root,
        env: { ...env, DOCKER_HOST: relay.dockerHost },
      });
      createInterface(belay.child.stdout).on('line', (line) => {
        void reach('log event', /"type":"(\w+)"/.exec(line)?.[1] ?? '');
      });
      let hung = false;
      const watchdog = setTimeout(() => (hung = belay.child.kill('SIGKILL')), HANG_MS);
      const result = await belay.result;
      clearTimeout(watchdog);
      await landing;
      tell(`${format.name}: belay ${args[0]} ended with ${result.status}. ${result.stderr.trim()}`);
      assert.ifError(blowFailure);
      assert.ok(!hung, 'belay hangs');
      const lines = result.stdout.split('\n').slice(0, -1);
      const events = lines.map((line) => JSON.parse(line));
      seen.printed.push(...events);
      const blows = landed.map(({ blow }) => blow);
      checkEnding(result, events, blows);
      if (result.status === 0 && finished && strikes.length === 0) break;
      const hasTask = seen.printed.some(({ type }) => type === 'user_message');
      args = ['resume', 'last', ...(hasTask && !landed.at(-1)?.resumeWithMessage ? [] : ['Go on.'])];
    }
    await checkInvariants(await open(), model, seen);
    assert.deepEqual(snapshotFolder(root), before, "the user's folder has changed");
  } finally {
    relay.down();
    closeServers();
    await endScenarios();
  }
}

function commandFor(name: string, counter: string): string {
  const report = (point: string): string => `curl -fsS http://${counter}/${point}/${name}`;
  const work = [`echo ${name} >>notes.txt`, `touch ${name}`];
  return [report('begin'), ...work, report('end'), 'cat notes.txt', `echo finished ${name}`].join(' && ');
}
