import * as vscode from 'vscode';
import type { Session } from '../../harness/harness';
import type { OpenSessions } from '../sessions/open-sessions';

const SCHEME = 'belay-trace';

/** Read-only documents of what the model was sent. Each address says all that is needed to make it again. */
export class TraceDocuments implements vscode.TextDocumentContentProvider, vscode.Disposable {
  private readonly registration = vscode.workspace.registerTextDocumentContentProvider(SCHEME, this);

  constructor(private readonly sessions: OpenSessions) {}

  openRequest({ id }: Session, request: number, formatted: boolean): Promise<void> {
    const name = `Request ${request}${formatted ? ', formatted' : ''}.json`;
    return open(name, { session: id, request: String(request), ...(formatted && { formatted: '1' }) });
  }

  /** After a rewind the same step holds other text, so the address also names the branch's newest event. */
  openPart({ id, events }: Session, step: number, key: string): Promise<void> {
    return open(`Part of step ${step}.txt`, { session: id, step: String(step), key, at: String(events.at(-1)?.id) });
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const query = new URLSearchParams(uri.query);
    const { session } = await this.sessions.get(query.get('session') ?? '');
    if (query.has('request')) {
      const body = session.requestBody(Number(query.get('request')));
      return query.has('formatted') ? JSON.stringify(JSON.parse(body), null, 2) : body;
    }
    const { parts, removals } = await session.inspect(Number(query.get('step')));
    const part = [...parts, ...removals.flatMap((removal) => removal.parts)].find(
      ({ key }) => key === query.get('key'),
    );
    return part?.text ?? 'This part is no longer in that step.';
  }

  dispose(): void {
    this.registration.dispose();
  }
}

async function open(name: string, query: Record<string, string>): Promise<void> {
  const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${name}`, query: new URLSearchParams(query).toString() });
  await vscode.window.showTextDocument(uri);
}
