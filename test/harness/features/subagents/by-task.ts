import type { ScriptedRequest, Step } from '../../../support/scripted-model';

/** Gives each agent its own steps, by the task that it was given. */
export function byTask(scripts: Record<string, (Step | (() => Step))[]>) {
  return ({ system, messages }: ScriptedRequest): Step => {
    const texts = messages.filter(({ role }) => role === 'user').map(({ text }) => text);
    const isChild = system.includes('You are a subagent');
    const task = isChild ? Object.keys(scripts).find((name) => texts.some((text) => text.startsWith(name))) : 'main';
    const step = scripts[task!]!.shift()!;
    return typeof step === 'function' ? step() : step;
  };
}
