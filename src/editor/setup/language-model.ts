import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { EditorModels, Part, PromptMessage } from '../../harness/harness';

/** VS Code sets these on every model, though its stable types do not declare them. */
type Model = vscode.LanguageModelChat & {
  capabilities?: { supportsToolCalling?: boolean; supportsImageToText?: boolean };
};

const NO_IMAGES = '[An image was left out: this model cannot be shown images.]';

/** The models that other extensions offer through VS Code's Language Model API. */
export const languageModels: EditorModels = {
  async list() {
    const models: Model[] = await vscode.lm.selectChatModels();
    return models
      .filter(({ capabilities }) => capabilities?.supportsToolCalling !== false)
      .map(({ vendor, id, name, maxInputTokens, capabilities }) => ({
        id: `${vendor}/${id}`,
        name,
        facts: { contextWindow: maxInputTokens || undefined, images: capabilities?.supportsImageToText },
      }));
  },

  async *send({ model: name, messages, tools, maxOutputTokens }, signal) {
    const [vendor, ...rest] = name.split('/');
    const offered: Model[] = await vscode.lm.selectChatModels({ vendor });
    const model = offered.find(({ id }) => id === rest.join('/'));
    if (!model) throw notOffered(name);
    signal.throwIfAborted();
    const cancellation = new vscode.CancellationTokenSource();
    signal.addEventListener('abort', () => cancellation.cancel(), { once: true });
    const images = model.capabilities?.supportsImageToText !== false;
    try {
      const response = await model.sendRequest(
        messages.map((message) => toMessage(message, images)),
        {
          justification: 'Belay works on your task with this model, in a sandbox.',
          tools: tools.map(({ name, description, parameters }) => ({ name, description, inputSchema: parameters })),
          modelOptions: maxOutputTokens ? { max_tokens: maxOutputTokens } : undefined,
        },
        cancellation.token,
      );
      for await (const part of response.stream) {
        if (part instanceof vscode.LanguageModelTextPart) yield { type: 'text', text: part.value };
        else if (part instanceof vscode.LanguageModelToolCallPart) {
          yield { type: 'tool_call', id: part.callId, name: part.name, arguments: JSON.stringify(part.input ?? {}) };
        }
      }
    } catch (error) {
      throw explained(error, name);
    }
  },
};

function toMessage(message: PromptMessage, images: boolean): vscode.LanguageModelChatMessage {
  const toPart = (part: Part): vscode.LanguageModelTextPart | vscode.LanguageModelDataPart => {
    if (part.type === 'text') return new vscode.LanguageModelTextPart(part.text);
    if (!images) return new vscode.LanguageModelTextPart(NO_IMAGES);
    return vscode.LanguageModelDataPart.image(Buffer.from(part.base64, 'base64'), part.mediaType);
  };
  if (message.role === 'user') return vscode.LanguageModelChatMessage.User(message.content.map(toPart));
  if (message.role === 'results') {
    return vscode.LanguageModelChatMessage.User(
      message.results.map(({ callId, content }) => new vscode.LanguageModelToolResultPart(callId, content.map(toPart))),
    );
  }
  return vscode.LanguageModelChatMessage.Assistant(
    message.content.map((block) =>
      block.type === 'tool_call'
        ? new vscode.LanguageModelToolCallPart(block.id, block.name, JSON.parse(block.arguments) as object)
        : new vscode.LanguageModelTextPart(block.text),
    ),
  );
}

function explained(error: unknown, name: string): unknown {
  if (!(error instanceof vscode.LanguageModelError)) return error;
  if (error.code === 'NotFound') return notOffered(name);
  if (error.code === 'NoPermissions') {
    return new Problem(
      'provider_failed',
      `VS Code has not allowed Belay to use ${name}.`,
      'Retry and choose Allow, or allow Belay under Manage Language Model Access in the Accounts menu.',
    );
  }
  if (error.code !== 'Blocked') return error;
  const message = `Requests to ${name} are blocked (${error.message}).`;
  return new Problem('provider_failed', message, 'Check your plan’s quota and retry later, or choose another model.');
}

function notOffered(name: string): Problem {
  return new Problem(
    'config',
    `VS Code offers no model named ${name}.`,
    'Sign in to the extension that provides it, such as GitHub Copilot, or run “Belay: Choose Model”.',
  );
}
