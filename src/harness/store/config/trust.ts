/** Trust belongs to an editor's window or to one command line, and so to the whole process. */
const verdicts = new Set<(root: string) => boolean>();

export function requireTrust(isTrusted: (root: string) => boolean): void {
  verdicts.add(isTrusted);
}

/**
 * Whether a project's files may configure Belay. `loadProjectConfig`, `readDevcontainer` and all that reads a project's
 * `Place` (instructions, rules, skills, agents) ask this. Any other reader, such as of `.mcp.json`, must ask it too.
 */
export function projectConfigApplies(root: string): boolean {
  return [...verdicts].every((isTrusted) => isTrusted(root));
}
