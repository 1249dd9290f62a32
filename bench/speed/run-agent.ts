import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cachePath } from '../../scripts/rig/cache.mjs';
import { CLI_PATH } from '../../test/support/cli';
import { git, writeFiles } from '../../test/support/folders';
import { AGENT_PATH, AGENTS, type Agent, type AgentName } from './agents';
import { certificate } from './certificate';
import { timingModel } from './timing-model';

/** Where an agent is run. */
export interface Fixture {
  dockerHost: string;
  image: string;
  /** Kept from run to run, as a user's is. */
  home: string;
  project: string;
}

export interface Run {
  startToRequestMs: number;
  startToResultMs: number;
  /** For each step, from the end of its reply to the arrival of the next request. */
  taxMs: number[];
  firstRequestBytes: number;
  sentMiB: number;
  /** The peak memory of the agent's largest process. */
  peakMiB: number;
  totalMs: number;
}

const TIMEOUT_MS = 30 * 60_000;

let homes: string | undefined;

export function newFixture(engine: Pick<Fixture, 'dockerHost' | 'image'>, project: string): Fixture {
  if (!homes) {
    // Codex refuses a home in the system's temporary folder.
    const made = (homes = mkdtempSync(cachePath('homes-')));
    process.once('exit', () => rmSync(made, { recursive: true, force: true }));
  }
  const home = mkdtempSync(join(homes, 'home-'));
  return { dockerHost: engine.dockerHost, image: engine.image, project, home };
}

/** Runs one new session to its end. Throws unless every step's command ran and the agent exited with 0. */
export async function runAgent(name: AgentName, fixture: Fixture, steps: number, thinkMs = 0): Promise<Run> {
  const agent: Agent = AGENTS[name];
  let pid = 0;
  let peakMiB = 0;
  const model = await timingModel({ steps, thinkMs, beforeEnd: () => void (peakMiB = largestPeakMiB(pid)) });
  try {
    writeFiles(fixture.home, agent.files?.(model.url) ?? {});
    if (agent.prepare) await execute(agent.prepare(model.url), fixture, agent.env).ended;
    const began = performance.now();
    const running = execute(agent.command(model.url, fixture.image), fixture, agent.env);
    pid = running.pid;
    await running.ended;
    const { exchanges, faults } = model;
    const [first, second] = exchanges;
    if (faults.length > 0 || exchanges.length <= steps || !first || !second)
      throw new Error(`${name} made ${exchanges.length} requests for ${steps} steps. ${faults[0] ?? ''}`);
    return {
      startToRequestMs: first.arrived - began,
      startToResultMs: second.arrived - began,
      taxMs: exchanges.slice(1, steps + 1).map(({ arrived }, step) => arrived - exchanges[step]!.answered),
      firstRequestBytes: first.bytes,
      sentMiB: exchanges.reduce((sum, { bytes }) => sum + bytes, 0) / 1024 ** 2,
      peakMiB,
      totalMs: performance.now() - began,
    };
  } finally {
    model.close();
  }
}

/** Runs a command of Belay's on the fixture's store, and gives its output. */
export function belay(fixture: Fixture, ...args: string[]): Promise<string> {
  return execute(['node', CLI_PATH, ...args], fixture).ended;
}

/** Deletes the fixture's sessions, and all that they keep on the engine. */
export async function removeSessions(fixture: Fixture, except: string[] = []): Promise<void> {
  const sessions = JSON.parse(await belay(fixture, 'sessions', '--json')) as { id: string }[];
  for (const { id } of sessions) if (!except.includes(id)) await belay(fixture, 'rm', id);
}

function execute(
  [program = '', ...args]: string[],
  fixture: Fixture,
  own = {},
): { pid: number; ended: Promise<string> } {
  const env = {
    PATH: AGENT_PATH,
    HOME: fixture.home,
    DOCKER_HOST: fixture.dockerHost,
    DO_NOT_TRACK: '1',
    ...certificate().trust,
    ...own,
  };
  const child = spawn(program, args, {
    cwd: fixture.project,
    env,
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: TIMEOUT_MS,
  });
  let [output, errors] = ['', ''];
  child.stdout.on('data', (chunk) => (output += chunk));
  child.stderr.on('data', (chunk) => (errors = `${errors}${chunk}`.slice(-2000)));
  const ended = once(child, 'close').then(([status]) => {
    if (status === 0) return output;
    throw new Error(`${[program, ...args].join(' ')} ended with ${status}:\n${output.slice(-1000)}${errors}`);
  });
  return { pid: child.pid ?? 0, ended };
}

/** Some agents run as a launcher plus a program. Only the largest process is counted, which favours those agents. */
function largestPeakMiB(pid: number): number {
  try {
    const own = Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) / 1024;
    const children = readdirSync(`/proc/${pid}/task`).flatMap(
      (task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
    );
    return Math.max(own, ...children.map(Number).map(largestPeakMiB));
  } catch {
    // A short-lived child has ended meanwhile.
    return 0;
  }
}

const FILES_PER_FOLDER = 50;

/** A git repository of this many distinct source files, 2.7 kB each unless given. It is made once, and kept. */
export function generatedProject(files: number, lines = 34): string {
  const root = cachePath('bench', `${files}x${lines}`);
  const finished = `${root}.made`;
  if (existsSync(finished)) return root;
  rmSync(root, { recursive: true, force: true });
  for (let file = 0; file < files; file++) {
    const folder = Math.floor(file / FILES_PER_FOLDER);
    const line = (number: number): string =>
      `export const v${number} = '${createHash('sha224').update(`${file} ${number}`).digest('hex')}';\n`;
    const text = Array.from({ length: lines }, (_, number) => line(number)).join('');
    writeFiles(root, { [`packages/p${Math.floor(folder / 20)}/m${folder}/f${file}.js`]: text });
  }
  writeFiles(root, { '.gitignore': 'node_modules/\ndist/\n*.log\n' });
  git(root, 'init');
  git(root, 'add', '--all');
  git(root, 'commit', '--quiet', '--message', 'Start');
  writeFileSync(finished, '');
  return root;
}
