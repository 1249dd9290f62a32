interface FileReference {
  path: string;
  /** Counted from 1. */
  line?: number;
}

const MAX_CHARACTERS = 400;
const REFERENCE = /^([\p{L}\p{N}_./@+[\]-]+)(?:(?::|#L)(\d{1,9})(?:[:–-]L?\d+)?)?$/u;
/** A name with no folder or line number must have one of these extensions, to tell `cart.js` from `item.price`. */
const COMMON_FILE =
  /\.([cm]?[jt]sx?|jsonc?|md|ya?ml|toml|py|rs|go|java|kt|rb|php|cs|cpp|hpp|swift|sh|s?css|html|vue|svelte|sql|txt)$/;

/** Reads `src/a.ts`, `src/a.ts:12`, `a.ts:12:5`, `a.ts:12-20` and `a.ts#L12`. Whether the file exists is not known here. */
export function fileReference(text: string): FileReference | undefined {
  const [, path, line] = (text.length <= MAX_CHARACTERS && REFERENCE.exec(text)) || [];
  if (!path || path.startsWith('//') || /^(node|next|vue|nuxt)\.js$/i.test(path)) return undefined;
  const name = path.slice(path.lastIndexOf('/') + 1);
  const isAddress = /^[\w-]+(\.[\w-]+)*\.(com|org|net|io|dev)(\/|$)/.test(path);
  const hasExtension = /\.[a-z]\w*$/i.test(name) && !isAddress;
  const isFile = (name.indexOf('.') !== 0 && COMMON_FILE.test(name)) || (hasExtension && (name !== path || line));
  return isFile && !isAddress ? { path, ...(line && { line: Math.max(1, Number(line)) }) } : undefined;
}
