// The import rules that docs/architecture.md describes. The lint stage checks them, type imports included.

/**
 * The order within each folder that has subfolders, lowest first; '.' stands for the folder's own files. A part may
 * import only those before it, so there can be no cycle between folders at any depth.
 */
const ORDER = {
  src: ['base', 'sandbox', 'harness', 'library', 'acp', 'cli', 'webview', 'editor', '.'],
  'src/base': ['.', 'text', 'files', 'git', 'network'],
  'src/sandbox': ['.', 'wire', 'guest', 'docker', 'local', 'kubernetes'],
  'src/harness': [
    'protocol',
    'store',
    'llm',
    'workspace',
    'environment',
    'agent',
    'session',
    'features',
    'analysis',
    '.',
  ],
  'src/harness/store': ['.', 'config'],
  'src/harness/llm': ['providers', 'budget', 'models'],
  'src/harness/workspace': [
    'text',
    'secrets',
    'trees',
    'live',
    'review',
    'scan',
    'git',
    'worker',
    'state',
    'commands',
    'copy',
  ],
  'src/harness/environment': ['network', 'projects', 'plan', 'setup', '.'],
  'src/harness/agent': ['.', 'tools', 'context', 'loop'],
  'src/harness/agent/tools': ['reading', '.'],
  'src/harness/analysis': ['inspect', 'score', 'timeline', 'telemetry', 'replay', 'evals'],
  'src/harness/analysis/evals': ['cases', 'report', 'run', 'history', 'tune', '.'],
  'src/cli': ['output', 'input', 'commands', '.'],
  'src/editor': ['.', 'setup', 'sessions', 'review', 'trace', 'commands', 'panel'],
  'src/webview': ['.', 'transcript', 'composer', 'markdown', 'trace', 'conversation', 'dock', 'panel'],
  'src/webview/trace': ['timeline', '.'],
};

/** Features have no subfolders, and no order to keep up, so that a new one is only a line in harness.ts. A rule below refuses their cycles. */
const FEATURES = 'src/harness/features';
const FRONT_END = '^src/((library|acp|cli|webview|editor)/|[^/]+$)';

const part = (folder, name) => (name === '.' ? `^${folder}/[^/]+$` : `^${folder}/${name}/`);
const npmPackage = (name) => `^(node_modules/|node_modules/@types/|)${name}(/|$)`;
const rule = (name, from, to) => ({ name, severity: 'error', from, to });

const upwards = Object.entries(ORDER).flatMap(([folder, names]) =>
  names.slice(0, -1).map((name, index) => {
    const above = names.slice(index + 1).map((other) => part(folder, other));
    return rule('layer-order', { path: part(folder, name) }, { path: above });
  }),
);

/** A file has a layer if it lies directly in a listed part, or in a feature. */
const unplaced = {
  path: '^src/',
  pathNot: [
    '^src/(cli|extension)\\.ts$',
    `^${FEATURES}/[^/]+/[^/]+$`,
    ...Object.entries(ORDER).flatMap(([folder, names]) =>
      names
        .map((name) => (name === '.' ? folder : `${folder}/${name}`))
        .filter((path) => path !== 'src' && path !== FEATURES && (path === folder || !(path in ORDER)))
        .map((path) => part(path, '.')),
    ),
  ],
};

export default {
  forbidden: [
    ...upwards,
    rule('in-no-layer', unplaced, {}),
    rule('in-no-layer', { ...unplaced, orphan: true }, {}),
    rule('in-no-layer', {}, unplaced),
    { ...rule('feature-cycle', { path: `^${FEATURES}/` }, { circular: true }), scope: 'folder' },

    rule(
      'front-end-uses-harness-entry',
      { path: FRONT_END },
      { path: '^src/(sandbox|harness)/', pathNot: '^src/harness/(harness\\.ts$|protocol/)' },
    ),
    rule('front-ends-apart', { path: '^src/([^/]+)/' }, { path: FRONT_END, pathNot: '^src/$1/' }),
    rule(
      'backends-through-interface',
      { path: '^src/', pathNot: '^src/(sandbox/|harness/harness\\.ts$)' },
      { path: '^src/sandbox/(?!wire/)[^/]+/' },
    ),
    rule(
      'backends-apart',
      { path: '^src/sandbox/([^/]+)/' },
      { path: '^src/sandbox/(?!wire/)[^/]+/', pathNot: '^src/sandbox/$1/' },
    ),

    // The protocol and the webview also run in a browser.
    rule(
      'protocol-is-plain-data',
      { path: '^src/harness/protocol/' },
      { pathNot: ['^src/harness/protocol/', '^src/base/(?!files/|git/|network/)', npmPackage('zod')] },
    ),
    rule(
      'no-node-in-browser',
      { path: '^src/(webview/|base/(?!files/|git/|network/))' },
      { dependencyTypes: ['core'] },
    ),
    rule(
      'no-node-in-browser',
      { path: '^src/webview/' },
      { path: '^src/(base/(files|git|network)/|harness/harness\\.ts$)' },
    ),

    rule(
      'vscode-in-editor',
      { path: '^src/', pathNot: '^src/(editor/|extension\\.ts$)' },
      { path: npmPackage('vscode') },
    ),
    rule('docker-in-backend', { path: '^src/(?!sandbox/docker/)' }, { path: npmPackage('docker(ode|-modem)') }),
    rule('kubernetes-in-backend', { path: '^src/(?!sandbox/kubernetes/)' }, { path: npmPackage('@kubernetes') }),
    rule('acp-in-acp', { path: '^src/(?!acp/)' }, { path: npmPackage('@agentclientprotocol') }),
    rule('source-stands-alone', { path: '^src/' }, { path: '^(test|scripts|bench)/' }),
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: 'node_modules' } },
};
