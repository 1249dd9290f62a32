#!/usr/bin/env node
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Script } from 'node:vm';
import { replaceFile } from '../base/files/write-file';
import { defaultHome, storePaths } from '../harness/store/home';

/* Runs the CLI's bundle from V8's compiled form of it, which the first `belay run` leaves in the store. */

type Bundle = (load: NodeJS.Require, folder: string) => void;

const SEAL_BYTES = 32;
const STARTED_MS = 500;

const bundle = join(__dirname, 'cli-main.js');
const home = defaultHome(process.env);
const { size, mtimeMs, ctimeMs } = statSync(bundle);
const build = `${process.versions.v8} ${size} ${mtimeMs} ${ctimeMs}`;

const cachedData = readCache();
const source = `(function (require, __dirname) {${readFileSync(bundle, 'utf8')}\n})`;
const script = new Script(source, { filename: bundle, cachedData });
// By its end, a run has compiled nearly all that the next one needs.
if (process.argv[2] === 'run' && (!cachedData || script.cachedDataRejected)) process.once('exit', saveCache);
else setTimeout(() => void keepHeapSmall(), STARTED_MS).unref();
(script.runInThisContext() as Bundle)(require, __dirname);

/**
 * A long run makes much garbage and keeps little, so a larger young generation would only cost memory. V8 takes no
 * code that was cached under other flags, Node's own included, so this one changes only once all has started.
 */
async function keepHeapSmall(): Promise<void> {
  const { setFlagsFromString } = await import('node:v8');
  setFlagsFromString('--semi-space-growth-factor=1');
}

/** V8 checks neither that the data is whole nor that it is of this very source. */
function sealOf(data: Buffer): Buffer {
  return createHash('sha256').update(build).update(data).digest();
}

function readCache(): Buffer | undefined {
  try {
    const file = readFileSync(storePaths.codeCache(home));
    const data = file.subarray(0, -SEAL_BYTES);
    return sealOf(data).equals(file.subarray(-SEAL_BYTES)) ? data : undefined;
  } catch {
    return undefined;
  }
}

function saveCache(): void {
  if (!existsSync(storePaths.sessions(home))) return;
  const data = script.createCachedData();
  try {
    replaceFile(storePaths.codeCache(home), Buffer.concat([data, sealOf(data)]));
  } catch {
    // Without it, the next start is only slower.
  }
}
