import DOMPurify from 'dompurify';
import { Marked } from 'marked';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';

/** A model's Markdown. It can hold no script, style, image or link other than to the web. */
export function Markdown({ text }: { text: string }): VNode {
  const html = useMemo(() => DOMPurify.sanitize(marked.parse(text, { async: false }), allowed), [text]);
  return <div class="markdown" dangerouslySetInnerHTML={{ __html: html }} />;
}

const WEB_ADDRESS = /^https?:\/\//i;

const marked = new Marked({
  // Without these two, HTML is read as ordinary text, so `Array<string>` in a sentence stays visible.
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    checkbox: ({ checked }) => (checked ? '☑ ' : '☐ '),
    image: ({ href, text }) => link(href, escaped(text || href)),
    link({ href, tokens }) {
      return link(href, this.parser.parseInline(tokens));
    },
  },
});

const allowed = {
  ALLOWED_TAGS:
    'a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul'.split(' '),
  ALLOWED_ATTR: ['href', 'title', 'start', 'align'],
  ADD_URI_SAFE_ATTR: ['start', 'align'],
  ALLOWED_URI_REGEXP: WEB_ADDRESS,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
};

/** The tooltip is always the real address. */
function link(href: string, html: string): string {
  return WEB_ADDRESS.test(href) ? `<a href="${escaped(href)}" title="${escaped(href)}">${html}</a>` : html;
}

function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
