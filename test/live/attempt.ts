import { isDeepStrictEqual } from 'node:util';
import { cachePath } from '../../scripts/rig/cache.mjs';
import type { SessionEvent } from '../../src/harness/protocol/events';
import { belay } from '../support/cli';
import { testEngine } from '../support/engine';
import { gitProject, snapshotFolder, type FolderSnapshot } from '../support/folders';
import type { WireFormat } from './formats';
import type { Task } from './tasks';
import { judge, type Verdict } from './verdict';

export interface Setup {
  /** The path of `cli.js`. */
  program: string;
  baseUrl: string;
  model: string;
  key: string;
  maxSteps: number;
}

/** Runs one task as a user would: `run`, `accept`, `rm`. Nothing that the model writes is run outside the sandbox. */
export async function attempt(
  task: Task,
  format: WireFormat,
  { program, baseUrl, model, key, maxSteps }: Setup,
): Promise<{ verdict: Verdict; events: SessionEvent[] }> {
  const { dockerHost, image } = await testEngine();
  const cwd = gitProject(task.files);
  // The store outlasts an interrupted run, so that `belay gc` can still find that run's sandbox.
  const env = { BELAY_HOME: cachePath('live', 'store'), DOCKER_HOST: dockerHost, [format.keyVariable]: key };
  const cli = (...args: string[]) => belay(args, { program, cwd, env });
  const before = snapshotFolder(cwd);

  const flags = ['--model', `${format.provider}/${model}`, '--base-url', baseUrl, '--image', image];
  const { status, stdout, stderr } = await cli('run', task.prompt, ...flags, '--max-steps', `${maxSteps}`, '--json');
  let events: SessionEvent[] = [];
  try {
    events = stdout.split('\n').flatMap((line) => (line ? [JSON.parse(line) as SessionEvent] : []));
    if (events.length === 0) throw new Error(stderr.trim());
    if (changesSince(before, cwd).length > 0) throw new Error('the project changed before anything was accepted');
    if ((await cli('diff', 'last')).stdout) {
      const accepted = await cli('accept', 'last');
      if (accepted.status !== 0) throw new Error(`accept failed: ${accepted.stderr.trim()}`);
    }
    const changed = Object.fromEntries(changesSince(before, cwd));
    return { verdict: judge(task, { status, events, changed }), events };
  } catch (error) {
    return { verdict: { result: 'harness error', why: (error as Error).message }, events };
  } finally {
    await cli('rm', 'last');
  }
}

function changesSince(before: FolderSnapshot, root: string): [string, string | undefined][] {
  const after = snapshotFolder(root);
  const bytesOf = (entry: FolderSnapshot[string] | undefined) => (entry && 'bytes' in entry ? entry.bytes : undefined);
  return Object.keys({ ...before, ...after })
    .filter((path) => !isDeepStrictEqual(bytesOf(before[path]), bytesOf(after[path])))
    .map((path) => [path, bytesOf(after[path])?.toString()]);
}
