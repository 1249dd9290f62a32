import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../../scripts/rig/programs.mjs';
import type { TestEngine } from '../../test/support/engine';
import { git, gitProject, tempFolder } from '../../test/support/folders';
import { answerConsents, bash, endScenarios, eventsOf, scenario } from '../../test/support/scenario';
import { generatedProject, newFixture, removeSessions, runAgent } from './run-agent';
import { median, millisecondsOf, repeated } from './statistics';

/* What a user waits for, each beside the least that the same work takes without Belay. */

/** In milliseconds. */
export interface Wait {
  belay: number;
  floor: number;
}

const CHECK_MS = 1000;

const config = (value: object) => ({ '.belay/config.json': JSON.stringify(value) });

function medians(waits: Wait[]): Wait {
  return { belay: median(waits.map(({ belay }) => belay)), floor: median(waits.map(({ floor }) => floor)) };
}

/** Start to first tool result with an empty store, beside `git clone`. */
export async function firstSession(engine: TestEngine, files: number, rounds: number): Promise<Wait> {
  const project = generatedProject(files);
  return medians(
    await repeated(rounds, async () => {
      const fixture = newFixture(engine, project);
      const { startToResultMs } = await runAgent('Belay', fixture, 1, 1000).finally(() => removeSessions(fixture));
      const clone = tempFolder();
      const floor = await millisecondsOf(() => run('git', ['clone', '--quiet', project, clone]));
      rmSync(clone, { recursive: true });
      return { belay: startToResultMs, floor };
    }),
  );
}

/** From the model's last word to the verdict, after the first time, beside the checks' own time. */
export async function verdict(rounds: number): Promise<Wait> {
  const { create, act } = await scenario(gitProject(config({ checks: [`sleep ${CHECK_MS / 1000}`] })));
  const session = await create();
  const turn = async (): Promise<Wait> => {
    await act(session, bash('echo more >>notes'));
    const [reply, checked] = [eventsOf(session.events, 'reply').at(-1)!, eventsOf(session.events, 'checked').at(-1)!];
    return { belay: checked.at - reply.at, floor: CHECK_MS };
  };
  await turn();
  return medians(await repeated(rounds, turn).finally(endScenarios));
}

/** A later session's setup, beside `cp -r` of what it installs, in the same sandbox. */
export async function cachedSetup(files: number, rounds: number): Promise<Wait> {
  const install = `for (let file = 0; file < ${files}; file++) {
    const folder = 'node_modules/p' + Math.floor(file / 50);
    fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(folder + '/' + file + '.js', String(file).repeat(500));
  }`;
  const root = gitProject({
    ...config({ setup: 'node install.js' }),
    '.gitignore': 'node_modules\n',
    'install.js': `const fs = require('fs'); ${install}`,
  });
  const { create, act } = await scenario(root, { canAsk: true });
  const session = async (command: string): Promise<Wait> => {
    const opened = await create();
    answerConsents(opened, 'project');
    const [printed] = await act(opened, bash(command));
    await opened.close();
    return { belay: eventsOf(opened.events, 'setup_ended')[0].durationMs, floor: Number(printed) * 1000 };
  };
  await session('true');
  return medians(
    await repeated(rounds, () => session('TIMEFORMAT=%R; time cp -r node_modules /tmp/copy')).finally(endScenarios),
  );
}

/** `belay accept` of a change to every file, beside `git checkout` of the same change. */
export async function accept(files: number, rounds: number): Promise<Wait> {
  const once = async (): Promise<Wait> => {
    const root = join(tempFolder(), 'project');
    cpSync(generatedProject(files), root, { recursive: true });
    const { create, act, cli } = await scenario(root);
    const session = await create();
    await act(session, bash("git ls-files '*.js' | xargs sed -i '1s/v0/w0/'"));
    await session.close();
    const belay = await millisecondsOf(async () => {
      const { status, stderr } = await cli('accept', 'last');
      if (status !== 0) throw new Error(stderr);
    });
    git(root, 'commit', '--quiet', '--all', '--message', 'Change');
    const floor = await millisecondsOf(() => run('git', ['checkout', '--quiet', 'HEAD~'], { cwd: root }));
    await endScenarios();
    return { belay, floor };
  };
  return medians(await repeated(rounds, once));
}
