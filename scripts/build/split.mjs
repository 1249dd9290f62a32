import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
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
    plugins: [...options.plugins, configuredZod, fewChunks],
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

/**
 * Turns each lazy import of our own code, but that of the harness, into a `require`. Such a module still runs only on
 * first use. As chunks they would be over a hundred files, each slow to load.
 */
const fewChunks = {
  name: 'few-chunks',
  setup(bundler) {
    bundler.onLoad({ filter: /[\\/]src[\\/](harness|sandbox|editor)[\\/].*\.ts$/ }, ({ path }) => ({
      loader: 'ts',
      contents: readFileSync(path, 'utf8').replace(
        /(?<!typeof )\bimport\((?!'\.\/open-harness')('\.[^']+')\)(?!\.)/g,
        'Promise.resolve().then(() => require($1))',
      ),
    }));
  },
};
