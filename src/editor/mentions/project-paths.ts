import { defaultHome } from '../../harness/store/home';
import { WorkerClient } from '../../harness/workspace/worker/client';

/** Long enough for the keys of one mention. */
const FRESH_MS = 5000;

/** The paths that a sandbox would be given, so none that is ignored or has a secret's name. */
export class ProjectPaths {
  private readonly recent = new Map<string, Promise<string[]>>();

  constructor(private readonly assets: string) {}

  async files(root: string): Promise<string[]> {
    const worker = new WorkerClient(this.assets, defaultHome(process.env));
    return (await worker.run('listPaths', root).finally(() => worker.close())).sort();
  }

  /** With the folders, which end in `/`. The shallowest come first. */
  forMenu(root: string): Promise<string[]> {
    const known = this.recent.get(root);
    if (known) return known;
    const listing = this.files(root)
      .then(withFolders)
      .finally(() => setTimeout(() => this.recent.delete(root), FRESH_MS));
    this.recent.set(root, listing);
    return listing;
  }
}

function withFolders(files: string[]): string[] {
  const byDepth: Set<string>[] = [];
  for (const file of files) {
    let depth = 0;
    for (let end = file.indexOf('/'); end !== -1; end = file.indexOf('/', end + 1))
      (byDepth[depth++] ??= new Set()).add(file.slice(0, end + 1));
    (byDepth[depth] ??= new Set()).add(file);
  }
  return byDepth.flatMap((paths) => [...paths]);
}
