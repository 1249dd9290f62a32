import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fromFolder, workingFolder, type Project } from '../../base/files/project';
import { toProblem } from '../../base/problem';
import type { Harness } from '../../harness/harness';
import { allAttached, type Attached } from '../../harness/protocol/content';
import { formatList } from '../../harness/protocol/wording';
import type { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';

/** How long a listing of the project is reused, which is about the time that it takes to type one mention. */
const FRESH_MS = 5000;
const MENTION = /(?<=^|\s)@(?:"([^"]+)"|(\S+))/g;
/** A word that was probably meant as a path, unlike `@Override` or `@app.route("/")`. */
const PATH_LIKE = /^(?=.*[./])[\p{L}\p{N} ./~_-]+$/u;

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
    return (await this.read(text)).files;
  }

  /** Attaches the files that a text names. One that cannot be attached gets a warning, since the agent can still open it. */
  async attach(text: string, terminal: Terminal): Promise<Attached> {
    const { harness, project } = this;
    const attachOne = (path: string): Promise<Attached> =>
      harness.attachments.attachFile(project, resolve(workingFolder(project), path)).catch((error: unknown) => {
        terminal.warn(oneLine(toProblem(error).message));
        return {};
      });
    const { files, others } = await this.read(text);
    const missed = others.flatMap((word) => this.whyNotAttached(word) ?? []);
    if (missed.length > 0) terminal.warn(oneLine(`Not attached: ${formatList(missed)}. The message goes as typed.`));
    return allAttached(await Promise.all(files.map(attachOne)));
  }

  private async read(text: string): Promise<{ files: string[]; others: string[] }> {
    const words = [...text.matchAll(MENTION)].map(([, quoted, plain]) => quoted ?? plain ?? '');
    const known = new Set(words.length > 0 ? await this.paths() : []);
    const bare = words.map((word) => (known.has(word) ? word : word.replace(/^\.\/|(:\d+(-\d+)?)?[.,;:!?)]*$/g, '')));
    const paths = [...new Set(bare)].filter(Boolean);
    return { files: paths.filter((path) => known.has(path)), others: paths.filter((path) => !known.has(path)) };
  }

  private whyNotAttached(word: string): string | undefined {
    try {
      const isFolder = statSync(resolve(workingFolder(this.project), word)).isDirectory();
      return `${word} (${isFolder ? 'a folder' : 'ignored, secret or outside the project'})`;
    } catch {
      return PATH_LIKE.test(word) ? `${word} (no such file)` : undefined;
    }
  }
}
