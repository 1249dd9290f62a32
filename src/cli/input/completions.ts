import { once } from 'node:events';
import type { AutocompleteItem, AutocompleteProvider, AutocompleteSuggestions } from '@earendil-works/pi-tui';
import { oneLine } from '../output/text';
import { fuzzyFilter } from '../output/tui';
import { mentionOf, type Mentions } from './mentions';

const MAX_FILES = 50;

/** A row of a menu. A `value` that ends in a space leaves more to type. */
export type MenuItem = AutocompleteItem;

export interface CommandMenus {
  /** The rows for `/`. */
  commands(): Promise<MenuItem[]>;
  /** The rows for a command's first argument, of which `typed` is the start. */
  argument(command: string, typed: string): Promise<MenuItem[]>;
}

/** The menus of the input: files after `@` and, with `menus`, commands after `/`. */
export function completions(mentions: Mentions, menus?: CommandMenus): AutocompleteProvider {
  async function suggest(before: string, isFirstLine: boolean): Promise<AutocompleteSuggestions | null> {
    const mention = /(?<=^|\s)@(?:"[^"]*|[^\s"]*)$/.exec(before)?.[0];
    if (mention !== undefined) {
      const name = mention.replace(/^@"?/, '');
      const matches = fuzzyFilter(await mentions.paths(), name, String);
      // A path that is typed in full comes first, so that Enter keeps it.
      const paths = matches.toSorted((a, b) => Number(b === name) - Number(a === name)).slice(0, MAX_FILES);
      return { prefix: mention, items: paths.map((path) => ({ value: `${mentionOf(path)} `, label: path })) };
    }
    const [, command, typed] = /^\/([\w-]*)(?: (\S*))?$/.exec(before) ?? [];
    if (!menus || !isFirstLine || command === undefined) return null;
    // Enter runs the first row, so a command is matched by its start, and never by a guess.
    if (typed === undefined) {
      const items = (await menus.commands()).filter(({ label }) => ` ${label.slice(1)}`.includes(` ${command}`));
      return { prefix: before, items };
    }
    return { prefix: typed, items: fuzzyFilter(await menus.argument(command, typed), typed, ({ value }) => value) };
  }

  return {
    async getSuggestions(lines, line, column, { signal }) {
      // The editor asks one thing at a time, so a slow server must not hold up the next menu. A failure shows no menu.
      const found = await Promise.race([
        suggest(lines[line]?.slice(0, column) ?? '', line === 0).catch(() => null),
        once(signal, 'abort').then(() => null),
      ]);
      return found && { ...found, items: found.items.map(safeItem) };
    },
    applyCompletion(lines, cursorLine, column, { value }, prefix) {
      const line = lines[cursorLine] ?? '';
      const start = line.slice(0, column - prefix.length) + value;
      return { lines: lines.with(cursorLine, start + line.slice(column)), cursorLine, cursorCol: start.length };
    },
  };
}

function safeItem({ value, label, description }: MenuItem): MenuItem {
  return { value: oneLine(value), label: oneLine(label), description: description && oneLine(description) };
}
