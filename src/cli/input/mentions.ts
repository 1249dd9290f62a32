import { resolve } from 'node:path';
import { fromFolder, workingFolder, type Project } from '../../base/files/project';
import { toProblem } from '../../base/problem';
import type { Harness } from '../../harness/harness';
import { allAttached, type Attached } from '../../harness/protocol/content';
import type { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';

/** How long a listing of the project is reused, which is about the time that it takes to type one mention. */
const FRESH_MS = 5000;
const MENTION = /(?<=^|\s)@(?:"([^"]+)"|(\S+))/g;

/** How a message names a file. */
export function mentionOf(path: string): string {
  return /\s/.test(path) ? `@"${path}"` : `@${path}`;
}

/** The files that `@` can name: those that the sandbox gets, so none that is ignored, secret or outside the project. */
export class Mentions {
  private listing: Promise<string[]> | undefined;

  constructor(
    private readonly harness: Harness,
    private readonly project: Project,
  ) {}

  /** From the folder where the agent starts, the shallowest first. */
  paths(): Promise<string[]> {
    const { root, folder } = this.project;
    const depth = (path: string): number => path.split('/').length;
    this.listing ??= this.harness
      .projectFiles(root)
      .then((paths) => paths.map((path) => fromFolder(folder, path)).sort((a, b) => depth(a) - depth(b)))
      .finally(() => setTimeout(() => (this.listing = undefined), FRESH_MS).unref());
    return this.listing;
  }

  /** The files that a text names. Any other word with an `@`, such as a package's name, is just a word. */
  async named(text: string): Promise<string[]> {
    const words = [...text.matchAll(MENTION)].map(([, quoted, plain]) => quoted ?? plain ?? '');
    if (words.length === 0) return [];
    const known = new Set(await this.paths());
    const paths = words.map((word) => (known.has(word) ? word : word.replace(/^\.\/|(:\d+(-\d+)?)?[.,;:!?)]*$/g, '')));
    return [...new Set(paths.filter((path) => known.has(path)))];
  }

  /** Attaches the files that a text names. One that cannot be attached gets a warning, since the agent can still open it. */
  async attach(text: string, terminal: Terminal): Promise<Attached> {
    const { harness, project } = this;
    const attachOne = (path: string): Promise<Attached> =>
      harness.attachments.attachFile(project, resolve(workingFolder(project), path)).catch((error: unknown) => {
        terminal.warn(oneLine(toProblem(error).message));
        return {};
      });
    return allAttached(await Promise.all((await this.named(text)).map(attachOne)));
  }
}
