import { posix } from 'node:path';

/* The files of a project that agents take as instructions. Belay's readers and its flags both use these lists. */

/** The first of these that a folder has is the one that Belay reads. */
export const AGENTS_FILES = ['AGENTS.md', 'CLAUDE.md'];
/** Belay reads these in the project and in the user's home folder. */
export const SHARED_SKILL_FOLDERS = ['.claude/skills', '.agents/skills', '.github/skills'];
export const OWN_FOLDER = '.belay';

/** Only other agents read these. Like AGENTS_FILES, they can import files. */
const OTHER_AGENTS_FILES = [
  ...['AGENT.md', 'AGENTS.override.md', 'AGENTS.local.md', 'CLAUDE.local.md', 'GEMINI.md', 'QWEN.md', 'WARP.md'],
  ...['CRUSH.md', 'copilot-instructions.md'],
];
const OTHER_AGENTS_SETTINGS = [
  ...['.agent', '.agents', '.amazonq', '.augment', '.claude', '.claude-plugin', '.codex', '.continue', '.cursor'],
  ...['.gemini', '.junie', '.kilocode', '.kiro', '.opencode', '.openhands', '.qwen', '.roo', '.trae', '.windsurf'],
  ...['.clinerules', '.cursorrules', '.roorules', '.windsurfrules', '.rules', '.goosehints', '.augment-guidelines'],
  ...['.aider.conf.yml', '.mcp.json', '.roomodes', 'opencode.json', 'opencode.jsonc'],
  ...['agents', 'chatmodes', 'hooks', 'instructions', 'prompts'].map((name) => `.github/${name}`),
];

const asNames = (paths: string[]): string[] => paths.map((path) => `/${path.toLowerCase()}/`);
const READ_BY_BELAY = asNames([OWN_FOLDER, ...AGENTS_FILES, ...SHARED_SKILL_FOLDERS]);
const READ_BY_OTHERS = asNames([...OTHER_AGENTS_FILES, ...OTHER_AGENTS_SETTINGS]);
const IMPORTERS = new Set([...AGENTS_FILES, ...OTHER_AGENTS_FILES].map((name) => name.toLowerCase()));

/** How deep imports may nest. */
export const MAX_IMPORT_DEPTH = 5;

/**
 * Says which agents obey a file. `path` is in lower case, with a `/` at both ends. A match at any depth counts, since a
 * session can start in any folder.
 */
export function obeyedBy(path: string): 'belay' | 'others' | undefined {
  if (READ_BY_BELAY.some((name) => path.includes(name))) return 'belay';
  return READ_BY_OTHERS.some((name) => path.includes(name)) ? 'others' : undefined;
}

export function canImport(name: string): boolean {
  return IMPORTERS.has(name.toLowerCase());
}

/** Returns the project paths that a file imports with `@path`. It skips code blocks, and paths outside the project. */
export function importsOf(path: string, text: string): string[] {
  const prose = text.replace(/^ {0,3}(```|~~~)[^]*?(^ {0,3}\1|(?![^]))|`[^`\n]*`/gm, ' ');
  const paths = Array.from(prose.matchAll(/(?<![^\s(*])@((?:\\ |[^\s)*])+)/g), ([, word = '']) =>
    word.replace(/#.*|[.,;:!?]$/, '').replaceAll('\\ ', ' '),
  )
    .filter((word) => /^[^/~]/.test(word))
    .map((word) => posix.join(posix.dirname(path), word));
  return [...new Set(paths)].filter((found) => found.split('/')[0] !== '..');
}
