import type * as Preset from '@secretlint/secretlint-rule-preset-recommend';

type Rule = (typeof Preset.rules)[number];
type Source = Parameters<NonNullable<ReturnType<Rule['create']>['file']>>[0];
type Context = Parameters<Rule['create']>[0];

export interface Match {
  /** The rule's name, such as `github`. */
  kind: string;
  value: string;
}

/** These need a file on disk or all of its lines. A comment in a file must not switch the others off either. */
const UNUSED_RULES = /-(gcp|privatekey|filter-comments)$/;

let scan: ((text: string) => Match[]) | undefined;

/**
 * Runs secretlint's recommended rules, which are loaded on first use. Its own engine is not used: that is asynchronous,
 * which the log's redaction cannot be, and keeps a performance mark for every rule and file.
 */
export function secretlintMatches(text: string): Match[] {
  return (scan ??= loadRules())(text);
}

function loadRules(): (text: string) => Match[] {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- `import()` is asynchronous
  const { rules } = require('@secretlint/secretlint-rule-preset-recommend') as typeof Preset;
  let matches: Match[] = [];
  const handlers = rules
    .filter(({ meta }) => !UNUSED_RULES.test(meta.id))
    .map((rule) => {
      const kind = rule.meta.id.replace(/.*rule-|[^a-z]/g, '');
      // A report's range can miss its value, so the value is taken from the first field of its message.
      const context = {
        createTranslator: () => (_id: string, fields: Record<string, string>) => Object.values(fields)[0],
        report: ({ message }: { message: string }) => matches.push({ kind, value: message }),
      };
      return rule.create(context as unknown as Context, {});
    });
  return (content) => {
    matches = [];
    for (const handler of handlers) void handler.file?.({ content, filePath: 'text' } as Source);
    return matches;
  };
}
