/* The model providers' keys that this thread knows. Every job carries them to the worker, so no snapshot can miss one. */

const formsByKey = new Map<string, Buffer[]>();

export function providerKeys(): string[] {
  return [...formsByKey.keys()];
}

export function addProviderKey(key: string): void {
  // Local servers are given words such as `not-needed` for a key, and any README may have those.
  if (formsByKey.has(key) || /^[a-z_-]{0,19}$/.test(key)) return;
  const inBase64 = ['', ' ', '  '].map((pad) =>
    Buffer.from(pad + key)
      .toString('base64')
      .slice(4, -4),
  );
  const forms = [key, [...key].join('\0'), ...(key.length < 16 ? [] : inBase64)];
  formsByKey.set(
    key,
    forms.map((form) => Buffer.from(form)),
  );
}

/** At any place in any file: as it is, in UTF-16 of either order, or in base64 at any offset. */
export function holdsProviderKey(bytes: Buffer): boolean {
  for (const forms of formsByKey.values()) if (forms.some((form) => bytes.includes(form))) return true;
  return false;
}
