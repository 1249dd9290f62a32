import { MAX_ATTACHED_FILE_BYTES, MAX_ATTACHMENTS } from '../../../harness/protocol/content';
import { post } from '../host';

/** Hands the files of a paste or a drop to the host, which judges them. False if it is only text, for the box to take. */
export function attachTransfer(data: DataTransfer | null, complain: (problem: string) => void): boolean {
  const files = [...(data?.files ?? [])];
  // The standard list holds only the first of the rows that were dragged in the editor.
  const listed = data?.getData('application/vnd.code.uri-list') || data?.getData('text/uri-list') || '';
  const uris = listed.split(/\r?\n/).filter((uri) => /^(file|vscode-remote):/.test(uri));
  if (Math.max(files.length, uris.length) > MAX_ATTACHMENTS)
    complain(`A message may have ${MAX_ATTACHMENTS} attachments. Add fewer files.`);
  else if (files.length > 0) for (const file of files) attach(file, complain);
  else if (uris.length > 0) post({ type: 'attach_uris', uris });
  return files.length + uris.length > 0;
}

/** An office program puts a picture of the copied text beside it, and the text is what was meant. */
export function isCopiedText(data: DataTransfer | null): boolean {
  return ['text/plain', 'text/html'].every((type) => data?.types.includes(type));
}

function attach(file: File, complain: (problem: string) => void): void {
  if (file.size > MAX_ATTACHED_FILE_BYTES)
    return complain(`${file.name} is larger than ${MAX_ATTACHED_FILE_BYTES / 1024 ** 2} MiB. Attach a part of it.`);
  const reader = new FileReader();
  reader.onload = () => {
    const address = reader.result as string;
    post({ type: 'attach_bytes', name: file.name, base64: address.split(';base64,')[1] ?? '' });
  };
  reader.onerror = () => complain(`${file.name} cannot be read. To attach a folder, type @ and its name.`);
  reader.readAsDataURL(file);
}
