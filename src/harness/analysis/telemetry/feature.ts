import * as z from 'zod';
import { messageOf, Problem } from '../../../base/problem';
import type { Feature, SessionServices } from '../../agent/feature';
import type { Host } from '../../agent/host';
import { ownEvents, readChildLog } from '../../features/subagents/child-log';
import type { SessionEvent } from '../../protocol/events';
import { configKey } from '../../store/config/config-files';
import { spansOfTurn } from './spans';

const FLUSH_MS = 3000;

export const telemetryKeys = {
  telemetry: configKey(
    'user',
    z
      .strictObject({
        enabled: z.boolean().default(false).describe('Send each turn to your collector, as spans.'),
        endpoint: z
          .url({ protocol: /^https?$/ })
          .optional()
          .describe("The collector's OTLP/HTTP address. By default, what the `OTEL_EXPORTER_OTLP_` variables say."),
        content: z
          .boolean()
          .default(false)
          .describe("Also send messages, replies, and tools' arguments and results, with secrets redacted."),
      })
      .prefault({})
      .describe('Export to OpenTelemetry.'),
  ),
};

export const telemetryFeature: Feature = {
  config: telemetryKeys,
  open(session) {
    const telemetry = new Telemetry(session);
    return { turnEnded: () => telemetry.turnEnded(), close: () => telemetry.flush() };
  },
};

/** Each `Host` that has been warned of lost spans. It is not warned again until an export has succeeded. */
const warned = new WeakSet<Host>();

/** Exports a session's turns in the background. A failed export is a warning, and never fails a turn. */
class Telemetry {
  private exported: Promise<void> = Promise.resolve();

  constructor(private readonly session: Pick<SessionServices, 'id' | 'host' | 'workspace' | 'environment'>) {}

  /** Only the process that ran the turn calls this, so a session that is open in two places is sent once. */
  turnEnded(): void {
    const { branch } = this.session.workspace.log;
    const { length } = branch;
    this.exported = this.exported
      .then(() => this.export(() => branch.slice(0, length)))
      .catch((error: unknown) =>
        this.warn(error instanceof Problem ? `${error.message} ${error.nextStep}` : messageOf(error)),
      );
  }

  /** Waits up to `FLUSH_MS` for the exports that are still under way, and warns if they take longer. */
  async flush(): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<true>((resolve) => (timer = setTimeout(resolve, FLUSH_MS, true)));
    if (await Promise.race([this.exported, late]))
      this.warn(`The collector had not answered after ${FLUSH_MS / 1000} seconds. Check that it is running.`);
    clearTimeout(timer);
  }

  private async export(branch: () => SessionEvent[]): Promise<void> {
    const { id, host, workspace, environment } = this.session;
    const { env } = host;
    // A config that cannot be read needs no warning here, because the turn has reported it.
    const config = await host.config.user(telemetryKeys).catch(() => undefined);
    const destination = config && destinationOf(config.telemetry, env);
    if (!destination) return;
    // The OpenTelemetry packages are large, so they are loaded only when telemetry is on.
    const { sendSpans } = await import('./send');
    const { log, blobs } = workspace;
    const firstSettings = log.all.find((event) => event.type === 'settings')?.settings;
    if (!firstSettings) return;
    const turn = spansOfTurn({
      sessionId: id,
      branch: branch(),
      firstSettings,
      subagentEvents: (agentId) => ownEvents(readChildLog(log, blobs, agentId)),
      redact: destination.withContent ? (text) => environment.secrets.redactor.redact(text) : undefined,
    });
    await sendSpans(turn, destination.url, env);
    warned.delete(this.session.host);
  }

  private warn(cause: string): void {
    if (warned.has(this.session.host)) return;
    warned.add(this.session.host);
    const text = `OpenTelemetry spans were not delivered. ${cause}`;
    if (this.session.host.warn) this.session.host.warn(text);
    else process.emitWarning(text);
  }
}

export interface Destination {
  url: string;
  withContent: boolean;
}

const PATH = '/v1/traces';

/**
 * Where to send spans, or undefined if telemetry is off. `OTEL_` variables alone never turn it on, because they may be
 * meant for other programs.
 */
export function destinationOf(
  config: z.infer<typeof telemetryKeys.telemetry>,
  env: NodeJS.ProcessEnv,
): Destination | undefined {
  const configured = config.enabled ? (config.content ? 'content' : 'on') : 'off';
  const choice = env.BELAY_TELEMETRY?.trim().toLowerCase() || configured;
  if (['off', '0', 'false'].includes(choice) || env.OTEL_SDK_DISABLED?.trim().toLowerCase() === 'true')
    return undefined;
  if (!['on', '1', 'true', 'content'].includes(choice))
    throw new Problem('config', `BELAY_TELEMETRY cannot be "${choice}".`, 'Set it to on, content or off.');

  const exact = config.endpoint ? undefined : env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT?.trim();
  const given = config.endpoint || exact || env.OTEL_EXPORTER_OTLP_ENDPOINT?.trim() || '';
  const url = URL.canParse(given) ? new URL(given) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:')
    throw new Problem(
      'config',
      given ? "The collector's address is not an http:// or https:// URL." : 'No collector is named.',
      'Set telemetry.endpoint in your config, or OTEL_EXPORTER_OTLP_ENDPOINT.',
    );
  if (!exact) url.pathname = url.pathname.replace(/(\/v1\/traces)?\/*$/, PATH);
  return { url: url.href, withContent: choice === 'content' };
}
