import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ShellResult } from '../../../sandbox/sandbox';
import { ToolRefusal, type ToolContext } from '../../agent/tool';
import { outcomeSchema, type Action, type Outcome } from './actions';

const CALL_MS = 90_000;
const FOLDER = '"${TMPDIR:-/tmp}/belay-browser"';
/** The image's own Node, or else the one that the guest was given. */
const RUNTIME = '/opt/belay-runtime/node';
const DRIVER = `$(command -v node || echo ${RUNTIME}/loader --library-path ${RUNTIME} ${RUNTIME}/node) ${FOLDER}/driver.cjs`;

/** Has the driver in the sandbox carry out one action. It is put there and started as a job when first needed. */
export async function drive(action: Action, assets: string, { sandbox, signal }: ToolContext): Promise<Outcome> {
  const run = async (command: string, background = false): Promise<ShellResult> => {
    const result = await sandbox.run(
      { command, timeoutMs: CALL_MS, background },
      { signal, onOutput: () => undefined },
    );
    signal.throwIfAborted();
    return result;
  };
  const folder = (await run(`echo ${FOLDER}`)).head.trim();
  if ((await run(`${DRIVER} ping`)).exitCode !== 0) {
    await sandbox.writeFile(`${folder}/driver.cjs`, await readFile(join(assets, 'browser-driver.js')));
    await sandbox.writeFile(`${folder}/playwright.br`, await readFile(join(assets, 'vendor/playwright.br')));
    const installed = await run(`${DRIVER} install`);
    if (installed.exitCode !== 0) throw new ToolRefusal(`The browser cannot start. ${installed.head.trim()}`);
    await run(`: the browser tool; ${DRIVER} serve`, true);
  }
  const name = `${randomUUID()}.json`;
  await sandbox.writeFile(`${folder}/${name}`, Buffer.from(JSON.stringify(action)));
  const called = await run(`${DRIVER} call ${name}`);
  const { bytes } = await sandbox.readFile(`${folder}/${name}`);
  await sandbox.changeFiles([{ kind: 'remove', path: `${folder}/${name}` }]);
  try {
    return outcomeSchema.parse(JSON.parse(bytes.toString()));
  } catch {
    throw new ToolRefusal(`The browser did not answer. Stop its job, then open the page again. ${called.head}`.trim());
  }
}
