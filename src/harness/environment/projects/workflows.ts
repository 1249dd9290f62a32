import { join, posix } from 'node:path';
import { nestsTooDeep } from '../../store/config/front-matter';
import { entriesAt, valueAt, type CodeProject } from './ecosystem';
import { folderFiles } from './folder-files';

/** A job of the repository's GitHub workflows that runs tests. */
export interface TestJob {
  /** Its commands, a line each and in order. `folder` is from the root, as a project's is. */
  commands: { folder: string; text: string }[];
  /** The versions that it sets up, by the name of the action's input, such as `java-version`. */
  versions: Map<string, string[]>;
}

export const RUNS_TESTS = /\b(tests?|pytest|tox|nox|rspec|phpunit|pest|verify|rake|jest|vitest|mocha|gradlew|mvnw?)\b/;
const MAX_WORKFLOWS = 50;
const MAX_LENGTH = 100_000;
/** The plan is made again in each turn, and parsing YAML is the slow part of that. */
const parsed = new Map<string, { text: string; jobs: TestJob[] }>();

/** The test jobs of the workflows whose text matches `mentions`. They are hints, so a broken workflow has none. */
export async function testJobs(root: string, mentions: RegExp): Promise<TestJob[]> {
  const folder = join(root, '.github/workflows');
  const files = await folderFiles(folder);
  const all: TestJob[] = [];
  for (const name of files.names.filter((each) => /\.ya?ml$/.test(each)).slice(0, MAX_WORKFLOWS)) {
    const [path, text] = [join(folder, name), await files.text(name)];
    if (text.length > MAX_LENGTH || !RUNS_TESTS.test(text) || !mentions.test(text)) continue;
    const known = parsed.get(path);
    const jobs = known?.text === text ? known.jobs : await jobsIn(text).catch(() => []);
    parsed.set(path, { text, jobs });
    all.push(...jobs);
  }
  return all;
}

/** For each test job whose workflow matches `mentions`, the commands that it runs in a project's folder. */
export async function ciCommands({ root, folder }: CodeProject, mentions: RegExp): Promise<string[][]> {
  const jobs = await testJobs(root, mentions);
  return jobs.map(({ commands }) => commands.flatMap((command) => (command.folder === folder ? command.text : [])));
}

async function jobsIn(text: string): Promise<TestJob[]> {
  if (await nestsTooDeep(text)) return [];
  // This schema keeps 3.10 as text.
  const workflow: unknown = (await import('yaml')).parse(text, { schema: 'failsafe', logLevel: 'error' });
  return entriesAt(workflow, 'jobs').flatMap(([, job]) => {
    const steps = entriesAt(job, 'steps').map(([, step]) => step);
    const commands = steps.flatMap((step) => {
      const places = [step, valueAt(job, 'defaults', 'run'), valueAt(workflow, 'defaults', 'run')];
      const [place = '.'] = places.flatMap((each) => textsOf(valueAt(each, 'working-directory')));
      const folder = posix.join(place, '/').replace(/^\.\/$/, '');
      return textsOf(valueAt(step, 'run')).flatMap((script) =>
        script.split(/\n|&&/).map((line) => ({ folder, text: line.trim() })),
      );
    });
    const versions = new Map<string, string[]>();
    for (const [input, value] of steps.flatMap((step) => entriesAt(step, 'with')))
      versions.set(input, [...(versions.get(input) ?? []), ...textsOf(value).flatMap(expandIn(workflow, job))]);
    return commands.some((command) => RUNS_TESTS.test(command.text)) ? { commands, versions } : [];
  });
}

/** The values that an input takes, which may name the job's matrix or a variable. */
function expandIn(workflow: unknown, job: unknown): (written: string) => string[] {
  return (written) => {
    const [, context, key = ''] = /^\$\{\{\s*(matrix|env)\.([\w-]+)\s*\}\}$/.exec(written) ?? [];
    const matrix = valueAt(job, 'strategy', 'matrix');
    const tables = {
      matrix: [matrix, ...entriesAt(matrix, 'include').map(([, row]) => row)],
      env: [valueAt(job, 'env'), valueAt(workflow, 'env')],
    };
    if (context !== 'matrix' && context !== 'env') return written.split('\n');
    return tables[context].flatMap((table) => textsOf(valueAt(table, key)));
  };
}

function textsOf(value: unknown): string[] {
  return [value].flat().filter((each) => typeof each === 'string');
}
