import * as vscode from 'vscode';
import { spellOut } from '../base/text/hidden';

/** An editor tab that shows a page without script. Its links can run just one command. */
export class PageTab implements vscode.Disposable {
  private tab?: vscode.WebviewPanel;

  constructor(
    private readonly command: string,
    private readonly icon: string,
  ) {}

  get isOpen(): boolean {
    return this.tab !== undefined;
  }

  /** The address of a link that runs the command with these arguments. */
  address(...args: string[]): string {
    return `command:${this.command}?${encodeURIComponent(JSON.stringify(args))}`;
  }

  show(title: string, html: string, { preserveFocus = false } = {}): void {
    if (this.tab) this.tab.reveal(undefined, preserveFocus);
    else {
      const options = { enableCommandUris: [this.command], enableFindWidget: true, localResourceRoots: [] };
      this.tab = vscode.window.createWebviewPanel(
        this.command,
        '',
        { viewColumn: vscode.ViewColumn.Active, preserveFocus },
        options,
      );
      this.tab.iconPath = new vscode.ThemeIcon(this.icon);
      this.tab.onDidDispose(() => (this.tab = undefined));
    }
    this.tab.title = spellOut(title);
    this.update(html);
  }

  update(html: string): void {
    if (this.tab) this.tab.webview.html = html;
  }

  /** Closes the tab. `show` opens it again. */
  dispose(): void {
    this.tab?.dispose();
  }
}
