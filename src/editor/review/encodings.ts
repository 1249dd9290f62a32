import { isAscii } from 'node:buffer';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { decodeText, UNKNOWN_ENCODING } from '../../base/files/encoding';
import type { Version } from '../../harness/protocol/review';
import { proposedEncodings } from '../../harness/workspace/review/encodings';
import type { OpenSession } from '../sessions/open-session';
import { editorEncoding } from '../setup/settings';
import { openDocument } from './proposal-buffers';

/** Where VS Code has another name for an encoding than .editorconfig and git have. */
const EDITOR_NAMES: Record<string, string> = {
  [UNKNOWN_ENCODING]: 'utf8',
  latin1: 'iso88591',
  latin2: 'iso88592',
  latin9: 'iso885915',
  sjis: 'shiftjis',
  cp932: 'shiftjis',
  windows31j: 'shiftjis',
  cp936: 'gbk',
  cp949: 'euckr',
  big5: 'cp950',
};

/** Opens each side in the encoding that the tools read it in. VS Code itself knows no declaration but its own setting. */
export async function useOwnEncoding(open: OpenSession, path: string, sides: [vscode.Uri, Version][]): Promise<void> {
  const { session } = open;
  const settings = { encoding: editorEncoding(vscode.Uri.file(join(session.root, path))) };
  const project = { root: session.root, settings, content: (version: Version) => session.content(version) };
  let found: string[] | undefined;
  const declared = async (): Promise<string[]> =>
    (found ??= await proposedEncodings(project, (await open.review()).files, path));
  for (const [uri, version] of sides) {
    if (!version || openDocument(uri)) continue;
    const bytes = await session.content(version);
    const own = (await decodeText(bytes, declared))?.encoding;
    // What the user types into an all-ASCII file is saved in the declared encoding.
    const name =
      own === 'utf-8' && isAscii(bytes) ? (await declared()).find((each) => !/^utf-?(16|32)/i.test(each)) : own;
    if (name === undefined || (/^utf-?8/i.test(name) && !settings.encoding)) continue;
    const plain = name.toLowerCase().replace(/[^a-z\d]/g, '');
    await vscode.workspace.openTextDocument(uri, {
      encoding: EDITOR_NAMES[plain] ?? plain.replace(/^cp125/, 'windows125'),
    });
  }
}

/** A version's lines, as they would read in this document. */
export async function linesAsIn(document: vscode.TextDocument, open: OpenSession, version: Version): Promise<string[]> {
  const text = await vscode.workspace.decode(await open.session.content(version), { encoding: document.encoding });
  return text.split(/\r\n|\r|\n/);
}

export function linesOf(document: vscode.TextDocument): string[] {
  return document.getText().split(/\r?\n/);
}
