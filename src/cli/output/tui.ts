/*
 * The parts of pi-tui that Belay uses. The build makes this file a bundle of its own, which only a terminal loads.
 *
 * The package's index would load native modules, and its screens erase the scrollback on a resize. So Belay takes the
 * components from their own files, and draws them in `footer.ts`.
 */
export { Editor } from '@earendil-works/pi-tui/dist/components/editor.js';
export { Markdown } from '@earendil-works/pi-tui/dist/components/markdown.js';
export { fuzzyFilter } from '@earendil-works/pi-tui/dist/fuzzy.js';
export { matchesKey } from '@earendil-works/pi-tui/dist/keys.js';
export { StdinBuffer } from '@earendil-works/pi-tui/dist/stdin-buffer.js';
export { CURSOR_MARKER, FAKE_CURSOR_END, FAKE_CURSOR_START } from '@earendil-works/pi-tui/dist/tui.js';
export { truncateToWidth, visibleWidth, wrapTextWithAnsi } from '@earendil-works/pi-tui/dist/utils.js';
