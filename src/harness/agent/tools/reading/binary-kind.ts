import { extname } from 'node:path';

/** Matched against the first bytes, in hexadecimal. */
const SIGNATURES: [RegExp, string][] = [
  [/^504b0[35]0[46]/, 'a ZIP archive'],
  [/^1f8b/, 'gzip data'],
  [/^425a68/, 'bzip2 data'],
  [/^fd377a585a00/, 'xz data'],
  [/^28b52ffd/, 'Zstandard data'],
  [/^377abcaf271c/, 'a 7z archive'],
  [/^.{514}7573746172/, 'a tar archive'],
  [/^255044462d/, 'a PDF'],
  [/^53514c69746520666f726d6174/, 'an SQLite database'],
  [/^50415231/, 'a Parquet table'],
  [/^d0cf11e0/, 'an older Office document'],
  [/^7f454c46/, 'an ELF program or library'],
  [/^c[ef]faedfe/, 'a Mach-O program or library'],
  [/^cafebabe/, 'a Java class or a universal Mach-O program'],
  [/^4d5a/, 'a Windows program or library'],
  [/^0061736d/, 'a WebAssembly module'],
  [/^(774f46(46|32)|4f54544f|0001000000)/, 'a font'],
  [/^(49492a00|4d4d002a)/, 'a TIFF image'],
  [/^(494433|4f676753|664c6143|52494646.{8}57415645)/, 'audio'],
  [/^(.{8}66747970|1a45dfa3)/, 'a media container'],
];

export function binaryKind(path: string, bytes: Uint8Array): string {
  const start = Buffer.from(bytes.subarray(0, 262)).toString('hex');
  const kind = SIGNATURES.find(([signature]) => signature.test(start))?.[1] ?? 'of unknown type';
  const isOffice = kind === 'a ZIP archive' && /^\.(docx|xlsx|pptx|od[tsp])$/i.test(extname(path));
  return isOffice ? 'an office document, which is a ZIP archive of XML files' : kind;
}
