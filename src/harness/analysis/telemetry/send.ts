import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace, type Context, type HrTime } from '@opentelemetry/api';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, type ReadableSpan } from '@opentelemetry/sdk-trace-base';
import { version } from '../../../../package.json';
import { errorCode, Problem } from '../../../base/problem';
import type { SpanTree } from './spans';

const BATCH_SPANS = 100;
/** Bounds both the wait for a silent collector and the exporter's own retries. */
const TIMEOUT_MS = 2000;
const TRACEPARENT = /^(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(?:-|$)/;

/** Sends over OTLP/HTTP. The exporter takes its headers and certificates from the `OTEL_EXPORTER_OTLP_` variables. */
export async function sendSpans(root: SpanTree, url: string, env: NodeJS.ProcessEnv): Promise<void> {
  const spans = toSdkSpans(root, parentContext(env));
  const exporter = new OTLPTraceExporter({ url, timeoutMillis: TIMEOUT_MS });
  try {
    while (spans.length > 0) {
      const batch = spans.splice(0, BATCH_SPANS);
      const { error } = await new Promise<{ error?: Error }>((resolve) => exporter.export(batch, resolve));
      if (error) throw undelivered(url, error);
    }
  } finally {
    await exporter.shutdown();
  }
}

/** Makes the SDK's spans. The provider is not registered, because other extensions share the editor's process. */
function toSdkSpans(root: SpanTree, caller: Context): ReadableSpan[] {
  const spans: ReadableSpan[] = [];
  const nothing = (): Promise<void> => Promise.resolve();
  const tracer = new BasicTracerProvider({
    resource: resourceFromAttributes({ 'service.name': 'belay', 'service.version': version }).merge(
      detectResources({ detectors: [envDetector] }),
    ),
    spanProcessors: [
      { onStart: () => undefined, onEnd: (span) => void spans.push(span), forceFlush: nothing, shutdown: nothing },
    ],
  }).getTracer('belay', version);

  const record = ({ name, isClient, at, until, attributes, error, children }: SpanTree, parent: Context): void => {
    const kind = isClient ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const span = tracer.startSpan(name, { kind, attributes, startTime: hrTime(at) }, parent);
    if (error)
      span.setAttribute('error.type', error.type).setStatus({ code: SpanStatusCode.ERROR, message: error.message });
    span.end(hrTime(until));
    for (const child of children) record(child, trace.setSpan(parent, span));
  };
  record(root, caller);
  return spans;
}

/** The parent span that TRACEPARENT names. If its ids are not valid, the SDK starts a new trace. */
function parentContext(env: NodeJS.ProcessEnv): Context {
  const [, traceId, spanId, flags] = TRACEPARENT.exec(env.TRACEPARENT?.trim() ?? '') ?? [];
  if (!traceId || !spanId || !flags) return ROOT_CONTEXT;
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true });
}

function hrTime(ms: number): HrTime {
  return [Math.floor(ms / 1000), Math.round((ms % 1000) * 1e6)];
}

/** The message names only the origin, because the rest of an address may hold a token. */
function undelivered(url: string, error: Error): Problem {
  const cause = 'code' in error && typeof error.code === 'number' ? `status ${error.code}` : errorCode(error);
  return new Problem(
    'config',
    `The collector at ${new URL(url).origin} failed: ${cause ?? error.message}.`,
    'Check that it is running and takes OTLP over HTTP as JSON, and check OTEL_EXPORTER_OTLP_HEADERS.',
  );
}
