import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import { build, transform } from 'esbuild';

const CHUNKS = 'editor';

/**
 * Builds the extension so that the harness, and each package that is imported lazily, is in a file apart. Each module is in one
 * file only, so classes and state are shared. esbuild splits only ES modules, and the editor loads only CommonJS.
 */
export async function buildExtension(options) {
  const result = await build({
    ...options,
    format: 'esm',
    supported: {},
    splitting: true,
    // A chunk finds the other built programs where the entry would.
    define: { __dirname: 'BUILT_FOLDER' },
    chunkNames: `${CHUNKS}/[name]-[hash]`,
    write: false,
    plugins: [...options.plugins, configuredZod, lazyImports],
  });
  rmSync(`${options.outdir}/${CHUNKS}`, { recursive: true, force: true });
  mkdirSync(`${options.outdir}/${CHUNKS}`, { recursive: true });
  const { target, supported, platform, minify } = options;
  await Promise.all(
    result.outputFiles.map(async ({ path, text }) => {
      const up = relative(dirname(path), options.outdir) || '.';
      const placed = text
        .replaceAll('"./vendor/', `"${up}/vendor/`)
        .replaceAll('BUILT_FOLDER', `(__dirname + "/${up}")`)
        // Otherwise each source file gets a copy of the editor's whole API.
        .replace(/\bimport\s*\*\s*as ([\w$]+) from\s*"vscode"/g, 'var $1 = require("vscode")');
      writeFileSync(path, (await transform(placed, { format: 'cjs', target, supported, platform, minify })).code);
    }),
  );
  return result;
}

/** Chunks run before the file that imports them, so zod's configuration has to come with zod itself. */
const configuredZod = {
  name: 'configured-zod',
  setup(bundler) {
    const jitless = resolve('src/base/jitless.ts');
    bundler.onResolve({ filter: /^zod$/ }, ({ importer, namespace }) =>
      importer === jitless || namespace === 'configured' ? undefined : { path: 'zod', namespace: 'configured' },
    );
    bundler.onLoad({ filter: /./, namespace: 'configured' }, () => ({
      contents: `import ${JSON.stringify(jitless)}; export * from 'zod';`,
      resolveDir: '.',
    }));
  },
};

/** A lazy import of our own code, other than that of the harness. */
const OWN_IMPORT = /(?<!typeof )\bimport\((?!'\.\/open-harness')('\.[^']+')\)(?!\.)/g;
const PACKAGE_IMPORT = /(?<!typeof )\bimport\('[^.'][^']*'\)(?!\.)/g;

/**
 * Our own lazy modules become `require`s. They still run only on first use, and as chunks they would be over a hundred
 * files, each slow to load. A package does get a chunk, but esbuild gives that of a CommonJS package only a default
 * export, so its named ones are put back.
 */
const lazyImports = {
  name: 'lazy-imports',
  setup(bundler) {
    const own = resolve('src') + sep;
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
      if (!path.startsWith(own)) return undefined;
      const contents = readFileSync(path, 'utf8')
        .replace(OWN_IMPORT, 'Promise.resolve().then(() => require($1))')
        .replace(
          PACKAGE_IMPORT,
          '$&.then((all) => (Object.keys(all).length === 1 ? { ...all.default, ...all } : all))',
        );
      return { loader: 'ts', contents };
    });
  },
};
