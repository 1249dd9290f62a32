import { GuestError, type Sandbox } from '../../../sandbox/sandbox';
import { addedTo, type Redactor } from '../../workspace/secrets/redactor';
import { ToolRefusal } from '../tool';

/** The sandbox as file tools get it. It refuses a write that adds a marker, which a model copies from what it read. */
export function guardWrites(sandbox: Sandbox, redactor: Redactor | undefined): Sandbox {
  if (!redactor) return sandbox;
  const check = async (path: string, bytes: Buffer): Promise<void> => {
    const nothing = Buffer.alloc(0);
    if (!addedTo(redactor, nothing, bytes).marker) return;
    const before = await sandbox.readFile(path).catch((error: unknown) => {
      if (error instanceof GuestError) return undefined;
      throw error;
    });
    const { marker } = addedTo(redactor, before?.bytes ?? nothing, bytes);
    if (!marker) return;
    throw new ToolRefusal(
      `${path} was not written: ${marker} only stands for a secret that is hidden from you, and would take the ` +
        'place of the real value. Edit the text around it and leave it out, or have the program read the variable.',
    );
  };
  const guarded: Pick<Sandbox, 'writeFile' | 'changeFiles'> = {
    async writeFile(path, bytes, expectedHash) {
      await check(path, bytes);
      return sandbox.writeFile(path, bytes, expectedHash);
    },
    async changeFiles(operations) {
      for (const operation of operations) if ('bytes' in operation) await check(operation.path, operation.bytes);
      return sandbox.changeFiles(operations);
    },
  };
  return Object.setPrototypeOf(guarded, sandbox) as Sandbox;
}
