import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { gitProject, tempFolder, writeFiles } from './folders';
import { scenario } from './scenario';

export const REPOSITORY = join(__dirname, '../..');
export const read = (...path: string[]) => readFileSync(join(...path), 'utf8');
export const action = parse(read(REPOSITORY, 'action.yml'));

/** Runs the step as action.yml has it, in the way that a runner does. */
async function runStep(cwd: string, inputs: Record<string, string>, more = {}) {
  const step = action.runs.steps.find(({ id }) => id === 'belay');
  const temp = tempFolder();
  writeFiles(temp, { outputs: '', summary: '' });
  const given = Object.entries<string>(step.env).map(([variable, expression]) => {
    const name = /^\$\{\{ inputs\.([\w-]+) \}\}$/.exec(expression)![1];
    return [variable, inputs[name] ?? action.inputs[name].default ?? ''];
  });
  const env = {
    PATH: process.env.PATH,
    HOME: temp,
    RUNNER_TEMP: temp,
    GITHUB_ACTION_PATH: REPOSITORY,
    GITHUB_OUTPUT: join(temp, 'outputs'),
    GITHUB_STEP_SUMMARY: join(temp, 'summary'),
    ...Object.fromEntries(given),
    ...more,
  };
  const [exit, stdout, stderr] = await new Promise<any[]>((resolve) =>
    execFile('bash', ['--noprofile', '--norc', '-eo', 'pipefail', '-c', step.run], { cwd, env }, (error, ...streams) =>
      resolve([error?.code ?? 0, ...streams]),
    ),
  );
  assert.equal(stderr, '');
  const lines = read(temp, 'outputs')
    .trim()
    .split('\n')
    .map((line) => line.split('='));
  assert.deepEqual(
    lines.map(([name]) => name),
    Object.keys(action.outputs),
  );
  const outputs = Object.fromEntries(lines);
  assert.equal(read(outputs.summary), read(temp, 'summary'));
  const [, , inert, obeyed] = /^::stop-commands::(\S+)\n(.*)\n::\1::\n(.*)$/s.exec(stdout)!;
  return { exit, outputs, inert, obeyed, summary: read(outputs.summary) };
}

/** A project and a scripted model to run the Action on. */
export async function project(script, sandbox: 'docker' | 'local') {
  const world = await scenario(gitProject({ 'a.txt': 'one\n' }), { script, sandbox });
  const { model, baseUrl, image } = world.settings;
  const run = (inputs) =>
    runStep(world.root, { model, 'base-url': baseUrl, image, ...inputs }, { ...world.env, BELAY_SANDBOX: sandbox });
  return { ...world, run };
}
