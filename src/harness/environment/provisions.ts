import { isDeepStrictEqual } from 'node:util';
import type { Sandbox } from '../../sandbox/sandbox';
import type { Progress } from '../protocol/events';
import { formatList } from '../protocol/wording';
import { placeIncluded, type IncludedFile } from '../workspace/copy/included';
import type { EnvironmentContext, Prepared } from './context';
import { describeServices, Services, type Service } from './services';
import { resolveVariables } from './variables';

const NOTE_SOURCE = 'provisions';
const KEY_STAND_IN = 'withheld-by-belay';

/** What a guest gets beside the project: variables, included files and services. */
export class Provisions {
  private variables: Record<string, string> = {};
  private services: Service[] = [];
  private backend: Prepared['backend'] | undefined;
  /** This turn's included files, kept for a guest that starts in mid-turn. */
  private files: IncludedFile[] = [];
  private guest: { sandbox: Sandbox; services: Services; files?: IncludedFile[] } | undefined;

  constructor(private readonly context: EnvironmentContext) {}

  /** The variables with the user's own filled in. They belong in no container's configuration and in no cache key. */
  get resolvedVariables(): Record<string, string> {
    return this.variables;
  }

  get includedPaths(): string[] {
    return this.files.map(({ path }) => path);
  }

  /** Runs before each turn's first request, and tells the model what it will find. */
  async prepare({ plan, spec, backend }: Prepared, warn: (text: string) => void): Promise<void> {
    const { env, secrets } = this.context;
    const source = { env, keys: secrets.providerKeys, warn };
    const variables = resolveVariables(plan.variables, source);
    const services = Object.entries(plan.services).map(([name, { env: wanted, ...service }]) => ({
      ...service,
      backend: spec.backend,
      sessionId: spec.sessionId,
      store: spec.store,
      name,
      variables: resolveVariables(wanted, { ...source, warn: (text) => warn(`The service ${name}: ${text}`) }),
    }));
    await secrets.learnVariables(Object.values(plan.variables));
    this.backend = backend;
    this.files = plan.include.length > 0 ? await this.read(plan.include, warn) : [];
    // Only a new guest is rid of the old ones, in background jobs too.
    if (!isDeepStrictEqual([variables, services], [this.variables, this.services])) await this.guest?.sandbox.close();
    [this.variables, this.services] = [variables, services];
    this.tellModel(plan.forward);
  }

  /** Runs once for each guest, before setup. */
  async setVariables(sandbox: Sandbox): Promise<void> {
    if (Object.keys(this.variables).length > 0) await sandbox.setVariables(this.variables);
  }

  /** Runs before each use of a sandbox. It follows setup, so that nothing of this is in setup's cached result. */
  async supply(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    const { backend } = this;
    if (!backend) throw new Error('the sandbox was started before the turn was prepared');
    if (this.guest?.sandbox !== sandbox) {
      this.guest = { sandbox, services: new Services(backend, (text) => this.report(text)) };
      const onProgress = (progress: Progress): void => this.context.show({ type: 'progress', progress });
      await this.guest.services.start(this.services, sandbox, { signal, onProgress });
    }
    if (this.guest.files !== this.files) await placeIncluded(this.context.workspace, sandbox, this.files);
    this.guest.files = this.files;
    if (!sandbox.closed) this.guest.services.check();
  }

  private async read(patterns: string[], warn: (text: string) => void): Promise<IncludedFile[]> {
    const { workspace, secrets } = this.context;
    const { readIncluded } = await import('./include');
    const files = await readIncluded(workspace, patterns, warn);
    await secrets.learnFiles(files);
    return files.map((file) => {
      const bytes = secrets.providerKeys.reduce(withoutKey, file.bytes);
      if (!bytes.equals(file.bytes))
        warn(`${file.path} holds a model provider's key. The sandbox's copy has "${KEY_STAND_IN}" in its place.`);
      return { ...file, bytes };
    });
  }

  private tellModel(forward: number[]): void {
    const { log } = this.context.workspace;
    const names = Object.keys(this.variables);
    const paths = this.includedPaths;
    const lines = describeServices(this.services);
    if (forward.length > 0)
      lines.push(
        `These ports on loopback lead to the user's own machine. What you write there is not reviewed and cannot be undone: ${forward.join(', ')}`,
      );
    if (names.length > 0) lines.push(`These variables are set for commands: ${names.join(', ')}`);
    if (paths.length > 0)
      lines.push(
        `The user included these files. Changes to ignored or secret ones do not go back: ${formatList(paths, paths.length, 20)}`,
      );
    if (names.length + paths.length > 0)
      lines.push('You see secret values as [redacted:NAME]. Programs get the real ones. Never write such a marker.');
    const told = log.branch.findLast((event) => event.type === 'note' && event.source === NOTE_SOURCE);
    if (lines.length === 0 && !told) return;
    const { redactor } = this.context.secrets;
    const text = redactor.redact(
      lines.join('\n') || 'The sandbox no longer has services, forwarded ports, variables or included files.',
    );
    if (told?.type !== 'note' || told.text !== text) log.append({ type: 'note', source: NOTE_SOURCE, text });
  }

  private report(text: string): void {
    const { log } = this.context.workspace;
    log.append({ type: 'notice', level: 'warning', text });
    log.append({ type: 'note', source: 'service', text });
  }
}

/** Keys are ASCII, so they are the same bytes in every encoding but UTF-16, whose two orders differ by one byte. */
function withoutKey(bytes: Buffer, key: string): Buffer {
  const wide = (text: string): string => [...text].join('\0');
  if (!bytes.includes(key) && !bytes.includes(wide(key))) return bytes;
  const text = bytes.toString('latin1').replaceAll(key, KEY_STAND_IN).replaceAll(wide(key), wide(KEY_STAND_IN));
  return Buffer.from(text, 'latin1');
}
