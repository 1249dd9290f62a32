import { anyOf, CREDENTIAL_MARKER, redactCredentials } from './detector';

export type Secret = [name: string, value: string];

const MAX_PIECE = 1024;
const MIN_PIECE = 6;

/** Replaces known values and credentials with `[redacted:NAME]`. It forgets no value: one may still lie in the sandbox. */
export class Redactor {
  private readonly names = new Map<string, string>();
  /** What each text becomes. A marker becomes itself, so that redacting twice changes nothing. */
  private readonly replacements = new Map<string, string>();
  private pattern: RegExp | undefined;

  constructor(secrets: Secret[] = []) {
    this.add(secrets);
  }

  get secrets(): Secret[] {
    return [...this.names].map(([value, name]) => [name, value]);
  }

  add(secrets: Secret[]): void {
    for (const [name, value] of secrets) {
      if (this.names.has(value)) continue;
      this.names.set(value, name);
      const marker = `[redacted:${name.replace(/[^\w./-]/g, '_').slice(-80)}]`;
      for (const form of [marker, ...formsOf(value)]) {
        if (!this.replacements.has(form)) this.replacements.set(form, marker);
      }
      this.pattern = undefined;
    }
  }

  redact(text: string): string {
    return redactCredentials(text.replace(this.compiled(), (found) => this.replacements.get(found) ?? found));
  }

  /** Each secret and each marker in a text, as the marker that stands for it. */
  find(text: string): { marker: string; isMarker: boolean }[] {
    const all = [...text.matchAll(this.compiled())].map(([found]) => {
      const marker = this.replacements.get(found) ?? found;
      return { marker, isMarker: marker === found };
    });
    for (const [marker] of text.matchAll(CREDENTIAL_MARKER)) all.push({ marker, isMarker: true });
    redactCredentials(text.replace(this.compiled(), ' '), (marker) => all.push({ marker, isMarker: false }));
    return all;
  }

  /** For text that is still arriving: `held` is the end that more text could turn into a secret. */
  redactSoFar(text: string): { ready: string; held: string } {
    const found = [...text.matchAll(this.compiled())];
    const insideMatch = (at: number): boolean =>
      found.some((match) => match.index < at && at < match.index + match[0].length);
    let cut = text.length;
    for (const form of this.replacements.keys()) {
      const first = form.charAt(0);
      let at = text.indexOf(first, text.length - form.length + 1);
      for (; at !== -1 && at < cut; at = text.indexOf(first, at + 1)) {
        if (form.startsWith(text.slice(at)) && !insideMatch(at)) cut = at;
      }
    }
    return { ready: this.redact(text.slice(0, cut)), held: text.slice(cut) };
  }

  private compiled(): RegExp {
    return (this.pattern ??= anyOf(this.replacements.keys()));
  }
}

/** As it is, in a URL and in a JSON string. Line by line, since tools put numbers and signs between the lines. */
function formsOf(value: string): string[] {
  return value
    .split(/[\r\n]+/)
    .map((line) => line.trim().toWellFormed())
    .flatMap((line) => [line, encodeURIComponent(line), JSON.stringify(line).slice(1, -1)])
    .flatMap((form) => form.match(new RegExp(`.{${MIN_PIECE},${MAX_PIECE}}`, 'gs')) ?? []);
}
