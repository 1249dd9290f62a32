import { errorCode, messageOf, Problem } from '../../../base/problem';
import { readError } from './error-body';
import { USEFUL_OUTPUT_TOKENS } from './provider';
import { TransientFailure } from './retry';
import { CLOUD_LOGIN_STEPS } from './sdk-clients';
import type { Endpoint } from './wire-format';

const NO_QUOTA =
  /insufficient_quota|billing_(error|hard_limit|not_active)|credit balance|insufficient (balance|credits)|out of credits|budget[ _](has been )?exceeded|exceeded[ _]?budget|usage ?limit|spend(ing)? limit|tokens limit exceeded: .*To increase|PerDay|余额不足/i;
/** These limit the rate, in the words that others use for an empty account or a long prompt. */
const THROTTLED = /throttling|too many (requests|tokens, please wait)|aliyun\.com|allocated quota exceeded|in.flight/i;
const OVERFLOW =
  /context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum (prompt|model) length|(input|prompt) token count|request.too.large|token limit|too many tokens|range of input length|prompt exceeds|reduce the length|\b(input|prompt|request|body|messages)\b[^.]{0,60}\b(exceed|more than|longer than)[^.]{0,60}\b(tokens|bytes|characters|length)/i;
/** The server has tried to parse the model's tool call, and failed. */
const MALFORMED_CALL = /tool_use_failed|error parsing tool call|failed to call a function/i;
/** llama.cpp answers 500 to what it, or the model's chat template, does not support. */
const UNSUPPORTED = /not supported|jinja|roles must alternate/i;
const UNKNOWN_MODEL =
  /model_not_found|DeploymentNotFound|^model: |\bmodel\b.{0,120}(not found|not exist)|(unknown|invalid|no such|not a valid) model|model identifier is invalid/im;
const WRONG_KEY =
  /authentication_error|invalid_api_key|api key not valid|incorrect api key|security token .*(invalid|expired)|(token|jwt|key)( is| has)?[ _]expired|expired[ _]?(token|key)/i;
const BAD_REQUEST = /invalid_|_policy|image_|data_residency/;
/** With these, the waits outlast a limit that counts by the minute. */
const RATE_LIMIT_RETRIES = 8;
const MIN_SECRET_LENGTH = 8;
const MAX_QUOTED_CHARACTERS = 400;

/** An error that the server sent, as an HTTP status or inside a stream. `body` may contain the API key. */
export class ApiError extends Error {
  constructor(
    readonly body: string,
    readonly status?: number,
    readonly headers?: Headers,
  ) {
    super('The server refused the request.');
  }
}

/** The conversation no longer fits the model. */
export class ContextOverflow extends Problem {}

/** The next step after a refusal with no known cause. The loop knows such a refusal by it, in the log too. */
export const UNEXPLAINED_STEP =
  'Check that the model can call tools, or choose another model. If it has answered before, continue the session: Belay then tries a shorter conversation.';

/** The longest reply that the account can pay for, if the server says so and that is worth asking for. */
export function affordableTokens(complaint: string): number | undefined {
  const tokens = Number(/can only afford (\d+)/.exec(complaint)?.[1]);
  return tokens >= USEFUL_OUTPUT_TOKENS ? tokens : undefined;
}

export function isMalformedCall({ body }: ApiError): boolean {
  const { message, labels } = readError(body);
  return MALFORMED_CALL.test(`${message}\n${labels}`);
}

/** Whether a new key may help. Gateways answer an expired one with 403 too, and often do not say why. */
export function isLoginRefused({ body, status }: ApiError): boolean {
  const { message, labels, status: namedStatus } = readError(body);
  return [401, 403].includes(status ?? namedStatus ?? 0) || WRONG_KEY.test(`${message}\n${labels}`);
}

/**
 * Turns a server's error into a Problem with a next step. For an error with no known cause it calls `workAround`, which
 * may change the next request and return a TransientFailure.
 */
export function classifyApiError(
  { body, status: httpStatus, headers }: ApiError,
  endpoint: Endpoint,
  workAround: (complaint: string) => Problem | undefined,
): Problem {
  const { message, labels, waitMs, status: namedStatus } = readError(body);
  const status = httpStatus ?? namedStatus;
  const complaint = `${message}\n${labels}`;
  const server = serverName(endpoint);
  const said = quote(endpoint, message, httpStatus);
  const failed = (cause: string, nextStep: string): Problem =>
    new Problem('provider_failed', `${cause}${said}.`, nextStep);
  const shouldRetry = headers?.get('x-should-retry');
  const advice = { retryAfterMs: retryAfter(headers, waitMs), ...(shouldRetry === 'false' && { maxRetries: 0 }) };
  const transient = (cause: string, more = {}): Problem =>
    new TransientFailure(`${cause}${said}.`, undefined, { ...more, ...advice });
  const limited = (): Problem =>
    transient(
      `${server} is limiting the rate of requests`,
      advice.retryAfterMs === undefined && { maxRetries: RATE_LIMIT_RETRIES },
    );

  if (status !== undefined && status < 400) {
    const target = quote(endpoint, headers?.get('location')?.split('?')[0] ?? '', status);
    const cause = `${server} answered with a redirect, which Belay does not follow${target}.`;
    return new Problem('config', cause, 'If you trust the new address, set it as the base URL.');
  }
  if (/anthropic-workspace-id/.test(complaint) && !endpoint.headers?.['anthropic-workspace-id'])
    return new Problem(
      'config',
      `${server} wants a workspace${said}.`,
      `Set providers.${endpoint.provider.id}.workspaceId in your config.`,
    );
  if (status === 401 || WRONG_KEY.test(complaint)) {
    const { login } = endpoint.provider;
    const cloudStep = !endpoint.key && (login === 'aws' || login === 'google') && CLOUD_LOGIN_STEPS[login];
    const loginStep = endpoint.token?.nextStep ?? cloudStep;
    if (loginStep) return new Problem('login_failed', `${server} rejected your login${said}.`, loginStep);
    if (endpoint.key || Object.keys(endpoint.headers ?? {}).length > 0)
      return new Problem('key_rejected', `${server} rejected the API key${said}.`, endpoint.howToSetKey());
    return new Problem('no_key', `${server} wants an API key, and none is set.`, endpoint.howToSetKey());
  }
  if (THROTTLED.test(complaint)) return limited();
  const withLowerCap = affordableTokens(complaint) ? workAround(complaint) : undefined;
  if (withLowerCap) return withLowerCap;
  if (status === 402 || NO_QUOTA.test(complaint)) {
    return failed(
      `${server} says that the account has no credit or quota left`,
      'Add credit or raise the limit with the provider, then continue the session.',
    );
  }
  // A request that is larger than a whole minute's allowance never passes, however long Belay waits.
  const [, allowed, requested] = /Limit (\d+),(?: Used \d+,)? Requested (\d+)/i.exec(complaint) ?? [];
  if (Number(requested) > Number(allowed))
    return new ContextOverflow(
      'provider_failed',
      `The request is larger than your rate limit for ${endpoint.model}${said}.`,
      'Raise that limit with the provider, or choose another model.',
    );
  if (status === 429 || requested !== undefined) return limited();
  const withoutImages = status === 413 ? workAround('image') : undefined;
  if (withoutImages) return withoutImages;
  if (status === 413 || OVERFLOW.test(complaint)) {
    return new ContextOverflow(
      'provider_failed',
      `The conversation is too long for ${endpoint.model}${said}.`,
      'Review the pending changes and start a new task, or use a model or server with a larger context window.',
    );
  }
  if (UNKNOWN_MODEL.test(complaint)) {
    const pull =
      endpoint.provider.id === 'ollama' ? 'download it with `ollama pull`' : 'choose one that you have access to';
    return new Problem(
      'config',
      `${server} has no model named ${endpoint.model}${said}.`,
      `Check the model's name, or ${pull}.`,
    );
  }
  // OpenRouter answers 404 when none of a model's hosts can do what is asked.
  if ((status === 404 || status === 405) && !/no endpoints found/i.test(message))
    return notAStream(endpoint, body, status);
  if (status === 403) {
    return failed(`${server} denied access`, 'Check that the key may use this model, from this network and region.');
  }
  const isServerFault =
    status === undefined ? !BAD_REQUEST.test(labels) : status >= 500 || status === 408 || status === 409;
  const canWorkAround = !isServerFault || UNSUPPORTED.test(message);
  const workedAround = canWorkAround ? workAround(complaint) : undefined;
  if (workedAround) return workedAround;
  if (isServerFault || shouldRetry === 'true')
    return transient(`${server} ${/overloaded/i.test(complaint) ? 'is overloaded' : 'had an error'}`);
  return failed(`${server} refused the request`, UNEXPLAINED_STEP);
}

/** For a request that got no response. A certificate error is final, and any other may be retried. */
export function connectionFailure(endpoint: Endpoint, error: unknown): Problem {
  const cause = rootCause(error);
  const code = errorCode(cause) ?? '';
  const message = `Belay could not reach ${endpoint.baseUrl}${quote(endpoint, code || messageOf(cause))}.`;
  const proxyStatus = /^Proxy response \((\d+)\)/.exec(messageOf(cause))?.[1];
  if (proxyStatus) {
    const refusal = `Belay could not reach ${endpoint.baseUrl}: your proxy answered with HTTP ${proxyStatus}.`;
    if (proxyStatus === '407')
      return new Problem(
        'config',
        refusal,
        'Give the proxy your login, as in HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT.',
      );
    const step = 'Ask for that host to be allowed, or add it to NO_PROXY.';
    return proxyStatus.startsWith('4') ? new Problem('provider_failed', refusal, step) : new TransientFailure(refusal);
  }
  if (messageOf(cause) === 'bad port')
    return new Problem('provider_failed', message, "Node's fetch blocks that port. Serve the model on another.");
  if (/CERT|SSL|TLS|SIGNATURE/.test(code)) {
    const nextStep =
      "Check that the server speaks HTTPS. To trust a private certificate, add it to your system's store or set NODE_EXTRA_CA_CERTS.";
    return new Problem('provider_failed', message, nextStep);
  }
  const nextStep =
    'Check the base URL, that the server is running, and your network or proxy. Then continue the session.';
  const noServer = code === 'ECONNREFUSED' || code === 'ENOTFOUND' || code === '';
  return new TransientFailure(message, nextStep, noServer ? { maxRetries: 2 } : {});
}

/** For a stream that ended early, or for what reading it threw. Both SDKs put an error event's data in `error`. */
export function brokenStream(endpoint: Endpoint, error?: unknown): ApiError | Problem {
  if (error instanceof ApiError) return error;
  if (error instanceof Error && 'error' in error && error.error) return new ApiError(JSON.stringify(error.error));
  // A JSON parser's message quotes a fragment of the stream. That could hold part of the API key, which `quote` would
  // miss.
  const detail = error instanceof SyntaxError ? 'malformed JSON' : messageOf(rootCause(error ?? ''));
  return new TransientFailure(`The reply broke off before its end${quote(endpoint, detail)}.`);
}

export function idleTimeout(endpoint: Endpoint, idleMs: number): Problem {
  const message = `${serverName(endpoint)} sent nothing for ${idleMs / 1000} seconds.`;
  return new TransientFailure(message, undefined, { maxRetries: 2 });
}

export function replyTooLarge(endpoint: Endpoint, mebibytes: number): Problem {
  const message = `${serverName(endpoint)} sent more than ${mebibytes} MiB as one reply.`;
  return new Problem('provider_failed', message, 'Check the base URL and the server, or choose another model.');
}

export function notAStream(endpoint: Endpoint, body: string, status?: number): Problem {
  return new Problem(
    'config',
    `${endpoint.baseUrl} did not answer as a model's API does${quote(endpoint, readError(body).message, status)}.`,
    `Check the base URL, which usually ends in /v1, and that the server streams the API of ${endpoint.provider.id}/ models.`,
  );
}

function serverName({ provider, baseUrl }: Endpoint): string {
  if (provider.format === 'editor') return 'The model’s provider in VS Code';
  return baseUrl === provider.baseUrl ? provider.label : `The server at ${new URL(baseUrl).host}`;
}

/** Puts a server's text on one short line, with the API key hidden. Pass all server text in a message through this. */
function quote({ key, token, headers = {} }: Endpoint, text: string, status?: number): string {
  const inHeaders = Object.values(headers).flatMap((value) =>
    value.split(' ').filter(({ length }) => length >= MIN_SECRET_LENGTH),
  );
  const forms = [key, token?.latest, ...inHeaders].flatMap((secret) =>
    secret ? [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret)] : [],
  );
  const hidden = forms.reduce((rest, form) => rest.replaceAll(form, '***'), text);
  const line = hidden.replace(/[\s\p{C}]+/gu, ' ').trim();
  const short = line.length > MAX_QUOTED_CHARACTERS ? `${line.slice(0, MAX_QUOTED_CHARACTERS).toWellFormed()}…` : line;
  const detail = [status && `HTTP ${status}`, short.replace(/(?<=\w)\.$/, '')].filter(Boolean).join(': ');
  return detail && ` (${detail})`;
}

function retryAfter(headers: ApiError['headers'], inBodyMs: number | undefined): number | undefined {
  const text = headers?.get('retry-after') ?? '';
  const waits = [
    parseFloat(headers?.get('retry-after-ms') ?? ''),
    Number(text || NaN) * 1000,
    Date.parse(text) - Date.now(),
    inBodyMs ?? NaN,
  ];
  const wait = waits.find(Number.isFinite);
  return wait === undefined ? undefined : Math.max(0, Math.ceil(wait));
}

function rootCause(error: unknown): unknown {
  return error instanceof Error && error.cause && !errorCode(error) ? rootCause(error.cause) : error;
}
