import * as vscode from 'vscode';
import * as z from 'zod';
import { versionSchema } from '../../harness/protocol/review';

export const REVIEW_SCHEME = 'belay-review';

/**
 * Identifies one side of a file's diff. It names no version, so an open tab stays valid after a decision or a reload.
 */
export interface ReviewAddress {
  sessionId: string;
  side: 'base' | 'proposed';
  path: string;
}

export function reviewUri({ sessionId, side, path }: ReviewAddress): vscode.Uri {
  return vscode.Uri.from({ scheme: REVIEW_SCHEME, authority: side, path: `/${path}`, query: sessionId });
}

export function addressOf({ scheme, authority: side, path, query }: vscode.Uri): ReviewAddress | undefined {
  if (scheme !== REVIEW_SCHEME || (side !== 'base' && side !== 'proposed')) return undefined;
  return { sessionId: query, side, path: path.slice(1) };
}

/** For a pending change that has no lines to show: an image, a binary file, a link, a new name or mode. */
export const VERSION_SCHEME = 'belay-version';
export const CONFLICT_SCHEME = 'belay-conflict';
/** For a file in one of the agent's commits, which can only be read. */
export const COMMIT_SCHEME = 'belay-commit';
/** For a proposed file as it was when the user marked it as viewed. */
export const VIEWED_SCHEME = 'belay-viewed';
export const FIXED_SCHEMES = [VERSION_SCHEME, CONFLICT_SCHEME, COMMIT_SCHEME, VIEWED_SCHEME];

const addressSchema = z.object({
  sessionId: z.string(),
  path: z.string(),
  /** Absent for an image, whose version is looked up from its pending hunk. */
  version: versionSchema.optional(),
  /** The ids of the hunks, or the id of the conflict, that this document shows. */
  ids: z.array(z.string()),
  side: z.enum(['base', 'proposed']),
  /** If set, the document shows a description of the version (size, mode…) under this path, instead of its bytes. */
  describedAs: z.string().optional(),
});

/** One fixed version of a file. Unlike a review document, it never changes. */
type VersionAddress = z.infer<typeof addressSchema>;

export function versionUri(scheme: string, address: VersionAddress): vscode.Uri {
  // The suffix hides the file's extension, so that VS Code does not open the description in, say, the image viewer.
  const path = `/${address.path}${address.describedAs === undefined ? '' : ' (details)'}`;
  return vscode.Uri.from({ scheme, path, query: Buffer.from(JSON.stringify(address)).toString('base64url') });
}

/** The image viewer cannot load a URI that has a query, so this one keeps its address in its path. */
export function imageUri({ sessionId, ids, side, path }: VersionAddress): vscode.Uri {
  return vscode.Uri.from({ scheme: VERSION_SCHEME, path: ['', sessionId, ids[0], side, path].join('/') });
}

export function versionAddressOf({ scheme, path, query }: vscode.Uri): VersionAddress | undefined {
  if (!FIXED_SCHEMES.includes(scheme)) return undefined;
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
