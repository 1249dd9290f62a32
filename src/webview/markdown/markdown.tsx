import DOMPurify from 'dompurify';
import { Marked, type Token } from 'marked';
import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { spellOut } from '../../base/text/hidden';
import { whenVisible } from '../when-visible';
import { fileReference } from './file-reference';

/** A model's Markdown. It can hold no script, style or image, and links only to the web and to files. */
export function Markdown({ text }: { text: string }): VNode {
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const fragment = rendered(marked.lexer(spellOut(text)));
    const stops = [...fragment.querySelectorAll('pre')].map(finishCodeBlock);
    box.current?.replaceChildren(fragment);
    return () => stops.forEach((stop) => stop());
  }, [text]);
  return <div class="markdown" ref={box} />;
}

/** Markdown that is still arriving. Only the blocks that changed are drawn again, and code stays plain. */
export function StreamingMarkdown({ text }: { text: string }): VNode {
  const box = useRef<HTMLDivElement>(null);
  const { current: drawn } = useRef<{ raw: string; nodes: ChildNode[] }[]>([]);
  useLayoutEffect(() => {
    const blocks = marked.lexer(spellOut(text)).filter(({ type }) => type !== 'space');
    const stale = drawn.findIndex(({ raw }, index) => raw !== blocks[index]?.raw);
    if (stale !== -1) for (const { nodes } of drawn.splice(stale)) nodes.forEach((node) => node.remove());
    for (const block of blocks.slice(drawn.length)) {
      const fragment = rendered([block]);
      drawn.push({ raw: block.raw, nodes: [...fragment.childNodes] });
      box.current?.append(fragment);
    }
  }, [text]);
  return <div class="markdown" ref={box} />;
}

function rendered(blocks: Token[]): DocumentFragment {
  const fragment =
    DOMPurify.sanitize(marked.parser(blocks), { ...allowed, RETURN_DOM_FRAGMENT: true }) ?? new DocumentFragment();
  // Code blocks and tables may scroll sideways, so they must be focusable from the keyboard.
  for (const wide of fragment.querySelectorAll<HTMLElement>('pre, table')) wide.tabIndex = 0;
  return fragment;
}

const WEB_ADDRESS = /^https?:\/\//i;

const marked = new Marked({
  // Without these two, HTML is read as ordinary text, so `Array<string>` in a sentence stays visible.
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    checkbox: ({ checked }) => (checked ? '☑ ' : '☐ '),
    code: ({ text, lang = '' }) =>
      `<figure><pre data-language="${escaped(/^[\w+#-]*/.exec(lang)?.[0] ?? '')}"><code>${escaped(text)}</code></pre></figure>`,
    codespan: ({ text }) => fileLink(text, `<code>${escaped(text)}</code>`),
    image: ({ href, text }) => link(href, escaped(text || href)),
    link({ href, tokens }) {
      return link(href, this.parser.parseInline(tokens));
    },
  },
});

const ownAttributes = ['start', 'align', 'data-file', 'data-language'];
const allowed = {
  ALLOWED_TAGS:
    'a blockquote br button code del em figure h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul'.split(
      ' ',
    ),
  ALLOWED_ATTR: ['href', 'title', ...ownAttributes],
  ADD_URI_SAFE_ATTR: ownAttributes,
  ALLOWED_URI_REGEXP: WEB_ADDRESS,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
};

/** A link's tooltip is always its real address, whatever its label says. */
function link(href: string, html: string): string {
  const label = html.replace(/<\/?button[^>]*>/g, '');
  if (WEB_ADDRESS.test(href)) return `<a href="${escaped(href)}" title="${escaped(href)}">${label}</a>`;
  return fileReference(href) ? fileLink(href, label) : html;
}

/** A file link is a button, because VS Code follows any `href` by itself. The conversation handles its click. */
function fileLink(target: string, html: string): string {
  return fileReference(target)
    ? `<button data-file="${escaped(target)}" title="Open ${escaped(target)}">${html}</button>`
    : html;
}

function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

declare global {
  interface Window {
    /** Escaped HTML, or undefined for an unknown language. */
    highlighted?: (code: string, language: string) => string | undefined;
  }
}

/** A longer block, or one with a longer line, stays plain: colouring it could hold up the page. */
const MAX_CHARACTERS = 20_000;
const MAX_LINE_CHARACTERS = 1000;
const COPIED_MS = 1500;

const ownScript = document.currentScript as HTMLScriptElement | null;
let loading: Promise<unknown> | undefined;

/**
 * Adds a copy button to a code block, and highlights it once it is in view. Returns a function that cancels the
 * highlighting.
 */
function finishCodeBlock(pre: HTMLElement): () => void {
  const code = pre.querySelector('code') ?? pre;
  const text = code.textContent;
  pre.after(copyButton(text));
  const { language } = pre.dataset;
  const isTooLong = text.length > MAX_CHARACTERS || text.split('\n').some((line) => line.length > MAX_LINE_CHARACTERS);
  if (!language || isTooLong) return () => undefined;
  const colour = (): void => {
    const html = window.highlighted?.(text, language);
    if (html !== undefined) code.innerHTML = html;
  };
  return whenVisible(pre, () => void loadHighlighter().then(() => setTimeout(colour)));
}

function loadHighlighter(): Promise<unknown> {
  return (loading ??= new Promise((onload) => {
    if (!ownScript?.src) return;
    const src = new URL('highlighter.js', ownScript.src).href;
    document.head.append(Object.assign(document.createElement('script'), { src, nonce: ownScript.nonce, onload }));
  }));
}

function copyButton(text: string): HTMLElement {
  const button = Object.assign(document.createElement('button'), { className: 'icon-button' });
  const icon = button.appendChild(Object.assign(document.createElement('span'), { ariaHidden: 'true' }));
  const show = (name: string, label: string): void => {
    icon.className = `codicon codicon-${name}`;
    button.title = button.ariaLabel = label;
  };
  const rest = (): void => show('copy', 'Copy code');
  button.onclick = () =>
    navigator.clipboard
      .writeText(text)
      .then(
        () => show('check', 'Copied'),
        () => show('error', 'Could not copy'),
      )
      .then(() => setTimeout(rest, COPIED_MS));
  rest();
  return button;
}
