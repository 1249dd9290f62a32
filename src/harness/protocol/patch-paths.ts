/** The files that an `apply_patch` call names, for display. The patch is the model's raw text, and may be malformed. */
export function patchPaths(patch: string): string[] {
  const headers = patch.matchAll(/^\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)$/gm);
  return [...new Set(Array.from(headers, ([, path = '']) => path.trim()))];
}
