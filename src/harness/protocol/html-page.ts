/* Pages of figures, with no script and nothing to load: for a browser, or for a tab in the editor's colours. */

const STYLE = `
:root { color-scheme: light dark;
  --text: var(--vscode-foreground, light-dark(#1f2328, #e6edf3));
  --faint: var(--vscode-descriptionForeground, light-dark(#59636e, #9da7b3));
  --line: var(--vscode-panel-border, light-dark(#d8dee4, #30363d));
  --page: var(--vscode-editor-background, light-dark(#fff, #0d1117));
  --well: var(--vscode-textCodeBlock-background, light-dark(#f6f8fa, #161b22));
  --mark: var(--vscode-textLink-foreground, light-dark(#0969da, #58a6ff));
  --good: light-dark(#1a7f37, #3fb950); --bad: light-dark(#cf222e, #ff7b72); --odd: light-dark(#9a6700, #d29922); }
.vscode-dark, .vscode-high-contrast { color-scheme: dark; } .vscode-light, .vscode-high-contrast-light { color-scheme: light; }
a { color: var(--mark); }
body { font: 14px/1.5 system-ui, sans-serif; color: var(--text); background: var(--page); margin: 0; }
main { max-width: 62rem; margin: auto; padding: 2rem 1.25rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.15rem; margin: 2.25rem 0 .5rem; }
.wide { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .45rem .7rem; border-bottom: 1px solid var(--line); text-align: right; white-space: nowrap; }
th:first-child { text-align: left; padding-left: 0; white-space: normal; min-width: 8rem; } tbody th { font-weight: 500; }
thead th, .faint { color: var(--faint); font-weight: 400; }
svg { vertical-align: middle; margin-left: .6rem; overflow: visible; stroke: var(--mark); fill: var(--mark); }
svg .axis { stroke: var(--line); }
.passed { color: var(--good); } .failed { color: var(--bad); } .error { color: var(--odd); }
.verdict { background: var(--well); border-left: 3px solid var(--faint); padding: .5rem .8rem; margin: .5rem 0; }
.worse { border-color: var(--bad); } .better { border-color: var(--good); }
details { border-bottom: 1px solid var(--line); padding: .45rem 0; } summary { cursor: pointer; }
details p, details pre { margin: .5rem 0 .5rem 1rem; } b { display: inline-block; width: 4.5rem; font-weight: 600; }
pre { background: var(--well); padding: .7rem; white-space: pre-wrap; } pre, code { font-size: 12px; }`;

/** `body` must already be escaped HTML. */
export function htmlPage(title: string, body: string): string {
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${escapeMarkup(title)}</title><style>${STYLE}</style></head><body><main>
<h1>${escapeMarkup(title)}</h1>
${body}
</main></body></html>
`;
}

export function link(label: string, address: string): string {
  return `<a href="${escapeMarkup(address)}">${escapeMarkup(label)}</a>`;
}

export function table(headings: string[], rows: string[]): string {
  const head = headings.map((heading) => `<th scope="col">${escapeMarkup(heading)}</th>`).join('');
  return `<div class="wide"><table><thead><tr>${head}</tr></thead><tbody>\n${rows.join('\n')}\n</tbody></table></div>`;
}

/** A table row. `cells` must already be escaped HTML. */
export function row(name: string, cells: string[]): string {
  return `<tr><th scope="row">${escapeMarkup(name)}</th>${cells.map((cell) => `<td>${cell}</td>`).join('')}</tr>`;
}

/** Escapes text for an HTML or XML element or attribute. Characters that XML forbids become U+FFFD. */
export function escapeMarkup(text: string): string {
  return text
    .toWellFormed()
    .replace(/(?![\t\n\r])[\p{Cc}\ufffe\uffff]/gu, '\ufffd')
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
