import { Problem } from '../../../../base/problem';
import { shellQuote, type Sandbox } from '../../../../sandbox/sandbox';
import { parentsOf, type Changes } from '../case-content';

const SCRIPT_MS = 120_000;

/** Makes each path hold this content, whatever is in the way. A link among a project path's parents is not followed. */
export async function layOver(sandbox: Sandbox, changes: Changes, signal: AbortSignal): Promise<void> {
  const written = [...changes].flatMap(([path, content]) => (content ? [{ path, ...content }] : []));
  const inProject = written.filter(({ path }) => !path.startsWith('/'));
  const parents = [...new Set(inProject.flatMap(({ path }) => parentsOf(path)))].map(pathWord);
  await runLines(sandbox, signal, [
    ...[...changes].filter(([, content]) => !content).map(([path]) => `rm -rf ${pathWord(path)}`),
    ...parents.map((parent) => `if [ -L ${parent} ] || [ ! -d ${parent} ]; then rm -f ${parent}; fi`),
    ...written.map(
      ({ path }) => `if [ -L ${pathWord(path)} ] || [ -e ${pathWord(path)} ]; then rm -rf ${pathWord(path)}; fi`,
    ),
  ]);
  // A link is written as a file too, for that makes its folder.
  for (const { path, bytes } of written) await sandbox.writeFile(path, bytes);
  await runLines(
    sandbox,
    signal,
    written.flatMap(({ path, kind, bytes }) => {
      if (kind === 'link') return `ln -sf -- ${shellQuote(bytes.toString())} ${pathWord(path)}`;
      return kind === 'executable' ? `chmod +x ${pathWord(path)}` : [];
    }),
  );
}

/** Runs lines of Belay's own, with none of the programs that an agent could have put on the PATH. */
export async function runLines(sandbox: Sandbox, signal: AbortSignal, lines: string[]): Promise<void> {
  if (lines.length === 0) return;
  const command = ['set -e', 'PATH=/usr/bin:/bin', ...lines].join('\n');
  const { exitCode, head } = await sandbox.run(
    { command, timeoutMs: SCRIPT_MS, background: false },
    { signal, onOutput: () => undefined },
  );
  signal.throwIfAborted();
  if (exitCode === 0) return;
  throw new Problem(
    'sandbox_failed',
    `The case's files could not be put in the sandbox: ${head.trim().slice(0, 500)}`,
    "Check the case's paths and its image.",
  );
}

function pathWord(path: string): string {
  return shellQuote(path.startsWith('/') ? path : `./${path}`);
}
