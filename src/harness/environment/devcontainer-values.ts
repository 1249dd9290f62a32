import { basename } from 'node:path';
import { SANDBOX_ROOT } from '../../sandbox/backend';

export type LifecycleCommand = string | string[] | Record<string, string | string[]>;

const LOCAL = /\$\{(?:localEnv|env):(\w+)(?::([^}]*))?\}/g;
const CONTAINER = /\$\{containerEnv:(\w+)(?::([^}]*))?\}/g;

/** Fills in the `${…}` of one devcontainer.json. The user's own variables are only ever referred to, never read out. */
export class DevcontainerValues {
  readonly warnings: string[] = [];
  /** As in Plan.variables. */
  readonly variables = new Map<string, string>();
  /** Those that need the image's own variables. */
  readonly derived = new Map<string, string>();

  constructor(
    private readonly file: string,
    private readonly root: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  /** For a value that goes to the engine, where the user's variables may not. */
  plain(key: string, value: string): string {
    return this.fixed(value).replace(LOCAL, (_, name: string, fallback?: string) => {
      if (fallback === undefined || this.env[name] !== undefined)
        this.warnings.push(`${this.file}: your variable ${name} is not passed to "${key}".`);
      return fallback ?? '';
    });
  }

  /** Values may refer to those of an earlier call, but not to each other. */
  addVariables(record: Record<string, string | null>): void {
    const earlier = new Map([...this.variables, ...this.derived]);
    for (const [name, written] of Object.entries(record)) {
      this.variables.delete(name);
      this.derived.delete(name);
      if (written === null) continue;
      const value = this.withLocal(written, (own) => `\${env:${own}}`).replace(
        CONTAINER,
        (whole, other: string) => earlier.get(other) ?? whole,
      );
      if (!/^[A-Za-z_]\w*$/.test(name) || value.includes('\0'))
        this.warnings.push(`${this.file}: ${JSON.stringify(name.slice(0, 100))} is not a variable that can be set.`);
      else if (value.search(CONTAINER) === -1) this.variables.set(name, value);
      else if (value.search(LOCAL) === -1) this.derived.set(name, value);
      else this.warnings.push(`${this.file}: ${name} is not set, because it mixes localEnv with containerEnv.`);
    }
  }

  /** One shell command that runs each in turn, from the project's root, and stops at the first that fails. */
  script(commands: LifecycleCommand[]): string | undefined {
    const steps = commands
      .flatMap((command) =>
        typeof command === 'string' || Array.isArray(command) ? [command] : Object.values(command),
      )
      .map((step) =>
        typeof step === 'string' ? this.inShell(step, '').trim() : step.map((word) => this.word(word)).join(' '),
      )
      .filter((step) => step !== '');
    if (steps.length < 2) return steps[0];
    // A comment or a here-document would swallow a bracket on its last line.
    return steps.map((step) => (/[#\n]/.test(step) ? `(\n${step}\n)` : `( ${step} )`)).join(' && ');
  }

  private word(word: string): string {
    return /^[\w./:@+-]+$/.test(word) ? word : `'${this.inShell(word.replaceAll("'", "'\\''"), "'")}'`;
  }

  /** Leaves variables to the shell. `quote` is what must be closed around each. */
  private inShell(text: string, quote: string): string {
    const expand = (inside: string): string => (quote ? `${quote}"\${${inside}}"${quote}` : `\${${inside}}`);
    const local = (name: string): string => {
      this.variables.set(`LOCAL_${name}`, `\${env:${name}}`);
      return expand(`LOCAL_${name}`);
    };
    return this.withLocal(text, local, quote ? (name) => name.replaceAll("'", "'\\''") : undefined).replace(
      CONTAINER,
      (_, name: string, fallback?: string) => expand(fallback === undefined ? name : `${name}-${fallback}`),
    );
  }

  private withLocal(text: string, refer: (name: string) => string, escape?: (text: string) => string): string {
    return this.fixed(text, escape).replace(LOCAL, (_, name: string, fallback?: string) =>
      fallback !== undefined && this.env[name] === undefined ? fallback : refer(name),
    );
  }

  /** The user's folder does not exist in the sandbox, so both names for the project lead to the copy. */
  private fixed(text: string, escape = (name: string): string => name): string {
    return text
      .replace(/\$\{(?:container|local)WorkspaceFolder\}/g, SANDBOX_ROOT)
      .replaceAll('${containerWorkspaceFolderBasename}', basename(SANDBOX_ROOT))
      .replaceAll('${localWorkspaceFolderBasename}', () => escape(basename(this.root)))
      .replaceAll('${devcontainerId}', 'belay');
  }
}
