import { IgnoreRules, type IgnoreSpec } from '../../base/files/ignore-rules';
import { BATCH_ITEMS } from '../wire/messages';
import { changeFiles } from './change-files';
import { applyWrites } from './copy/apply';
import { amendBaseline, commitBaseline, purgeFromGit } from './copy/baseline';
import { CopyIndex } from './copy/copy-index';
import { takeInventory } from './copy/inventory';
import { listIgnored, listIgnoredFiles } from './copy/list-ignored';
import { takeManifest, writeManifest } from './copy/seed-manifest';
import { keepUsable, readFile, writeFile } from './files';
import { networkHandlers } from './network/handlers';
import { Searcher } from './search/searcher';
import type { Handlers } from './serve';
import { addVariables } from './shell/environment';
import { shellHandlers } from './shell/handlers';
import { Shell } from './shell/shell';

export function createHandlers(rootFolder: string, outputFolder: string): Handlers {
  const root = (): string => keepUsable(rootFolder);
  const shell = new Shell(outputFolder);
  const searcher = new Searcher();
  const index = new CopyIndex(rootFolder);
  let rules = new IgnoreRules();
  /** From the adoption of a seed until the baseline is made. */
  let writtenOverSeed: Set<string> | undefined;

  return {
    ...networkHandlers(outputFolder),
    ...shellHandlers(shell, root, outputFolder),
    async run(params, { body, signal, sendPart }) {
      return { value: await shell.run({ ...params, command: body.toString() }, root(), signal, sendPart) };
    },
    setVariables({ variables }) {
      addVariables(variables);
      return {};
    },
    readFile({ path }) {
      const { bytes, projectPath } = readFile(root(), path);
      return { value: { projectPath }, body: [bytes] };
    },
    writeFile: ({ path, expectedHash }, { body }) => ({ value: writeFile(root(), path, body, expectedHash) }),
    changeFiles({ operations }, { body }) {
      let at = 0;
      const whole = operations.map((operation) =>
        'size' in operation ? { ...operation, bytes: body.subarray(at, (at += operation.size)) } : operation,
      );
      return { value: changeFiles(root(), whole) };
    },
    search: async (query, { signal }) => ({ value: await searcher.search(root(), query, rules.spec, signal) }),
    setIgnoreRules(_params, { body }) {
      rules = new IgnoreRules(JSON.parse(body.toString()) as IgnoreSpec);
      return {};
    },
    scan(_params, { sendPart, pulse }) {
      root();
      const { complete, changes, skipped } = index.scan(rules, pulse);
      for (let at = 0; at < Math.max(changes.length, skipped.length); at += BATCH_ITEMS) {
        sendPart({ changes: changes.slice(at, at + BATCH_ITEMS), skipped: skipped.slice(at, at + BATCH_ITEMS) });
      }
      return { value: { complete } };
    },
    fetch({ paths }) {
      root();
      const contents = index.fetch(paths);
      return {
        value: contents.map((content) => content && { kind: content.kind, size: content.bytes.length }),
        body: contents.flatMap((content) => (content ? [content.bytes] : [])),
      };
    },
    apply({ writes }, { body }) {
      let at = 0;
      const whole = writes.map(({ content, ...write }) => {
        return { ...write, content: content && { kind: content.kind, bytes: body.subarray(at, (at += content.size)) } };
      });
      for (const { path } of writes) writtenOverSeed?.add(path);
      return { value: applyWrites(root(), whole, index, rules) };
    },
    listIgnored: () => ({ value: listIgnored(root(), rules) }),
    ignoredFiles: ({ sizes }) => ({ value: listIgnoredFiles(root(), index.ignored, new Set(sizes)) }),
    inventory: (_params, { pulse }) => ({ value: takeInventory(root(), listIgnored(root(), rules), pulse) }),
    commitBaseline(_params, { pulse }) {
      if (writtenOverSeed) amendBaseline(root(), writtenOverSeed, index.read(pulse, writtenOverSeed));
      else commitBaseline(root(), index.read(pulse));
      writtenOverSeed = undefined;
      return {};
    },
    async purgeFromGit(_params, { body, pulse }) {
      await purgeFromGit(root(), JSON.parse(body.toString()) as string[], index.read(pulse));
      return {};
    },
    async finishSeed() {
      await writeManifest(root(), index.entries());
      return {};
    },
    adoptSeed() {
      const manifest = takeManifest(root());
      index.adopt(manifest);
      writtenOverSeed = new Set();
      return { value: manifest.files.length };
    },
  };
}
