import type { InputBlock, ReplyBlock, StopReason, ToolSpec, Usage } from '../../protocol/content';
import type { Delta } from '../../protocol/events';
import { PROVIDERS, type ProviderInfo } from '../../protocol/providers';
import type { Connection } from './connection';
import type { EditorModels } from './editor-models';

/** A client for one model on one server. */
export interface Provider {
  /**
   * Makes one attempt, and resolves only on the stream's terminal event. Rejects with the signal's reason after an
   * abort, and otherwise with a Problem, which is a TransientFailure when trying again could help.
   */
  reply(request: ModelRequest, options: ReplyOptions): Promise<Reply>;
  /** Each fact comes from the user's settings, else the server, the catalogue or Belay's table. Rejects only on an abort. */
  facts(signal: AbortSignal): Promise<ModelFacts>;
  /** The price that the server lists. Rejects only on an abort. */
  listedPrice?: (signal: AbortSignal) => Promise<Price | undefined>;
  /** Loads the code that `reply` needs, for a caller that has time to spare before it. */
  preload?: () => Promise<unknown>;
  /** Call between turns, when the user may have loaded a local model with another window. */
  forgetWindow?(): void;
}

/** An unknown fact is absent. */
export interface ModelFacts {
  /** In tokens. */
  contextWindow?: number;
  maxOutputTokens?: number;
  images?: boolean;
}

/** In US dollars per million tokens. The cache's rates are by default that of the input. */
export interface Rates {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}

export interface Price extends Rates {
  /** For one web search. */
  search?: number;
  /** For a whole request whose input has more tokens than `above`. */
  long?: Rates & { above: number };
}

export interface ListedModel {
  id: string;
  name?: string;
  facts: ModelFacts;
  price?: Price;
  /** The server has this one model, and ignores the id in a request. */
  answersToAnyId?: boolean;
  /** The context window is known only once a request has loaded the model. A longer prompt may be cut silently. */
  loadsOnDemand?: boolean;
}

/** The average by which tokens are estimated where no server has counted them. */
export const BYTES_PER_TOKEN = 3.5;
/** The log does not hold an image's size, so each is estimated as about a screenshot. */
export const TOKENS_PER_IMAGE = 1600;

/** No reply is capped below this, since it would mostly be cut off and still be paid for. */
export const USEFUL_OUTPUT_TOKENS = 1024;

export interface ModelRequest {
  system: string;
  tools: ToolSpec[];
  messages: Message[];
  /** Stays the same through a session. */
  cacheKey: string;
  loadImage(blob: string): Buffer;
  /** The limit on the reply's length, reasoning included. For the Responses API, a value under 16 is raised to 16. */
  maxOutputTokens?: number;
  /** For a server that loads the model with the window that it is asked for. */
  contextWindow?: number;
  /** Forbids tool calls. The tools stay in the request, which keeps the cache and earlier reasoning valid. */
  toolChoice?: 'none';
  /** Lets the provider search the web this many times. Only the Messages and Responses formats can. */
  webSearches?: number;
}

/**
 * A `results` message follows each assistant message that has tool calls, with one result for each. Reasoning and
 * `native` fields appear only where the same model wrote them. Messages of one role may follow each other.
 */
export type Message =
  | { role: 'user'; content: InputBlock[] }
  | { role: 'assistant'; content: ReplyBlock[] }
  | { role: 'results'; results: { callId: string; content: InputBlock[]; isError: boolean }[] };

/** Callbacks for a reply as it streams. */
export interface StreamListener {
  onDelta(delta: Delta): void;
  /** A piece of a tool call's arguments, which are billed but not shown. */
  onArguments?(piece: string): void;
  /** The server's token counts for the reply so far. They are `estimated` while the reply may still grow. */
  onUsage?(usage: Usage): void;
}

export interface ReplyOptions extends StreamListener {
  signal: AbortSignal;
  /** Called with the exact body just before it is sent. If it throws, nothing is sent and `reply` throws the same. */
  onRequest(body: string): void;
  /** Called when the server has accepted the request. From then on it may be billed, even if it fails. */
  onAccepted?(): void;
}

export interface Reply {
  /** Each tool call has an id that no other call in the request or the reply has. */
  content: ReplyBlock[];
  stop: StopReason;
  usage: Usage;
}

/** Where a front end keeps API keys. `provider` is the part of a model's name before the slash. */
export interface KeySource {
  get(provider: string): Promise<string | undefined>;
  /** The next step for a user who has no API key, or a wrong one. */
  howToSet(provider: string): string;
  /** The harness adds this; a front end need not. */
  connection?(provider: ProviderInfo): Promise<Connection>;
  /** The models whose credentials the front end keeps to itself. Only the editor has any. */
  editorModels?: EditorModels;
  /** The front end's secret storage, for logins to MCP servers. Without one, they are files in the store. */
  vault?: Vault;
  /** Wraps each run of a key command, which may ask for a passphrase on a terminal that the front end is reading. */
  lendTerminal?: (work: () => Promise<string>) => Promise<string>;
}

export interface Vault {
  get(name: string): PromiseLike<string | undefined>;
  store(name: string, value: string): PromiseLike<void>;
  delete(name: string): PromiseLike<void>;
}

export function keysFromEnvironment(env: NodeJS.ProcessEnv): KeySource {
  const variableOf = (provider: string): string | undefined => PROVIDERS.find(({ id }) => id === provider)?.keyVariable;
  return {
    get(provider) {
      const variable = variableOf(provider);
      return Promise.resolve((variable && env[variable]?.trim()) || undefined);
    },
    howToSet(provider) {
      const variable = variableOf(provider);
      return variable
        ? `Set the environment variable ${variable} to a valid key, or choose another model (in a terminal: --model).`
        : 'Choose another model (in a terminal: --model).';
    },
  };
}
