import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import * as z from 'zod';
import { messageOf, Problem } from '../../../../base/problem';
import { MAX_YAML_DEPTH, nestsTooDeep } from '../../../store/config/front-matter';
import { readSettingsText } from '../../../store/config/jsonc';
import type { EvalCase } from './case';

const REWARD_FILE = '/logs/verifier/reward.txt';

/** Grades a task in the original layout by pytest's summary, because its script may exit with 0 after failed tests. */
const PYTEST_VERDICT =
  "awk '{ print } /= short test summary info =/ { summary = 1 } summary && /^PASSED / { passed = 1 } " +
  "summary && /^(FAILED|ERROR|XPASS) / { failed = 1 } END { exit !(passed && !failed) }'";

const seconds = z.number().positive().max(86_400);
const tags = z.array(z.coerce.string()).nullish();

const originalSchema = z.object({
  instruction: z.string().optional(),
  descriptions: z.array(z.object({ key: z.string().default('base'), description: z.string() })).default([]),
  tags,
  parser_name: z.string().default('pytest'),
  max_agent_timeout_sec: seconds.optional(),
  max_test_timeout_sec: seconds.default(180),
});

const harborSchema = z.object({
  metadata: z.object({ tags: tags.catch([]) }).prefault({}),
  agent: z.object({ timeout_sec: seconds.optional() }).prefault({}),
  verifier: z.looseObject({ timeout_sec: seconds.default(600) }).prefault({}),
  environment: z
    .looseObject({ docker_image: z.string().regex(/^\S+$/).optional(), workdir: z.string().optional() })
    .prefault({}),
  steps: z.array(z.unknown()).default([]),
});

const composeSchema = z.object({
  services: z.record(
    z.string(),
    z.object({
      build: z
        .union([z.string(), z.object({ context: z.string().optional(), dockerfile: z.string().optional() })])
        .optional(),
    }),
  ),
});

type TaskFields = Omit<EvalCase, 'name' | 'folder' | 'heldOut'>;

/** Reads a task in Terminal-Bench's original layout, or in Harbor's (2.0). Undefined when the folder holds neither. */
export async function readTerminalBenchTask(folder: string, name: string): Promise<EvalCase | undefined> {
  const has = (file: string): boolean => existsSync(join(folder, file));
  if (!has('task.toml') && !has('task.yaml')) return undefined;
  const fields = await (has('task.toml') ? readHarbor(folder) : readOriginal(folder));
  const { workdir = '' } = fields;
  if (!/^(\/[\w.-]+)+$/.test(workdir))
    throw unsupported(folder, `works in ${workdir}, which is not a plain absolute path below the root`);
  return { ...fields, name, folder, task: fields.task.trim(), heldOut: false };
}

async function readOriginal(folder: string): Promise<TaskFields> {
  const written = await readData(folder, 'task.yaml', originalSchema);
  const instruction = written.instruction ?? written.descriptions.find(({ key }) => key === 'base')?.description;
  if (!instruction?.trim()) throw invalid(folder, 'task.yaml', 'it has no instruction');
  if (written.parser_name !== 'pytest') throw unsupported(folder, `needs the parser ${written.parser_name}`);
  await readText(folder, 'run-tests.sh');
  const build = (await onlyService(folder, ''))?.build ?? {};
  const { context = '.', dockerfile: name = 'Dockerfile' } = typeof build === 'string' ? { context: build } : build;
  const dockerfile = posix.join(context, name);
  if ([context, dockerfile].some((path) => /^\/|^\.\.(\/|$)|[\\$]/.test(posix.normalize(path))))
    throw unsupported(folder, `is built from ${dockerfile}, which is not a plain path inside it`);
  const [tests, solution] = [join(folder, 'tests'), join(folder, 'solution.sh')];
  return {
    task: instruction,
    tags: written.tags ?? [],
    build: { dockerfile: join(folder, dockerfile), context: join(folder, context) },
    workdir: workdirOf(await readText(folder, dockerfile)),
    agentSeconds: written.max_agent_timeout_sec,
    check: {
      command: `TEST_DIR=/tests bash /tests/run-tests.sh 2>&1 | ${PYTEST_VERDICT}`,
      seconds: written.max_test_timeout_sec,
      files: [tests, join(folder, 'run-tests.sh')].filter(existsSync).map((source) => ({ source, to: '/tests' })),
      container: 'own',
    },
    ...(existsSync(solution) && {
      solution: { files: [{ source: solution, to: '/solution' }], command: 'bash /solution/solution.sh' },
    }),
  };
}

async function readHarbor(folder: string): Promise<TaskFields> {
  const { metadata, agent, verifier, environment, steps } = await readData(folder, 'task.toml', harborSchema);
  await onlyService(folder, 'environment/');
  const isGiven = (value: unknown): boolean => Boolean(value) && !['{}', '[]'].includes(JSON.stringify(value));
  const needs = Object.entries({
    'several steps': steps,
    'a GPU': environment.gpus,
    'MCP servers': environment.mcp_servers,
    'variables from task.toml': isGiven(environment.env) || verifier.env,
    'a container of its own for the tests': verifier.environment_mode === 'separate' || verifier.environment,
  }).find(([, value]) => isGiven(value));
  if (needs) throw unsupported(folder, `needs ${needs[0]}`);
  const script = await readText(folder, 'tests/test.sh');
  if (script.includes('reward.json') && !script.includes('reward.txt'))
    throw unsupported(folder, 'gives its reward in reward.json');
  const dockerfile = 'environment/Dockerfile';
  const { docker_image: image } = environment;
  const text = image && !existsSync(join(folder, dockerfile)) ? '' : await readText(folder, dockerfile);
  return {
    task: await readText(folder, 'instruction.md'),
    tags: metadata.tags ?? [],
    ...(image ? { image } : { build: { dockerfile: join(folder, dockerfile), context: join(folder, 'environment') } }),
    workdir: environment.workdir?.replace(/(?<=.)\/$/, '') ?? workdirOf(text),
    agentSeconds: agent.timeout_sec,
    check: {
      command: 'bash /tests/test.sh',
      seconds: verifier.timeout_sec,
      files: [{ source: join(folder, 'tests'), to: '/tests' }],
      container: 'own',
      rewardFile: REWARD_FILE,
    },
    ...(existsSync(join(folder, 'solution/solve.sh')) && {
      solution: { files: [{ source: join(folder, 'solution'), to: '/solution' }], command: 'bash /solution/solve.sh' },
    }),
  };
}

/** The service in the task's docker-compose file, if it has that file. Throws if the task needs several containers. */
async function onlyService(
  folder: string,
  inside: string,
): Promise<z.infer<typeof composeSchema>['services'][string] | undefined> {
  const file = ['yaml', 'yml']
    .map((end) => `${inside}docker-compose.${end}`)
    .find((name) => existsSync(join(folder, name)));
  if (!file) return undefined;
  const { services } = await readData(folder, file, composeSchema);
  // Harbor adds its own service, `main`, to those of the file.
  const names = [...new Set([...(inside ? ['main'] : []), ...Object.keys(services)])];
  if (names.length > 1) throw unsupported(folder, `needs several containers (${names.join(', ')})`);
  return Object.values(services)[0];
}

/** The WORKDIR of a Dockerfile's last stage. Without one it is /app, as in Terminal-Bench's own base images. */
function workdirOf(dockerfile: string): string {
  const stage = dockerfile.split(/^[ \t]*FROM\s/im).at(-1) ?? '';
  const steps = [...stage.matchAll(/^[ \t]*WORKDIR[ \t]+"?([^"\r\n]*[^"\s])/gim)].map(([, path = '']) => path);
  return posix.resolve('/app', ...steps);
}

async function readData<Value>(folder: string, file: string, schema: z.ZodType<Value>): Promise<Value> {
  const text = await readText(folder, file);
  const isToml = file.endsWith('.toml');
  if (!isToml && (await nestsTooDeep(text)))
    throw invalid(folder, file, `it is nested more than ${MAX_YAML_DEPTH} deep`);
  const parse: (text: string) => unknown = isToml ? (await import('smol-toml')).parse : (await import('yaml')).parse;
  let data: unknown;
  try {
    data = parse(text);
  } catch (error) {
    throw invalid(folder, file, messageOf(error).replace(/:?\n[^]*/, ''));
  }
  const parsed = schema.safeParse(data);
  if (parsed.success) return parsed.data;
  throw invalid(folder, file, parsed.error.issues.map(({ path, message }) => `${path.join('.')} ${message}`.trim())[0]);
}

async function readText(folder: string, file: string): Promise<string> {
  const text = (await readSettingsText(join(folder, file)))?.text;
  if (!text?.trim()) throw invalid(folder, file, 'it is missing or empty');
  return text.replaceAll('\r\n', '\n');
}

function invalid(folder: string, file: string, cause: string | undefined): Problem {
  return new Problem('config', `Cannot use ${join(folder, file)}: ${cause}.`, 'Correct it, or leave the task out.');
}

function unsupported(folder: string, cause: string): Problem {
  return new Problem('config', `The task ${folder} ${cause}. Belay does not support that.`, 'Leave the task out.');
}
