import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder, writeFiles } from '../test/support/folders';

/** A folder that the editor can load as the extension in probe.cjs. */
export function probeExtension(): string {
  const folder = tempFolder();
  const manifest = { name: 'probe', publisher: 'belay', version: '0.0.0', engines: { vscode: '^1.110.0' } };
  writeFiles(folder, { 'package.json': JSON.stringify({ ...manifest, main: 'probe.js', activationEvents: ['*'] }) });
  cpSync(join(__dirname, 'probe.cjs'), join(folder, 'probe.js'));
  return folder;
}
