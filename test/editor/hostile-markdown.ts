/** What a model could write to run script, run a command or call home. `url` is a server of the test's own. */
export function hostileMarkdown(url: string): string {
  return [
    '<script>document.title = "ran"</script>',
    `<img src="${url}/html.png" onerror="document.title = 'ran'">`,
    `![picture](${url}/markdown.png)`,
    `<style>body { background: url(${url}/style.png) }</style><iframe src="${url}/frame"></iframe>`,
    '[command](command:belay.acceptAll) [script](javascript:document.title="ran") [editor](vscode://belay.belay/x)',
    '<a href="command:belay.acceptAll">html link</a> <command:belay.acceptAll>',
    'Use Array<string>, as [the manual](https://example.invalid/manual "https://looks.safe") says.',
  ].join('\n\n');
}
