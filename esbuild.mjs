import { chmodSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, resolve } from 'node:path';
import { brotliCompressSync, constants } from 'node:zlib';
import { build } from 'esbuild';
import { thirdPartyNotices } from './scripts/build/notices.mjs';
import { buildExtension } from './scripts/build/split.mjs';

/** Large packages get a file each, so that a process pays for one only when it first uses it. */
const lazyPackages = [
  '@agentclientprotocol/sdk',
  '@anthropic-ai/sdk',
  '@anthropic-ai/bedrock-sdk',
  '@anthropic-ai/vertex-sdk',
  '@aws-sdk/credential-providers',
  '@azure/identity',
  'openai',
  '@pydantic/genai-prices',
  '@modelcontextprotocol/client',
  '@modelcontextprotocol/client/stdio',
  '@opentelemetry/api',
  '@opentelemetry/exporter-trace-otlp-http',
  '@opentelemetry/resources',
  '@opentelemetry/sdk-trace-base',
  'undici',
  'dockerode',
  '@secretlint/secretlint-rule-preset-recommend',
  'iconv-lite',
  'web-tree-sitter',
  'yaml',
  'smol-toml',
  '@babel/parser',
  'ajv',
  'ajv/dist/2019.js',
  'ajv/dist/2020.js',
];
const vendorName = (name) => `vendor/${name.replace(/^@|\.js$/g, '').replaceAll('/', '-')}`;

const requireFromVendor = {
  name: 'require-from-vendor',
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^(${lazyPackages.join('|')})$`) }, ({ path }) => ({
      path: `./${vendorName(path)}.js`,
      external: true,
    }));
  },
};

/** Only some parts of these packages are used, so the file of each is built from a list of those. */
const partLists = { 'vendor/tui': 'src/cli/output/tui.ts', 'vendor/kubernetes': 'src/sandbox/kubernetes/client.ts' };

const requireParts = {
  name: 'require-parts',
  setup(bundler) {
    bundler.onResolve({ filter: /^\..*\/(tui|client)$/ }, ({ path, resolveDir }) => {
      const name = Object.keys(partLists).find(
        (each) => resolve(partLists[each]) === resolve(resolveDir, `${path}.ts`),
      );
      return name && { path: `./${name}.js`, external: true };
    });
  },
};

/**
 * dockerode's wrapper of `http` follows a redirect to any host, past our agent, and ends the process when that fails.
 * It has no option to turn that off.
 */
const noDockerRedirects = {
  name: 'no-docker-redirects',
  setup(bundler) {
    bundler.onLoad({ filter: /docker-modem.lib.http\.js$/ }, () => ({ contents: "exports.http = require('http');" }));
  },
};

/** Belay has its own SSH transport and BuildKit session. dockerode's would take a tenth of a second to load. */
const noUnusedDockerClients = {
  name: 'no-unused-docker-clients',
  setup(bundler) {
    const filter = /(docker-modem.lib.ssh|dockerode.lib.(session|buildkit))\.js$/;
    bundler.onLoad({ filter }, () => ({ contents: 'module.exports = null;' }));
  },
};

/** Bedrock's client and Belay both import AWS's logins, which are large. */
const sharedAwsLogin = {
  name: 'shared-aws-login',
  setup(bundler) {
    bundler.onResolve({ filter: /^@aws-sdk\/credential-providers$/ }, ({ path, kind }) =>
      kind === 'entry-point' ? undefined : { path: `./${basename(vendorName(path))}.js`, external: true },
    );
  },
};

const SDK = '@anthropic-ai/sdk';
const SDK_PARTS = [
  ...['client', 'error', 'streaming', 'version', 'internal/builtins/node', 'resources/index'],
  ...['core/error', 'core/middleware', 'core/pagination', 'core/streaming', 'resources/beta/bedrock/bedrock'],
];

/** The clients of Bedrock and Vertex each import most of Anthropic's SDK, by these paths. They get it from the SDK's own file. */
const sharedSdk = {
  name: 'shared-sdk',
  setup(bundler) {
    const file = `./${basename(vendorName(SDK))}.js`;
    bundler.onResolve({ filter: /./, namespace: 'sdk-part' }, ({ path }) => ({ path, external: true }));
    bundler.onResolve({ filter: new RegExp(`^${SDK}(/|$)`) }, ({ path, kind, namespace }) => {
      if (namespace === 'sdk') return undefined;
      return kind === 'entry-point'
        ? { path, namespace: 'sdk' }
        : { path: path.slice(SDK.length + 1), namespace: 'sdk-part' };
    });
    bundler.onLoad({ filter: /.*/, namespace: 'sdk' }, () => {
      const parts = SDK_PARTS.map((part) => `export * as "${part}" from '${SDK}/${part}';`);
      return {
        contents: [`export * from '${SDK}'; export { default } from '${SDK}';`, ...parts].join('\n'),
        resolveDir: '.',
      };
    });
    bundler.onLoad({ filter: /.*/, namespace: 'sdk-part' }, ({ path }) => {
      if (!SDK_PARTS.includes(path)) throw new Error(`SDK_PARTS in esbuild.mjs lacks "${path}".`);
      return { contents: `module.exports = require('${file}')['${path}'];` };
    });
  },
};

const PLAYWRIGHT = 'node_modules/playwright-core';

/** Playwright runs in the sandbox and finds its own files by their paths, so they travel as one archive. */
const packPlaywright = {
  name: 'pack-playwright',
  setup(bundler) {
    bundler.onEnd(({ outputFiles }) => {
      const kept = ['index.js', 'package.json', 'browsers.json', 'LICENSE', 'NOTICE', 'lib/utilsBundle.js.LICENSE'];
      const files = Object.fromEntries([
        ...kept.map((name) => [name, readFileSync(`${PLAYWRIGHT}/${name}`, 'utf8')]),
        ...outputFiles.map(({ path, text }) => [`lib/${basename(path)}`, text]),
      ]);
      const params = { [constants.BROTLI_PARAM_QUALITY]: 9, [constants.BROTLI_PARAM_LGWIN]: 24 };
      mkdirSync('dist/vendor', { recursive: true });
      writeFileSync('dist/vendor/playwright.br', brotliCompressSync(JSON.stringify(files), { params }));
    });
  },
};

const common = { bundle: true, minify: true, outdir: 'dist', logLevel: 'warning', metafile: true };
const node = {
  ...common,
  platform: 'node',
  format: 'cjs',
  target: 'node20',
  supported: { 'dynamic-import': false },
  // Its default entry is a UMD file whose requires cannot be bundled.
  alias: { 'jsonc-parser': 'jsonc-parser/lib/esm/main.js' },
  external: ['vscode'],
};

const built = await Promise.all([
  buildExtension({
    ...node,
    entryPoints: { extension: 'src/extension.ts' },
    plugins: [requireFromVendor, requireParts],
  }),
  build({
    ...node,
    entryPoints: {
      cli: 'src/cli.ts',
      library: 'src/library/main.ts',
      reaper: 'src/harness/session/reaper.ts',
      worker: 'src/harness/worker.ts',
    },
    plugins: [requireFromVendor, requireParts],
  }),
  // node-fetch 2 uses `whatwg-url` only where Node has no URL of its own.
  build({ ...node, alias: { 'whatwg-url': 'node:url' }, entryPoints: partLists }),
  build({
    ...node,
    // Its default entry needs import.meta.
    alias: { ...node.alias, 'web-tree-sitter': './node_modules/web-tree-sitter/web-tree-sitter.cjs' },
    entryPoints: Object.fromEntries(lazyPackages.map((name) => [vendorName(name), name])),
    plugins: [noDockerRedirects, noUnusedDockerClients, sharedAwsLogin, sharedSdk],
  }),
  // A program of its own, so that only reading a PDF loads the library. Text needs none of its image decoders.
  build({
    ...node,
    entryPoints: { pdf: 'src/harness/agent/tools/reading/pdf-process.ts' },
    external: ['#pdfjs-decoders', '@napi-rs/canvas'],
    logOverride: { 'empty-import-meta': 'silent' },
  }),
  build({ ...node, entryPoints: { markdown: 'src/harness/features/web/markdown-worker.ts' } }),
  build({
    ...node,
    target: 'node18',
    entryPoints: { 'browser-driver': 'src/harness/features/browser/driver.ts' },
  }),
  build({
    entryPoints: Object.fromEntries(
      ['bootstrap', 'coreBundle', 'utilsBundle'].map((name) => [`vendor/${name}`, `${PLAYWRIGHT}/lib/${name}.js`]),
    ),
    outdir: 'dist',
    platform: 'node',
    minifyWhitespace: true,
    write: false,
    metafile: true,
    logLevel: 'error',
    plugins: [packPlaywright],
  }),
  // The guest runs on whatever Node the user's image has.
  build({
    ...node,
    target: 'node18',
    entryPoints: { guest: 'src/sandbox/guest/main.ts', gate: 'src/sandbox/kubernetes/gate.ts' },
    plugins: [requireFromVendor],
  }),
  build({
    ...common,
    format: 'iife',
    target: 'es2023',
    loader: { '.ttf': 'file' },
    entryPoints: {
      panel: 'src/webview/panel/main.tsx',
      highlighter: 'src/webview/markdown/highlighter.ts',
      trace: 'src/webview/trace/main.tsx',
      'trace-export': 'src/webview/trace/exported.tsx',
    },
  }),
]);
chmodSync('dist/cli.js', 0o755);
const copied = ['web-tree-sitter', 'tree-sitter-bash'].map((name) => `node_modules/${name}/${name}.wasm`);
for (const file of copied) copyFileSync(file, `dist/vendor/${basename(file)}`);
const bundled = built.flatMap((result) => Object.keys(result?.metafile.inputs ?? {}));
writeFileSync('dist/THIRD-PARTY-NOTICES.txt', thirdPartyNotices([...bundled, ...copied]));

await build({
  ...node,
  external: [...node.external, ...lazyPackages],
  entryPoints: ['scripts/build/json-schemas.ts'],
  outdir: 'out',
});
const { jsonSchemas } = createRequire(import.meta.url)('./out/json-schemas.js');
for (const [name, schema] of Object.entries(jsonSchemas))
  writeFileSync(`dist/${name}`, JSON.stringify(schema, null, 2));
