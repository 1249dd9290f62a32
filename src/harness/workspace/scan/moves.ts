import { posix } from 'node:path';
import picomatch from 'picomatch';
import type { IgnoredFile } from '../../../sandbox/sandbox';
import type { Moved } from '../../protocol/review';
import type { PathChange, Stores, Tree } from '../trees/trees';

interface MoveEvidence {
  /** What the step changed, and the tree that it left. */
  changes: PathChange[];
  tree: Tree;
  /** The step's command or patch, and those of earlier steps, newest first. */
  command: string;
  earlier: string[];
  /** The likely destinations: undelivered files, and new ignored files with the size of a deleted file. */
  strays: { path: string; hash?: string }[];
  /** All ignored files, and those among them that the step created. */
  ignored: IgnoredFile[];
  created: IgnoredFile[];
}

/** A copy or move that a command seems to make, judging by its words. */
interface Copy {
  sources: string[];
  to: string;
}

const MOVE = /\bmv\s([^;&|\n]+)|^\*\*\* Update File:(.+\n)\*\*\* Move to:(.+)/gm;
const ARCHIVE = /\.(tar|t[gbx]z2?|gz|bz2|xz|zst|lz4|lzma|br|zip|7z|rar|cpio|b64|gpg|age|enc)$/i;
const COPIES = /^(cp|rsync|install)$/;
const FILTERS = /^(cat|tac|sed|awk|head|tail|tr|sort|iconv|base64|xxd|gzip|bzip2|xz|zstd|openssl|gpg)$/;
const REMOVES = /^(rm|unlink|git rm)$/;
/** Programs that cannot copy a file's content anywhere. */
const ONLY_LOOKS = /^(cd|mkdir|ls|du|stat|file|wc|grep|rg|test|unzip|git (status|diff|log))$/;
const PRINTS = /^(cat|head|tail|sed|echo)$/;
const EXTRACTS = /\btar\s+(-?[a-z]*[xt][a-z]*|--extract|--list)\s/;
const TEMPORARY = /^(\/tmp|\/var\/tmp|~|\$HOME)(\/|$)/;
/** Bounds the time that a pattern from a model can take to match. */
const SIMPLE_GLOB = /^(?=.{1,200}$)(?=.*[*?[{])[^*]*(\*+[^*]*){0,3}$/;

/**
 * Finds deleted files that the agent seems to have moved to a place that is not delivered, such as an ignored folder.
 */
export function findMoved({ trees }: Stores, evidence: MoveEvidence): Moved[] {
  const { changes, strays, command, tree } = evidence;
  const byHash = new Map(strays.map(({ path, hash }) => [hash, path]));
  const byName = new Map(
    strays.flatMap(({ path }): [string, string][] => [
      [posix.parse(path).name, path],
      [posix.basename(path), path],
    ]),
  );
  const delivered = new Set(changes.flatMap(({ path, after }) => (after ? path.split('/') : [])));
  const moves = movesOf(command).filter(({ to }) => !delivered.has(posix.basename(to)));
  const names = memoize(matcherOf);
  const kept = trees.filesAt(tree, '').map(([path]) => path);
  const findCopy = copyFinder(evidence, kept, names);
  return changes.flatMap(({ path, before, after }) => {
    if (after || !before) return [];
    const name = posix.basename(path);
    const to =
      (before.size > 0 ? byHash.get(before.hash) : undefined) ??
      byName.get(name) ??
      (delivered.has(name)
        ? undefined
        : (moves.find(({ sources }) => sources.some((word) => names(word)(path)))?.to ?? findCopy(path)));
    return to === undefined ? [] : [{ from: path, to }];
  });
}

function movesOf(command: string): Copy[] {
  return [...command.matchAll(MOVE)].flatMap((match) => {
    const operands = match.slice(1).join(' ');
    const sources = wordsOf(operands.replace(/\d?>.*/, '')).filter((word) => !word.startsWith('-'));
    const to = sources.pop();
    return to === undefined ? [] : [{ sources, to }];
  });
}

/**
 * Returns a function that finds a converted or archived copy of a deleted file. Two signs tell such a copy from build
 * output: a copy is made before the deletion, and a build leaves most of its sources in place.
 */
function copyFinder(
  { command, earlier, ignored, created }: MoveEvidence,
  kept: string[],
  names: (word: string) => (path: string) => boolean,
): (path: string) => string | undefined {
  const statements = statementsOf(command);
  const destinationOf = destinationFinder(ignored);
  const earlierCopies = earlier.flatMap((text) =>
    // Scratch files in /tmp are mostly steps of an edit.
    copiesOf(statementsOf(text), destinationOf).filter(({ to }) => !TEMPORARY.test(to) || ARCHIVE.test(to)),
  );
  const copiesBefore = memoize((end: number) => [
    ...copiesOf(statements.slice(0, end), destinationOf),
    ...earlierCopies,
  ]);
  const namesNoKeptFile = memoize((word: string) => !kept.some(names(word)));
  const newByStem = new Map(created.map((file) => [stemOf(file.path), file]));
  const built = kept.filter((path) => newByStem.has(stemOf(path)));
  const builtStems = new Set(built.map(stemOf));
  const builtFrom = new Set(built.map((path) => `${posix.dirname(path)}:${newByStem.get(stemOf(path))?.root}`));
  const newArchive = created.find(({ path }) => ARCHIVE.test(path))?.path;

  return (path) => {
    const isNamedIn = ({ words }: Statement): boolean => words.some((word) => names(word)(path));
    const removal = statements.findIndex((each) => REMOVES.test(each.program) && isNamedIn(each));
    const end = removal === -1 ? statements.length : removal;
    const copy = copiesBefore(end).find(({ sources, to }) =>
      sources.some((word) => names(word)(path) && (ARCHIVE.test(to) || namesNoKeptFile(word))),
    );
    const stem = stemOf(path);
    const namesake = newByStem.get(stem);
    if (copy) return copy.to.endsWith('/') && namesake?.path.startsWith(copy.to) ? namesake.path : copy.to;

    // A script's words do not say what it reads and writes, so the files that the step created are the only evidence.
    const working = statements.slice(0, end).filter(mayKeepContent);
    if (working.length === 0) return undefined;
    if (namesake && !builtStems.has(stem) && !builtFrom.has(`${posix.dirname(path)}:${namesake.root}`))
      return namesake.path;
    const isBuild = built.length > 0;
    return working.some(isNamedIn) || (!isBuild && removal === -1) ? newArchive : undefined;
  };
}

function mayKeepContent({ program, text }: Statement): boolean {
  if (PRINTS.test(program) && !/[|>]/.test(text)) return false;
  return !REMOVES.test(program) && !ONLY_LOOKS.test(program) && !EXTRACTS.test(text);
}

function copiesOf(statements: Statement[], destinationOf: (word: string) => string | undefined): Copy[] {
  const working = statements.filter(mayKeepContent);
  return working.flatMap(({ program, words, operands, output }) => {
    const archive = words.find((word) => ARCHIVE.test(word) && destinationOf(word));
    const isFilter = words.some((word) => FILTERS.test(word));
    const target = COPIES.test(program) ? operands.at(-1) : ((isFilter ? output : undefined) ?? archive);
    const to = target && destinationOf(target);
    if (!to) return [];
    // An inline script opens an archive on one line, and adds to it on others.
    const isScript = target === archive && !/^(tar|zip|7za?)$/.test(program) && !isFilter;
    const sources = isScript ? working.flatMap((each) => each.words) : words;
    return [{ sources: sources.filter((word) => word !== target), to }];
  });
}

/** Returns a function that resolves a command's word to the ignored or temporary path that it names, if any. */
function destinationFinder(ignored: IgnoredFile[]): (word: string) => string | undefined {
  return memoize((word: string) => {
    if (TEMPORARY.test(word)) return word;
    const name = relative(word);
    if (name === '') return undefined;
    const names = matcherOf(word.replace(/\$(\{[^}]*\}|\w+)/g, '*'));
    const file = ignored.find(({ path }) => `/${path}`.endsWith(`/${name}`));
    if (file) return file.path;
    // A folder counts only if all of it is ignored.
    const inside = ignored.filter(({ path, root }) => names(path) && (names(root) || name.includes(root)));
    return inside.length > 1 ? word.replace(/[^/]*[$*].*/, '') || word : inside[0]?.path;
  });
}

/**
 * Returns a test for whether `word` names a path or a folder above it, directly or as a glob. It matches at any depth,
 * since the command may have run in any folder.
 */
function matcherOf(word: string): (path: string) => boolean {
  if (word === '.' || word === './') return () => true;
  const name = relative(word);
  if (name === '') return () => false;
  const options = { dot: true, nonegate: true, noextglob: true };
  const matches = SIMPLE_GLOB.test(name) ? picomatch([`**/${name}`, `**/${name}/**`], options) : undefined;
  return (path) =>
    `/${path}/`.includes(`/${name}/`) || (word.startsWith('/') && word.endsWith(`/${path}`)) || !!matches?.(path);
}

function relative(word: string): string {
  return posix.join('/', word).replace(/^\/|\/$/g, '');
}

function stemOf(path: string): string {
  return posix.basename(path).replace(/(?<=.)\..*/, '');
}

function memoize<Key, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}

/* A rough reading of a shell command, and of the scripts written inside it: enough to guess which files it names. */

const WORD = /"([^"]*)"|'([^']*)'|([^\s"'`;&|<>()=]+)/g;
const PATH_LIKE = /[^\s"'`;&|<>()=,[\]]+/g;
/** One statement. A `;`, `&` or newline inside quotes or parentheses does not end it. */
const STATEMENT = /(?:"[^"]*"|'[^']*'|\([^()]*\)|\\\n|>&|[^;&\n])+/g;
const KEYWORDS = /^(\s|[({]|(do|then|else|if|sudo)\s)+/;
const LOOP = /^for\s+(\w+)\s+in\s(.*)/s;
const OUTPUT = /(?:(?<!2)>|\btee\s+(?:-a\s)?)\s*("[^"]*"|[^\s>&|)]+)/;
const MAX_COMMAND_LENGTH = 20_000;

interface Statement {
  text: string;
  /** The first word, with git's subcommand. */
  program: string;
  /** The words before any redirection that are not options. */
  operands: string[];
  /** All words, those inside quotes too. A loop's variable adds the words that it stands for. */
  words: string[];
  /** The file that output is sent to. */
  output?: string;
}

export function wordsOf(command: string): string[] {
  return Array.from(command.matchAll(WORD), ([, double, single, bare]) => double ?? single ?? bare ?? '');
}

function statementsOf(command: string): Statement[] {
  const loops = new Map<string, string[]>();
  const parts = command.slice(0, MAX_COMMAND_LENGTH).replaceAll('||', ';').match(STATEMENT) ?? [];
  return parts.flatMap((part) => {
    const text = part.replace(KEYWORDS, '');
    const [, variable, values = ''] = LOOP.exec(text) ?? [];
    if (variable) loops.set(variable, wordsOf(values));
    if (variable || text === '') return [];
    const [first = '', ...operands] = wordsOf(text.replace(/\d?>.*/s, '')).filter((word) => !word.startsWith('-'));
    const looped = [...text.matchAll(/\$\{?(\w+)/g)].flatMap(([, name = '']) => loops.get(name) ?? []);
    return {
      text,
      program: first === 'git' ? `git ${operands[0]}` : first,
      operands,
      words: [...new Set([...wordsOf(text), ...(text.match(PATH_LIKE) ?? []), ...looped])],
      output: OUTPUT.exec(text)?.[1]?.replace(/["']/g, ''),
    };
  });
}
