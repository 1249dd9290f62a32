const vscode = require('vscode');

/** Offers models as Copilot does. A test puts functions in `steps`, each of which answers one request. */
exports.activate = (context) => {
  const steps = [];
  const changed = new vscode.EventEmitter();
  const model = (id, capabilities) => {
    return { id, name: id, family: id, version: '1', maxInputTokens: 64_000, maxOutputTokens: 4000, capabilities };
  };
  context.subscriptions.push(
    vscode.lm.registerLanguageModelChatProvider('scripted', {
      onDidChangeLanguageModelChatInformation: changed.event,
      provideLanguageModelChatInformation: () => [model('org/sighted', { toolCalling: true, imageInput: true })],
      provideTokenCount: async () => 1,
      async provideLanguageModelChatResponse(_model, messages, options, progress) {
        for (const part of await steps.shift()({ messages, options })) progress.report(part);
      },
    }),
  );
  changed.fire();
  return { steps };
};
