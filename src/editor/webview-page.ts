import { randomUUID } from 'node:crypto';
import * as vscode from 'vscode';
import { reportProblem } from './ui';

/** Shows the panel's or the trace's page in a webview. A failure to handle one of its messages is reported. */
export function loadPage(
  webview: vscode.Webview,
  extensionUri: vscode.Uri,
  bundle: 'panel' | 'trace',
  handle: (message: unknown) => Promise<void>,
): void {
  const assets = vscode.Uri.joinPath(extensionUri, 'dist');
  webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [assets] };
  webview.onDidReceiveMessage((message: unknown) => handle(message).catch(reportProblem));
  webview.html = pageHtml(webview, assets, bundle);
}

/** The page's policy lets it run one script, and load nothing that is not Belay's own. */
function pageHtml(webview: vscode.Webview, assets: vscode.Uri, bundle: 'panel' | 'trace'): string {
  const nonce = randomUUID();
  const asset = (name: string): string => webview.asWebviewUri(vscode.Uri.joinPath(assets, name)).toString();
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${webview.cspSource}`,
    `font-src ${webview.cspSource}`,
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join('; ')}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>Belay</title>
    <link rel="stylesheet" href="${asset(`${bundle}.css`)}">
    <script defer nonce="${nonce}" src="${asset(`${bundle}.js`)}"></script>
  </head>
  <body></body>
</html>`;
}
