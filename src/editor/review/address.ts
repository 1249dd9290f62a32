import * as vscode from 'vscode';

export const REVIEW_SCHEME = 'belay-review';

/** One side of one file's diff. It names no version, so a tab stays right after each decision and after a reload. */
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
