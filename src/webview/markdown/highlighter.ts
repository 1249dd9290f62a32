import hljs from 'highlight.js/lib/common';

/** The entry of a bundle of its own, which the page loads when it first shows a block of code. */
window.highlighted = (code, language) =>
  hljs.getLanguage(language) ? hljs.highlight(code, { language, ignoreIllegals: true }).value : undefined;
