/* What the ignored files of a project, and those of HOME, are for, going by their names. */

const INSTALLED =
  /(^|\/)(node_modules|bower_components|vendor|site-packages|\.?venv|\.bundle|\.yarn|\.pnp\.[^/]+|[^/]+\.egg-info)(\/|$)/;

const CACHE =
  /(^|\/)([._][^/]*cache[^/]*|[cC]aches?|\.(npm|gradle|nuget|turbo|nx|vite|vite-temp|vitest|pnpm-store)|\.m2\/repository|go\/pkg|go\/telemetry|\.cargo\/(registry|git)|pnpm\/store|\.local\/state|\.yarn\/install-state\.gz)$/;

/** Whether a path is part of what a package manager installs. Other ignored files count as build output. */
export function isInstalled(path: string): boolean {
  return INSTALLED.test(path);
}

/** Whether a tool keeps results there that it tests against their sources before it uses them. */
export function isCache(path: string): boolean {
  return CACHE.test(path);
}
