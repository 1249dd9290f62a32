import { parentPort, workerData } from 'node:worker_threads';
import Turndown from 'turndown';

/* A worker thread that turns the HTML in `workerData` into Markdown, and posts it. */

/** The part of the DOM that is used here. */
interface Element {
  nodeName: string;
  textContent: string;
  parentNode: Element | null;
  children: ArrayLike<Element>;
  getAttribute(name: string): string | null;
  querySelector(selector: string): Element | undefined;
}

const SKIPPED_ELEMENTS = ['SCRIPT', 'STYLE', 'NOSCRIPT', 'TEMPLATE', 'SVG', 'IFRAME', 'NAV', 'SELECT'];

const { html, url } = workerData as { html: string; url: string };
const turndown = new Turndown({ headingStyle: 'atx', codeBlockStyle: 'fenced', bulletListMarker: '-' });
// Turn off Markdown escaping, or the model would copy names such as `snake\_case` into code.
turndown.escape = (text) => text;

function addRule(names: string[], replace: (content: string, element: Element) => string): void {
  turndown.addRule(names.join(), {
    filter: (node: unknown) => names.includes((node as Element).nodeName.toUpperCase()),
    replacement: (content, node: unknown) => replace(content, node as Element),
  });
}

function linked(text: string, address: string | null): string | undefined {
  if (!text || !address || address.startsWith('#') || !URL.canParse(address, url)) return undefined;
  const { protocol, href } = new URL(address, url);
  return /^https?:$/.test(protocol) ? `[${text}](${href})` : undefined;
}

addRule(SKIPPED_ELEMENTS, () => '');
addRule(['TITLE'], (content) => `Title: ${content.trim()}\n\n`);
addRule(['A'], (content, link) => linked(content.trim(), link.getAttribute('href')) ?? content);
addRule(['IMG'], (_content, image) => {
  const text = image.getAttribute('alt') ?? '';
  const link = linked(text, image.getAttribute('src'));
  return link ? `!${link}` : text;
});
addRule(['PRE'], (_content, { textContent }) => {
  let fence = '```';
  while (textContent.includes(fence)) fence += '`';
  return `\n\n${fence}\n${textContent.trimEnd()}\n${fence}\n\n`;
});
addRule(['THEAD', 'TBODY', 'TFOOT'], (content) => content);
addRule(['TH', 'TD'], (content) => ` ${content.trim().replace(/\n+/g, ' ').replaceAll('|', '\\|')} |`);
addRule(['TR'], (content, row) => {
  let table = row.parentNode;
  while (table && table.nodeName !== 'TABLE') table = table.parentNode;
  return `|${content}\n${table?.querySelector('tr') === row ? `|${' --- |'.repeat(row.children.length)}\n` : ''}`;
});

parentPort?.postMessage(turndown.turndown(html));
