import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { readRequest, refusalOf, type FormatName, type ScriptedRequest } from './scripted-model-requests';
import { errorBody, framesOf, type Frame, type ScriptedReply } from './scripted-model-streams';

export type { ScriptedRequest };

export interface Step extends ScriptedReply {
  /** Holds the response before its headers. */
  hold?: Promise<unknown>;
  /** Holds the stream after its first delta. */
  gate?: Promise<unknown>;
  /** After the first delta: end the body cleanly, reset the socket, or send an overload error. */
  fault?: 'cut' | 'reset' | 'overloaded';
  /** Events to stream as they are, in place of a generated reply. */
  events?: (object | string)[];
  /** Answers with this status and no stream. An object `body` is sent as JSON. */
  status?: number;
  headers?: Record<string, string>;
  body?: object | string;
}

export type Responder = (request: ScriptedRequest) => Step | Promise<Step>;
export type Script = (Step | Responder)[] | Responder;

export interface ScriptedModel {
  /** Ends in /v1, and is the base URL for every format. */
  url: string;
  /** Every request with the right key, refused ones included. */
  requests: ScriptedRequest[];
  /** Why each invalid request, or each one past the script's end, got a 400. */
  refused: string[];
  push(...steps: (Step | Responder)[]): void;
  /** The first request to arrive after this call. */
  nextRequest(): Promise<ScriptedRequest>;
  close(): Promise<void>;
}

export const FORMATS = [
  { name: 'anthropic', model: 'anthropic/scripted', keyVariable: 'ANTHROPIC_API_KEY' },
  { name: 'openai', model: 'openai/scripted', keyVariable: 'OPENAI_API_KEY' },
  { name: 'compat', model: 'compat/scripted', keyVariable: 'BELAY_API_KEY' },
] as const;

const ROUTES: Record<string, FormatName> = {
  '/v1/messages': 'anthropic',
  '/v1/responses': 'openai',
  '/v1/chat/completions': 'compat',
};

interface ScriptedModelOptions {
  /** The only key that the server takes. Without this, it takes any key, or none. */
  key?: string;
  /** Makes it serve HTTPS. */
  tls?: { cert: Buffer; key: Buffer };
}

/** A loopback server that plays a script in all three wire formats. */
export async function scriptedModel(script: Script = [], options: ScriptedModelOptions = {}): Promise<ScriptedModel> {
  const steps = Array.isArray(script) ? [...script] : [];
  const fallback = Array.isArray(script) ? undefined : script;
  const requests: ScriptedRequest[] = [];
  const refused: string[] = [];
  const waiting: ((request: ScriptedRequest) => void)[] = [];

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const format = ROUTES[incoming.url ?? ''];
    const raw = (await buffer(incoming)).toString();
    if (!format) return answer(response, { status: 404, body: '404 page not found' });
    const fail = (status: number, type: string, message: string): void =>
      answer(response, { status, body: errorBody(format, type, message) });
    const refuse = (reason: string): void => {
      refused.push(reason);
      fail(400, 'invalid_request_error', reason);
    };

    const { authorization, 'x-api-key': apiKey } = incoming.headers;
    const key = format === 'anthropic' ? apiKey : authorization?.replace(/^Bearer /, '');
    if (options.key !== undefined && key !== options.key) {
      return fail(401, 'authentication_error', `Incorrect API key provided: ${String(key)}`);
    }
    try {
      const request = readRequest(format, raw, incoming.headers);
      const number = requests.push(request);
      for (const resolve of waiting.splice(0)) resolve(request);
      const refusal = refusalOf(request);
      if (refusal) return refuse(refusal);
      const next = steps.shift() ?? fallback;
      if (!next) return refuse(`The script ran out: it has no step for request ${number}.`);
      await play(typeof next === 'function' ? await next(request) : next, request, number, response);
    } catch (error) {
      refuse(`The scripted model could not answer: ${String(error)}`);
    }
  }

  const listener = (incoming: IncomingMessage, response: ServerResponse): void =>
    void serve(incoming, response).catch(() => response.destroy());
  const server = options.tls ? createTlsServer(options.tls, listener) : createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `${options.tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    refused,
    push: (...more) => void steps.push(...more),
    nextRequest: () => new Promise((resolve) => waiting.push(resolve)),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

async function play(step: Step, request: ScriptedRequest, number: number, response: ServerResponse): Promise<void> {
  await step.hold;
  if (step.status) return answer(response, step);
  const frames: Frame[] = step.events?.map((data) => ({ data })) ?? framesOf(step, request, number);
  const send = (data: Frame['data']): Promise<unknown> => {
    const name = typeof data === 'object' && 'type' in data ? `event: ${String(data.type)}\n` : '';
    const text = typeof data === 'string' ? data : JSON.stringify(data);
    return new Promise((resolve) => response.write(`${name}data: ${text}\n\n`, resolve));
  };

  response.writeHead(200, { 'content-type': 'text/event-stream', ...step.headers });
  const head =
    Math.max(
      frames.findIndex((frame) => frame.isDelta),
      0,
    ) + 1;
  for (const frame of frames.slice(0, head)) await send(frame.data);
  await step.gate;
  if (step.fault === 'reset') return void response.destroy();
  if (step.fault === 'overloaded') await send(errorBody(request.format, 'overloaded_error', 'Overloaded'));
  if (!step.fault) for (const frame of frames.slice(head)) void send(frame.data);
  response.end();
}

function answer(response: ServerResponse, { status = 200, headers, body = '' }: Step): void {
  const isText = typeof body === 'string';
  response.writeHead(status, { 'content-type': isText ? 'text/plain' : 'application/json', ...headers });
  response.end(isText ? body : JSON.stringify(body));
}
