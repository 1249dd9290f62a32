import * as vscode from 'vscode';
import * as z from 'zod';
import { versionSchema } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import type { OpenSessions } from '../sessions/open-sessions';

/** For a pending change that has no lines to show: an image, a binary file, a link, a new name or mode. */
export const VERSION_SCHEME = 'belay-version';
export const CONFLICT_SCHEME = 'belay-conflict';

const addressSchema = z.object({
  sessionId: z.string(),
  path: z.string(),
  /** Absent for an image, whose version is that of its pending hunk. */
  version: versionSchema.optional(),
  /** The hunks, or the conflict, that this document puts before the user. */
  ids: z.array(z.string()),
  side: z.enum(['base', 'proposed']),
  /** The document describes the version, under this name, in place of holding its bytes. */
  describedAs: z.string().optional(),
});

/** One fixed version of a file. Unlike a review document, it never changes. */
export type VersionAddress = z.infer<typeof addressSchema>;

export function versionUri(scheme: string, address: VersionAddress): vscode.Uri {
  // The ending keeps a viewer for the file's own type from claiming the description.
  const path = `/${address.path}${address.describedAs === undefined ? '' : ' (details)'}`;
  return vscode.Uri.from({ scheme, path, query: Buffer.from(JSON.stringify(address)).toString('base64url') });
}

/** The image viewer cannot load a URI that has a query, so this one keeps its address in its path. */
export function imageUri({ sessionId, ids, side, path }: VersionAddress): vscode.Uri {
  return vscode.Uri.from({ scheme: VERSION_SCHEME, path: ['', sessionId, ids[0], side, path].join('/') });
}

export function versionAddressOf({ scheme, path, query }: vscode.Uri): VersionAddress | undefined {
  if (scheme !== VERSION_SCHEME && scheme !== CONFLICT_SCHEME) return undefined;
  const [, sessionId, id, side, ...names] = path.split('/');
  try {
    // The image viewer adds `version=…` to get past its cache.
    if (!query || query.startsWith('version='))
      return addressSchema.parse({ sessionId, ids: [id], side, path: names.join('/') });
    return addressSchema.parse(JSON.parse(Buffer.from(query, 'base64url').toString()));
  } catch {
    return undefined;
  }
}

export function registerVersions(sessions: OpenSessions): vscode.Disposable {
  async function readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const address = versionAddressOf(uri);
    if (!address) throw vscode.FileSystemError.FileNotFound(uri);
    const { sessionId, version, describedAs } = address;
    const open = await sessions.get(sessionId);
    const { session } = open;
    if (version === undefined) {
      const file = (await open.review()).files.find(({ hunks }) => hunks[0]?.id === address.ids[0]);
      if (!file) throw vscode.FileSystemError.FileNotFound(uri);
      return session.content(address.side === 'base' ? file.before : file.after);
    }
    if (describedAs === undefined || !version) return session.content(version);
    const facts =
      version.kind === 'link'
        ? [`Link to     ${(await session.content(version)).toString()}`]
        : [
            `Executable  ${version.kind === 'executable' ? 'yes' : 'no'}`,
            `Size        ${pluralize(version.size, 'byte')}`,
            `Content     ${version.hash.slice(0, 12)}`,
          ];
    return Buffer.from([`Path        ${describedAs}`, ...facts, ''].join('\n'));
  }
  const refuse = (uri: vscode.Uri): never => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  const provider: vscode.FileSystemProvider = {
    onDidChangeFile: () => vscode.Disposable.from(),
    watch: () => vscode.Disposable.from(),
    stat: async (uri) => ({ type: vscode.FileType.File, ctime: 0, mtime: 0, size: (await readFile(uri)).length }),
    readFile,
    readDirectory: () => [],
    writeFile: refuse,
    createDirectory: refuse,
    delete: refuse,
    rename: refuse,
  };
  const options = { isCaseSensitive: true, isReadonly: true };
  return vscode.Disposable.from(
    vscode.workspace.registerFileSystemProvider(VERSION_SCHEME, provider, options),
    vscode.workspace.registerFileSystemProvider(CONFLICT_SCHEME, provider, options),
  );
}
