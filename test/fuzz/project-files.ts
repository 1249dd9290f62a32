import { rmSync } from 'node:fs';
import fc from 'fast-check';
import { Problem } from '../../src/base/problem';
import { checkCommands } from '../../src/harness/environment/plan/check-commands';
import { describePlan, projectPlan } from '../../src/harness/environment/plan/plan';
import { configFiles, projectConfigSchema } from '../support/config';
import { tempFolder, writeFiles } from '../support/folders';
import { orRefusal, type Law } from './law';
import { mutatedLines, mutatedText } from './mutate';

const pretty = (value: object) => JSON.stringify(value, null, 1);

const NODE = {
  'package.json': pretty({
    packageManager: 'pnpm@9.1.0',
    engines: { node: '>=18 <23' },
    workspaces: ['packages/*'],
    scripts: { test: 'vitest run | tee log', lint: 'eslint .', build: 'tsc' },
    dependencies: { pg: '^8' },
  }),
  'pnpm-workspace.yaml': 'packages:\n  - "packages/*"\n  - "!**/test/**"\n',
  '.nvmrc': 'lts/iron\n',
  '.env': 'PASSWORD="a b" # c\nexport PORT=${OTHER:-5432}\n',
  'compose.yaml': `x-base: &base
  restart: always
services:
  db:
    <<: *base
    image: postgres:\${TAG:-16}
    command: postgres -c 'a=b c'
    env_file: [.env]
    environment:
      - POSTGRES_PASSWORD=\${PASSWORD:?unset}
    ports: ["127.0.0.1:\${PORT}:5432/tcp"]
    healthcheck: { test: pg_isready, interval: 1m30s }
  copy:
    extends: { service: db }
`,
};

const PYTHON = {
  'pyproject.toml': `[project]
name = "a"
requires-python = ">=3.9,<3.13"
[project.optional-dependencies]
test = ["pytest>=7"]
[dependency-groups]
dev = ["ruff", { include-group = "test" }]
[tool.uv.workspace]
members = ["libs/*"]
`,
  '.tool-versions': 'python 3.12.1\nnodejs 20\n',
  Makefile: '.PHONY: test\ntest: lint\n\tpytest $(FLAGS)\nlint:\n\truff check .\n',
  '.github/workflows/ci.yml': `on: [push]
jobs:
  test:
    runs-on: ubuntu-latest
    strategy: { matrix: { python: ["3.12"] } }
    services:
      redis: { image: "redis:7", ports: ["6379:6379"] }
    steps:
      - run: |
          sudo apt-get install -y libpq-dev \\
            jq
          pip install -e '.[test]' && pytest
`,
};

const DEVCONTAINER = {
  'go.mod': 'module a\n\ngo 1.22\ntoolchain go1.22.3\n',
  '.devcontainer/Dockerfile': 'ARG V=1\nFROM golang:${V} AS base\nUSER dev\n',
  '.devcontainer/devcontainer.json': `// A comment.\n${pretty({
    build: { dockerfile: 'Dockerfile', args: { V: '${localEnv:V:1}' } },
    runArgs: ['--shm-size=1g', '-e', 'A=b', '--add-host', 'a:127.0.0.1'],
    containerEnv: { PATH: '${containerEnv:PATH}:${containerWorkspaceFolder}' },
    forwardPorts: [3000, 'db:5432'],
    postCreateCommand: { one: 'sudo apt-get install -y jq && go mod download', two: ['make', 'all'] },
  })}`,
};

const TOKENS = [
  ...['{', '}', '[', ']', '"', "'", ',', ': ', '- ', '#', '\\', '=', '.', '*', '../', '(', ' && ', '|', '1'],
  ...['${', '${A:-', '$', 'null', '&a ', '*base', '__proto__', 'constructor', 'sudo '],
];

const damaged = fc
  .constantFrom(...[NODE, PYTHON, DEVCONTAINER].flatMap((files) => Object.keys(files).map((path) => ({ files, path }))))
  .chain(({ files, path }) =>
    mutatedText(fc.oneof(fc.constant(files[path]), mutatedLines(fc.constant(files[path]))), TOKENS).map((text) => ({
      ...files,
      [path]: text,
    })),
  );

export const projectFileLaws: Law[] = [
  {
    name: "a project's manifests, workflows, Compose file and dev container: damaged ones give a plan, or a Problem",
    quickRuns: 30,
    property: fc.asyncProperty(damaged, async (files) => {
      const root = tempFolder();
      writeFiles(root, files);
      await orRefusal(Problem, async () => {
        const plan = await projectPlan(
          { root, folder: '' },
          {},
          [{ ...projectConfigSchema.parse({}), folder: '' }],
          {},
        );
        describePlan(plan, (await checkCommands({ config: configFiles(root), root }, undefined)).commands);
      }).finally(() => rmSync(root, { recursive: true }));
    }),
  },
];
