import { posix } from 'node:path';
import { SANDBOX_ROOT } from '../../../sandbox/backend';
import type { ToolCall } from '../../protocol/content';
import type { SessionEvent } from '../../protocol/events';
import { argumentsOf, likelyPaths } from '../../protocol/tools';
import { EMPTY_TREE, type Tree, type TreeStore } from '../../workspace/trees/trees';

const MAX_WORDS = 200;
const SHELL_WORD = /"([^"\n]*)"|'([^'\n]*)'|([^\s"'`;&|<>()=]+)/g;

/** The project's paths that the agent has named in a call or changed. A folder ends in `/`. */
export class TouchedPaths {
  private readonly paths = new Set<string>();
  private proposed: Tree = EMPTY_TREE;
  private seen = 0;

  constructor(private readonly trees: TreeStore) {}

  /** The branch may only grow from one call to the next, as it does within a turn. */
  on(branch: readonly SessionEvent[]): string[] {
    for (const event of branch.slice(this.seen)) {
      for (const path of this.pathsOf(event)) this.paths.add(path);
      if ('proposed' in event) this.proposed = event.proposed;
    }
    this.seen = branch.length;
    return [...this.paths];
  }

  private pathsOf(event: SessionEvent): string[] {
    if (event.type === 'reply')
      return event.content.flatMap((block) => (block.type === 'tool_call' ? this.namedIn(block) : []));
    if (event.type !== 'checkpoint') return [];
    const { count, paths } = event.changed;
    return count === paths.length ? paths : this.trees.diff(this.proposed, event.proposed).map(({ path }) => path);
  }

  /** A word of a command counts only if the project has such a file or folder. */
  private namedIn(call: ToolCall): string[] {
    const { command } = argumentsOf(call);
    const isFolder = (name: string): boolean => this.trees.names(this.proposed, `${name}/`).length > 0;
    const files = likelyPaths(call).flatMap(inProject);
    const words = [...(typeof command === 'string' ? command : '').matchAll(SHELL_WORD)]
      .slice(0, MAX_WORDS)
      .flatMap(([, double, single, bare]) => inProject(double ?? single ?? bare ?? ''))
      .filter((word) => this.trees.get(this.proposed, word) ?? isFolder(word));
    return [...files, ...words].map((name) => (isFolder(name) ? `${name}/` : name));
  }
}

/** The folders that hold these paths, each after its parent. The root is not among them. */
export function foldersOf(paths: string[]): string[] {
  const above = (path: string): string[] => Array.from(path.matchAll(/\//g), ({ index }) => path.slice(0, index + 1));
  return [...new Set(paths.flatMap(above))];
}

function inProject(path: string): string[] {
  if (path.length > 1024) return [];
  const absolute = posix.resolve(SANDBOX_ROOT, path);
  return absolute.startsWith(`${SANDBOX_ROOT}/`) ? [absolute.slice(SANDBOX_ROOT.length + 1)] : [];
}
