import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { localBackend } from '../../../src/sandbox/local/backend';
import { runtimeParts } from '../../../src/sandbox/local/confinement';
import { connectGuest } from '../../../src/sandbox/wire/connect';
import { tempFolder, writeFiles } from '../../support/folders';
import { builtAssets, quietStart, runIn, testSandbox } from '../../support/sandbox';

describe('the local backend', () => {
  const [home, project, userHome] = [tempFolder(), tempFolder(), tempFolder()];
  const prepare = (options: object, toolFolders: string[] = []) =>
    localBackend({ assets: builtAssets(), home, env: { ...process.env, HOME: userHome }, ...options }).prepare(
      { sessionId: 'one', image: 'unused', host: { project, toolFolders } },
      quietStart,
    );

  it('keeps the copy for the next guest, and ends the one before', async () => {
    const box = await testSandbox({}, 'local');
    try {
      await box.sh('echo kept >file; chmod 0 /workspace');
      const link = await box.backend.start(box.spec, quietStart);
      const second = await connectGuest(link);
      assert.deepEqual([link.copyId, (await runIn(second, 'cat file')).head], [box.link.copyId, 'kept\n']);
      await assert.rejects(box.sh('true'), { code: 'sandbox_failed' });
      await box.backend.remove(box.spec.sessionId);
      await assert.rejects(runIn(second, 'true'), { code: 'sandbox_failed' });
      assert.notEqual((await box.backend.start(box.spec, quietStart)).copyId, link.copyId);
    } finally {
      await box.dispose();
    }
  });

  it('names the next step without bubblewrap, without user namespaces, and on Windows', async () => {
    const bin = tempFolder();
    await assert.rejects(prepare({ env: { PATH: bin } }), { nextStep: /apt install bubblewrap/ });
    writeFiles(bin, { bwrap: '#!/bin/sh\necho "bwrap: setting up uid map: Permission denied" >&2; exit 1\n' });
    chmodSync(join(bin, 'bwrap'), 0o755);
    await assert.rejects(prepare({ env: { PATH: bin } }), {
      message: /user namespaces.*uid map/,
      nextStep: /AppArmor/,
    });
    await assert.rejects(prepare({ platform: 'win32' }), { message: /Windows/, nextStep: /WSL/ });
  });

  it('refuses a tool folder that would show what must stay hidden', async () => {
    for (const [folder, message] of [
      ['~', /whole home/],
      ['/', /whole home/],
      [project, /real project/],
      [home, /store/],
      ['/dev', /sockets/],
      ['tools', /not an absolute path/],
      ['~/absent', /no such folder/],
    ] as const) {
      await assert.rejects(prepare({}, [folder]), { code: 'config', message });
    }
  });

  it("shows an editor's own files, and not the data folder of a portable one", () => {
    const editor = tempFolder();
    writeFiles(editor, { code: '', 'icudtl.dat': '', 'data/user-data/state': '' });
    const shown = runtimeParts(join(editor, 'code'), true).filter((path) => path.startsWith(editor));
    assert.deepEqual(new Set(shown), new Set([join(editor, 'code'), join(editor, 'icudtl.dat')]));
  });
});
