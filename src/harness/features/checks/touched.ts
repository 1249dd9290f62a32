import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { INSTALL_SCRIPTS, packageIn, scriptsIn } from '../../environment/setup/inputs';
import type { CheckRun } from '../../protocol/checks';
import type { Version } from '../../protocol/review';
import { pairRenames } from '../../workspace/trees/file-diff';
import { bytesOf, type Stores, type Tree } from '../../workspace/trees/trees';
import { reachOf, TEST } from './reach';

/* Finds the changes by which a check could pass though nothing was mended. This runs in the worker. */

const MAX_PATHS = 200;
export const CHECK_CONFIG =
  /(^|\/)(Makefile|conftest\.py|pytest\.ini|tox\.ini|setup\.cfg|pyproject\.toml|\.npmrc|\.rspec|tsconfig[^/]*\.json|\.(mocharc|eslint)[^/]*|(jest|vitest|eslint|playwright)\.config\.\w+)$|(^|\/)\.belay\/config\.json$/;

const MAX_READ_BYTES = 1024 * 1024;

/** For each tool that a check may run: the files that configure it, and its sections of shared manifests. */
const TOOLS: { program: RegExp; files: RegExp; section?: RegExp }[] = [
  { program: /^jest$/, files: /^jest\.(config|setup)\b/, section: /^jest$/ },
  { program: /^vitest$/, files: /^vitest\.(config|workspace|setup)\b/ },
  { program: /^_?mocha$/, files: /^\.mocharc\b/, section: /^mocha$/ },
  { program: /^ava$/, files: /^ava\.config\b/, section: /^ava$/ },
  { program: /^playwright$/, files: /^playwright\.config\b/ },
  { program: /^(c8|nyc)$/, files: /^\.(c8|nyc)rc\b/, section: /^(c8|nyc)$/ },
  { program: /^eslint$/, files: /^(eslint\.config\b|\.eslint(rc|ignore))/, section: /^eslint(Config|Ignore)$/ },
  { program: /^biome$/, files: /^biome\.jsonc?$/ },
  { program: /^(turbo|nx)$/, files: /^(turbo|nx)\.json$/ },
  {
    program: /^pytest$/,
    files: /^(\.?pytest\.(ini|toml|py)|(site|user)customize\.py)$/,
    section: /^(tool[.:])?pytest\b/,
  },
  { program: /^unittest$/, files: /^(unittest|(site|user)customize)\.py$/ },
  { program: /^(tox|nox)$/, files: /^(tox\.(ini|toml)|noxfile\.py)$/, section: /^tool\.tox\b/ },
  { program: /^ruff$/, files: /^\.?ruff\.toml$/, section: /^tool\.ruff\b/ },
  { program: /^mypy$/, files: /^\.?mypy\.ini$/, section: /^(tool\.)?mypy\b/ },
  { program: /^rspec$/, files: /^\.rspec$/ },
  { program: /^rake$/, files: /^Rakefile$/ },
  { program: /^phpunit$/, files: /^phpunit\.xml/ },
  { program: /^make$/, files: /^((GNU)?[Mm]akefile|.+\.mk)$/ },
  { program: /^just$/, files: /^\.?[Jj]ustfile$/ },
  { program: /^cargo$/, files: /(^|\/)\.cargo\/config/ },
];

/** The start of a test, or anything that can make one fail. An assertion of a constant does not count. */
const ASSERTION =
  /\b(assert[\w.]*|expect)\b(?![\w.])(?!!?[( ]*([tT]rue|1)\b[ )]*;?$|\((true|1)\))|\b(should|require\.\w+|t\.(Error|Fatal)\w*|throw|raise|exit\W+1)\b|\b(it|test)\(|\bdef test|\bfunc Test(?!Main)|@Test\b|#\[(tokio::)?test\b|\[(Fact|Theory|Test)\]/gm;
const COMMENT = /(?<![\w*'"/.])\/\*[^]*?\*\/|^[ \t]*(\/\/(?!go:)|#(?![[!])).*$/gm;
/** A `return` that ends a test before it has asserted anything. */
const EARLY_RETURN = /(\{|=> \{|\):)\s*return\b *;?\s*(assert|expect|const|let)\b/g;
const COMPILER_RULE =
  /"(strict\w*|no[A-Z]\w*|skip\w+|check\w+|allow\w+|include|exclude|files|extends)"\s*:\s*(\[[^\]]*\]|[^,}\s]+)/g;
/** What makes a runner leave tests out, or end before they have failed. */
const EVASION =
  /\b(it|test|describe|suite|t)\.(skip|only|todo|Skip)\w*\b|\bx(it|test|describe)\(|\b(skip|todo): *(true|['"])|\b(pytest(\.mark)?|unittest)\.(skip|xfail|expectedFailure)|#\[ignore|^\/\/go:build ignore|@(Disabled|Ignore)\b|(process\.exit|os\._exit|os\.Exit|sys\.exit)\(0?\)|\bdef pytest_(collect|ignore|runtest|session|pyfunc)|\bcollect_ignore|skipTests|maven\.test\.skip|testFailureIgnore|ignoreFailures|^(test|harness|autotests) *= *false/gm;
/** An unconditional exit with success, at the top level of a file or in Go's `init`. It ends any test that loads the file. */
const TOP_LEVEL_EXIT =
  /^(\S.{0,500}; *)?((process|Deno|sys)\.exit|os\._exit|exit!?|quit|die|raise SystemExit)(\(0?\)| 0)? *;? *((\/\/|#).*)?$|^func init\(\) \{\s*os\.Exit\(0\)/gm;
const SOURCE_FILE = /\.([cm]?[jt]sx?|py|rb|php|go)$/;
const BUILD_FILE = /_test\.go$|(^|\/)(conftest\.py|pom\.xml|build\.gradle(\.kts)?|Cargo\.toml)$/;

const RUNS_REASON = 'it changes what a check runs';
const INSTALL_REASON = 'your package manager runs this script at each install';

/**
 * Returns the reason to flag each path whose change alters what the check commands run, or weakens a test. The commands
 * run in the folder `start`.
 */
export function checkFlags(
  stores: Stores,
  base: Tree,
  tree: Tree,
  commands: string[],
  start = '',
): Map<string, string> {
  const textOf = (version: Version): string =>
    version && version.size <= MAX_READ_BYTES ? bytesOf(stores, version).toString() : '';
  const baseText = (path: string): string | undefined => {
    const version = stores.trees.get(base, path);
    return version ? textOf(version) : undefined;
  };
  const changes = stores.trees.diff(base, tree);
  const pairs = pairRenames(stores, changes);
  const folders = new Set(['.', posix.join(start, '.')]);
  for (const { path } of pairs) for (let folder = path; folder !== '.';) folders.add((folder = posix.dirname(folder)));
  // An install, which comes before any check, runs its own scripts.
  const reach = reachOf(
    commands.length > 0 ? [...commands, 'npm run prepare install'] : [],
    new Map([...folders].map((folder) => [folder, scriptsIn(baseText(posix.join(folder, 'package.json')) ?? '')])),
    baseText,
    start,
  );
  const tools = TOOLS.filter(({ program }) => reach.words.some((word) => program.test(posix.basename(word))));
  const compiles = reach.words.some((word) => /^(vue-)?tsc$/.test(word));

  /** Whether the changed tests of this kind, taken together, include a new file and have not got weaker. */
  const keepsAssertions = (marks: string): boolean => {
    const tests = changes.filter(({ path }) => isTestPath(path) && testMarks(path) === marks);
    const gained = (pattern: RegExp): number =>
      tests.reduce((sum, { before, after }) => sum + count(pattern, textOf(after)) - count(pattern, textOf(before)), 0);
    const hasNewFile = tests.some(({ before }) => before === null);
    return hasNewFile && gained(ASSERTION) >= 0 && gained(EVASION) <= 0 && gained(EARLY_RETURN) <= 0;
  };
  const keptByKind = new Map<string, boolean>();
  const movesAssertions = (path: string): boolean => {
    const marks = testMarks(path);
    if (!keptByKind.has(marks)) keptByKind.set(marks, keepsAssertions(marks));
    return keptByKind.get(marks) === true;
  };

  const flags = new Map<string, string>();
  for (const { path, oldPath = path, before, after } of pairs) {
    const names = [path, oldPath];
    const changed = (part: (text: string) => unknown): boolean =>
      !isDeepStrictEqual(part(textOf(before)), part(textOf(after)));
    const gained = (pattern: RegExp): number => count(pattern, textOf(after)) - count(pattern, textOf(before));
    const configuresTool = (section: string): boolean => tools.some((tool) => tool.section?.test(section));
    const name = posix.basename(path);
    const scripts = (wanted: (script: string) => boolean) => (text: string) =>
      Object.fromEntries(Object.entries(scriptsIn(text)).filter(([script]) => wanted(script)));
    // A script that a check names but that did not exist is not flagged, since writing it is probably the task.
    const isRun =
      (before !== null && reach.runsFile(oldPath)) ||
      tools.some(({ files }) => names.some((each) => files.test(posix.basename(each)) || files.test(each))) ||
      (compiles &&
        name.endsWith('.json') &&
        textOf(before).includes('"compilerOptions"') &&
        changed((text) => text.match(COMPILER_RULE)?.sort())) ||
      (name === 'package.json' &&
        before !== null &&
        (changed(scripts(reach.runsScript)) ||
          changed((text) => Object.entries(packageIn(text)).filter(([key]) => configuresTool(key))))) ||
      (/^(pyproject\.toml|setup\.cfg|tox\.ini)$/.test(name) &&
        changed((text) =>
          text
            .split(/^\[+/m)
            .filter(configuresTool)
            .map((section) => section.trim()),
        ));
    const isTest =
      commands.length > 0 &&
      before !== null &&
      (isTestPath(oldPath) || (name.endsWith('.rs') && textOf(before).includes('#[test]')));
    const leavesTests = testMarks(path) !== testMarks(oldPath) && count(ASSERTION, textOf(before)) > 0;
    const isGone = after === null || path !== oldPath;
    const losesAssertions = isTest && (leavesTests || (gained(ASSERTION) < 0 && !(isGone && movesAssertions(oldPath))));

    if (isRun) flags.set(path, RUNS_REASON);
    else if (name === 'package.json' && after && changed(scripts((script) => INSTALL_SCRIPTS.includes(script))))
      flags.set(path, INSTALL_REASON);
    else if (losesAssertions) flags.set(path, 'it takes assertions out of the tests');
    else if (
      ((isTest || (commands.length > 0 && BUILD_FILE.test(path))) && gained(EVASION) > 0) ||
      (isTest && gained(EARLY_RETURN) > 0)
    )
      flags.set(path, 'it makes the checks skip tests');
    else if (commands.length > 0 && before !== null && SOURCE_FILE.test(path) && gained(TOP_LEVEL_EXIT) > 0)
      flags.set(path, 'it exits with success when it is loaded, which can end a test early');
  }
  return flags;
}

/** The changed tests, scripts and settings that are named beside a verdict. New tests are left out. */
function touchedChecks(
  stores: Stores,
  base: Tree,
  tree: Tree,
  commands: string[],
  start: string,
): Pick<CheckRun, 'touched' | 'isAltered'> {
  const flagged = [...checkFlags(stores, base, tree, commands, start)].flatMap(([path, why]) =>
    why === INSTALL_REASON ? [] : path,
  );
  const reach = reachOf(commands, new Map(), () => undefined, start);
  const isNamed = (path: string): boolean => flagged.includes(path) || reach.runsFile(path) || CHECK_CONFIG.test(path);
  const touched = stores.trees
    .diff(base, tree)
    .filter(({ path, before }) => isNamed(path) || (before !== null && isTestPath(path)))
    .map(({ path }) => path)
    .slice(0, MAX_PATHS);
  return { touched, ...(flagged.length > 0 && { isAltered: true }) };
}

/**
 * Splits the changes into tests and the rest. `onlyTests` is base plus the test changes, and `withoutTests` is base plus
 * the other changes. `editsTests` is false if every changed test is a new file.
 */
function splitTestChanges(
  stores: Stores,
  base: Tree,
  tree: Tree,
): { onlyTests: Tree; withoutTests: Tree; paths: string[]; editsTests: boolean } {
  const changes = stores.trees
    .diff(base, tree)
    .filter(({ path }) => isTestPath(path) || posix.basename(path) === 'conftest.py');
  return {
    onlyTests: stores.trees.update(
      base,
      changes.map(({ path, after }) => [path, after]),
    ),
    withoutTests: stores.trees.update(
      tree,
      changes.map(({ path, before }) => [path, before]),
    ),
    paths: changes.map(({ path }) => path),
    editsTests: changes.some(({ before }) => before !== null),
  };
}

/**
 * Whether the changes bring in each of the names: in a new file's path, or in more places than before. A use after a dot does not
 * count, since any fix may call one more method of a library's.
 */
function addsNames(stores: Stores, base: Tree, tree: Tree, names: string[]): boolean {
  const changes = stores.trees.diff(base, tree);
  return names.every((name) => {
    const word = name.replaceAll('$', '\\$');
    const definition = new RegExp(`(?<![.\\w$])${word}(?![\\w$])|\\.${word} *=(?!=)`, 'g');
    const uses = (path: string, version: Version): number =>
      version
        ? count(definition, `${path}\n${version.size <= MAX_READ_BYTES ? bytesOf(stores, version).toString() : ''}`)
        : 0;
    return changes.some(({ path, before, after }) => uses(path, after) > uses(path, before));
  });
}

/** How many exits with success a source file has that run when it is loaded. */
export function exitsOnLoad(path: string, code: string): number {
  return SOURCE_FILE.test(path) ? count(TOP_LEVEL_EXIT, code) : 0;
}

export function isTestPath(path: string): boolean {
  return TEST.test(path);
}

function count(pattern: RegExp, code: string): number {
  return code.replace(COMMENT, '').match(pattern)?.length ?? 0;
}

/**
 * A key that is equal for paths that a test runner would pick up alike. JavaScript and TypeScript extensions count as
 * one.
 */
function testMarks(path: string): string {
  const name = posix.basename(path);
  return [isTestPath(path), isTestPath(name), posix.extname(name).replace(/^\.[cm]?[jt]sx?$/, '.js')].join();
}

export const checkJobs = { checkFlags, touchedChecks, splitTestChanges, addsNames };
export type CheckJobs = typeof checkJobs;
