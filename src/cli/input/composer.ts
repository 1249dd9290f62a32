import { setImmediate } from 'node:timers/promises';
import { StringDecoder } from 'node:string_decoder';
import type { AutocompleteProvider, TUI } from '@earendil-works/pi-tui';
import { Footer, type InputRows } from '../output/footer';
import type { Keyboard, Terminal } from '../output/terminal';
import { visible } from '../output/text';
import { Editor, FAKE_CURSOR_END, FAKE_CURSOR_START, matchesKey, StdinBuffer, wrapTextWithAnsi } from '../output/tui';
import { isInForeground, reportUnsent } from './keyboard';
import { ESCAPE_MS } from './prompts';

const [BRACKETED_PASTE_ON, BRACKETED_PASTE_OFF] = ['\x1b[?2004h', '\x1b[?2004l'];
const FOREGROUND_POLL_MS = 200;
const MARGIN = '  ';
const QUESTION_WAITS = 'A question waits. Send or delete this message first.';
/** Stands for a tab in the editor, which would turn a real one into spaces. */
const TAB = '⇥';

const COMMAND_KEYS = ['escape', 'ctrl+c', 'ctrl+d', 'shift+tab'] as const;
export type CommandKey = (typeof COMMAND_KEYS)[number];

export interface ComposerOptions {
  completions: AutocompleteProvider;
  onMessage(text: string): void;
  /** Gets each answer to a question first. Returns true if it was a command, and so is no answer. */
  onCommand(text: string): boolean;
  /** Gets the keys that do not edit. Ctrl-D is one of them only while nothing is typed. */
  onKey(key: CommandKey): void;
  onType?(): void;
  /** The text of the empty input, and the line under the input. Both are read for each frame. */
  labels(): { placeholder: string; info: string };
}

interface Question {
  editor: Editor;
  /** Shown under a half-typed message. */
  note: string;
  answer(text: string | undefined): void;
}

/** The input at the bottom of the terminal. It holds the terminal in raw mode, and takes messages and answers. */
export class Composer implements Keyboard {
  readonly footer: Footer;
  private readonly editor: Editor;
  private readonly decoder = new StringDecoder();
  private readonly keys = new StdinBuffer({ escapeTimeout: ESCAPE_MS });
  /** Collects the keys of one read, while that is being split into keys. */
  private burst: string[] | undefined;
  /** The text that the menu was made for. The menu lags behind while a list loads. */
  private menuText = '';
  private question: Question | undefined;
  /** After Ctrl-D, questions are declined until the next key. That is how a script's closed input reaches a terminal. */
  private isAtEnd = false;
  private hasRead = false;
  private resuming: NodeJS.Timeout | undefined;

  constructor(
    private readonly terminal: Terminal,
    private readonly options: ComposerOptions,
  ) {
    this.footer = new Footer(terminal, (width) => this.rows(width));
    this.editor = this.newEditor();
    this.editor.setAutocompleteProvider({
      ...options.completions,
      getSuggestions: (lines, ...rest) => {
        const text = lines.join('\n');
        return options.completions.getSuggestions(lines, ...rest).finally(() => (this.menuText = text));
      },
    });
    this.editor.onSubmit = (text) => {
      if (fromEditor(text).trim() === '') return;
      this.remember(text);
      options.onMessage(fromEditor(text));
    };
    const take = (key: string): void => void (this.burst ? this.burst.push(key) : this.press(key));
    this.keys.on('data', take).on('paste', (text) => take(pasted(text)));
  }

  /** What is typed and not yet sent. */
  get draft(): string {
    return fromEditor(this.editor.getExpandedText());
  }

  set draft(text: string) {
    this.editor.setText(toEditor(text));
    this.footer.redraw();
  }

  /** Returns a message that could not be sent to the input, ahead of what has been typed since. */
  putBack(text: string): void {
    this.draft = this.draft === '' ? text : `${text}\n${this.draft}`;
  }

  /** Types a command, and opens the menu of its arguments. */
  offer(command: string): void {
    this.draft = `${command} `;
    this.editor.handleInput('\t');
  }

  /** Adds to the history that the arrow keys go through. */
  remember(text: string): void {
    this.editor.addToHistory(toEditor(text));
  }

  /** Shows a message of the user's in the conversation. */
  echo(text: string): void {
    const { terminal } = this;
    const rows = wrapTextWithAnsi(
      visible(text).replaceAll('\t', MARGIN),
      Math.max(1, terminal.screen.columns - MARGIN.length),
    );
    const marker = terminal.paint('› ', 'cyan');
    this.footer.paragraph(rows.map((row, at) => (at === 0 ? marker : MARGIN) + terminal.paint(row, 'bold')));
  }

  open(): void {
    const { terminal } = this;
    terminal.status('');
    terminal.endReply();
    [terminal.keyboard, terminal.live] = [this, this.footer];
    process.stdin.on('error', this.hangUp).on('end', this.hangUp).on('data', this.read).setRawMode(true).resume();
    process.stderr.on('resize', this.resize);
    process.on('exit', this.release);
    terminal.control(BRACKETED_PASTE_ON);
    this.footer.redraw();
  }

  async suspended<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    this.release();
    this.terminal.keyboard = undefined;
    try {
      return await work();
    } finally {
      this.open();
    }
  }

  async close(): Promise<void> {
    this.editor.disableSubmit = true;
    // Two of these span a poll of the event loop, which reads the last keys.
    await setImmediate();
    await setImmediate();
    this.footer.setBusy(false);
    this.release();
    this.terminal.keyboard = undefined;
    reportUnsent(this.draft, this.terminal);
  }

  /** A message that is half typed keeps the keys until it is sent or cleared, so that no part of it becomes the answer. */
  ask(prompt: string, signal: AbortSignal, note = QUESTION_WAITS): Promise<string | undefined> {
    if (signal.aborted || this.isAtEnd || process.stdin.readableEnded) return Promise.resolve(undefined);
    this.terminal.tell(prompt, 'bold');
    return new Promise((resolve) => {
      const withdraw = (): void => answer(undefined);
      const answer = (text: string | undefined): void => {
        signal.removeEventListener('abort', withdraw);
        this.question = undefined;
        if (text) this.terminal.tell(`? ${text}`);
        this.footer.redraw();
        resolve(text);
      };
      signal.addEventListener('abort', withdraw);
      const onSubmit = (text: string): void => {
        if (!this.options.onCommand(fromEditor(text))) answer(fromEditor(text));
      };
      this.question = { editor: Object.assign(this.newEditor(), { onSubmit }), note, answer };
    });
  }

  /** The question that the keys go to. */
  private get answering(): Question | undefined {
    return this.editor.getText() === '' ? this.question : undefined;
  }

  private readonly release = (): void => {
    const { terminal } = this;
    clearInterval(this.resuming);
    if (!terminal.live) return;
    this.footer.remove();
    terminal.live = undefined;
    terminal.control(BRACKETED_PASTE_OFF);
    // The listener for errors stays: leaving raw mode fails on a terminal that was closed.
    process.stdin.off('data', this.read).off('end', this.hangUp).pause().setRawMode(false);
    process.stdin.off('error', this.hangUp);
    process.stderr.off('resize', this.resize);
    process.off('exit', this.release);
  };

  private readonly resize = (): void => this.footer.redraw();

  private readonly hangUp = (): void => {
    this.question?.answer(undefined);
    if (this.terminal.live) process.emit('SIGHUP', 'SIGHUP');
  };

  private readonly read = (bytes: Buffer): void => {
    const text = this.decoder.write(bytes);
    if (text === '') return;
    const burst: string[] = (this.burst = []);
    // Linux delivers a Ctrl-D that came before raw mode as a NUL.
    this.keys.process(this.hasRead ? text : text.replaceAll('\0', '\x04'));
    this.hasRead = true;
    this.burst = undefined;
    for (const key of asTyped(burst)) this.press(key);
  };

  private press(key: string): void {
    const { options, answering } = this;
    const editor = answering?.editor ?? this.editor;
    const hasMenu = editor.isShowingAutocomplete();
    const command = COMMAND_KEYS.find((name) => matchesKey(key, name));
    const isEdit = (command === 'escape' && hasMenu) || (command === 'ctrl+d' && editor.getText() !== '');
    this.isAtEnd = command === 'ctrl+d' && !isEdit && !answering;
    if (matchesKey(key, 'ctrl+z')) this.stopProcess();
    else if (command === 'ctrl+d' && answering && !isEdit) answering.answer(undefined);
    else if (command && !isEdit) options.onKey(command);
    else {
      if (hasMenu && key === '\r') this.choose();
      else editor.handleInput(answering && key === '\n' ? '\r' : key);
      options.onType?.();
    }
    this.footer.redraw();
  }

  /** Inserts the menu's selected row. No second Enter is needed if that completes a command, or was typed in full. */
  private choose(): void {
    const { editor } = this;
    const typed = editor.getText();
    const isCurrent = typed === this.menuText;
    // A menu that is out of date would replace what was typed since. So close it, and send the text as it is.
    editor.handleInput(isCurrent ? '\t' : '\x1b');
    const chosen = editor.getText();
    if (!isCurrent || chosen === `${typed} ` || /^\/\S+( \S*[^\s/])?$/.test(chosen)) editor.handleInput('\r');
  }

  /** Does what Ctrl-Z does outside raw mode, and takes the terminal again once the job is back in the foreground. */
  private stopProcess(): void {
    if (process.platform === 'win32') return;
    this.release();
    this.resuming = setInterval(() => {
      if (!isInForeground()) return;
      clearInterval(this.resuming);
      this.open();
    }, FOREGROUND_POLL_MS);
    process.kill(0, 'SIGTSTP');
  }

  private rows(width: number): InputRows {
    const { terminal, answering } = this;
    const editor = answering?.editor ?? this.editor;
    const { placeholder, info } = this.options.labels();
    const [top = '', ...rest] = editor.render(Math.max(width - MARGIN.length, 3)).map(withRealCursor);
    const isEmpty = editor.getText() === '';
    const marker = terminal.paint(answering ? '? ' : '› ', answering ? 'yellow' : 'cyan');
    const rows = rest.map((row, at) => (at === 0 ? marker : MARGIN) + row);
    if (isEmpty) rows[0] += terminal.paint(answering ? 'Answer and press Enter. Esc stops.' : placeholder, 'dim');
    if (top) rows.unshift(MARGIN + top);
    if (answering) return { rows: rows.map((row) => row.trimEnd()).slice(0, -1), isAnswer: true };
    const note = terminal.paint(this.question?.note ?? '', 'yellow');
    if (!editor.isShowingAutocomplete()) rows.push(MARGIN + (note || terminal.paint(info, 'dim')));
    return { rows: rows.map((row) => row.trimEnd()), isAnswer: false };
  }

  private newEditor(): Editor {
    const { terminal } = this;
    // The editor asks no more of its screen than this.
    const screen = {
      requestRender: () => this.footer.redraw(),
      get terminal() {
        return terminal.screen;
      },
    };
    const dim = (text: string): string => terminal.paint(text, 'dim');
    const cyan = (text: string): string => terminal.paint(text, 'cyan');
    const theme = {
      // Of a border, only the count of the lines that are scrolled out of view is kept.
      borderColor: (border: string) => dim(border.replaceAll('─', '').trim()),
      selectList: { selectedPrefix: cyan, selectedText: cyan, description: dim, scrollInfo: dim, noMatch: dim },
    };
    const editor = new Editor(screen as unknown as TUI, theme, { autocompleteMaxVisible: 8 });
    return Object.assign(editor, { focused: true });
  }
}

/** The editor marks the cell under the cursor for painting. The footer puts the terminal's own cursor there instead. */
function withRealCursor(row: string): string {
  return row.replace(FAKE_CURSOR_START, '').replace(FAKE_CURSOR_END, '').trimEnd();
}

function toEditor(text: string): string {
  return visible(text).replaceAll('\t', TAB);
}

function fromEditor(text: string): string {
  return text.replaceAll(TAB, '\t');
}

/** A last line break is a paste of its own, or the editor would count a line after it. */
function pasted(text: string): string {
  const parts = toEditor(text.replace(/\r\n?/g, '\n')).split(/(?=\n$)/);
  return parts.map((part) => `\x1b[200~${part}\x1b[201~`).join('');
}

/**
 * Interprets keys that arrived together. Several lines are a paste on a terminal that does not mark one, and must not
 * become a message each. A line feed at the end is an Enter that was typed before raw mode began, not Ctrl-J.
 */
function asTyped(keys: string[]): string[] {
  const text = keys.join('');
  // eslint-disable-next-line no-control-regex
  if (keys.length < 2 || /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]/.test(text)) return keys;
  const body = text.replace(/(\r\n|\r|\n)$/, '');
  const typed = /[\r\n]/.test(body) ? [pasted(body)] : [...body];
  return body === text ? typed : [...typed, '\r'];
}
