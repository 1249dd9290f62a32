import { isAbsolute, relative } from 'node:path';
import { conversationFold } from '../../agent/context/conversation';
import { PRESET } from '../../agent/context/epoch';
import type { Feature, TurnHooks } from '../../agent/feature';
import type { Instruction } from '../../protocol/content';
import { warnOnce } from '../../store/event-log';
import { AGENTS_FILES } from '../../workspace/review/instruction-files';
import type { Redactor } from '../../workspace/secrets/redactor';
import { stateOf, type Workspace } from '../../workspace/state/workspace';
import { openStores } from '../../workspace/trees/trees';
import { pathsOf } from '../permissions/verdict';
import { pathMatcher } from '../rules/rules';
import { deliver, heldInstructions, leftOut, notedInstructions } from './delivery';
import { HEADING, ownPromptFile, readAgentsFile, readStack, type Stack } from './stack';
import { foldersOf, TouchedPaths } from './touched';

const SOURCE = 'instructions';

export const instructionsFeature: Feature = {
  withoutTools: true,
  open: ({ workspace, environment }) => ({ turn: () => instructionHooks(workspace, environment.secrets.redactor) }),
};

/** Puts the stack in the system text, and keeps the model's copy of it current with notes. It serves one turn. */
export function instructionHooks(workspace: Workspace, redactor: Redactor): TurnHooks {
  const { home, root, log } = workspace;
  const { trees } = openStores(home);
  const touched = new TouchedPaths(trees);
  const ownPrompt = ownPromptFile(home);
  const held = (): Map<string, string> =>
    heldInstructions(log, ({ origin, text }) => origin === ownPrompt || text.startsWith(HEADING), SOURCE);
  const redacted = ({ origin, text }: Instruction): Instruction => ({ origin, text: redactor.redact(text) });

  /** `reached` is what these paths bring with them: by default, all that the agent has touched. */
  async function read(paths = touched.on(log.branch)): Promise<Omit<Stack, 'scoped'> & { reached: Instruction[] }> {
    const { prompt, standing, scoped, problems } = await readStack(home, root);
    const reached: Instruction[] = [];
    for (const folder of foldersOf(paths)) {
      // Base has no ignored files, so a package in node_modules gives no instructions.
      if (AGENTS_FILES.some((name) => trees.get(stateOf(workspace).base, folder + name)))
        reached.push(...(await readAgentsFile({ root, owner: 'project' }, folder, problems)));
    }
    const files = paths.filter((path) => !path.endsWith('/'));
    for (const rule of files.length > 0 ? scoped : [])
      if (files.some(await pathMatcher(rule.paths))) reached.push(rule);
    warnOnce(log, problems.map(leftOut));
    return { prompt: redacted(prompt), standing: standing.map(redacted), reached: reached.map(redacted), problems };
  }

  return {
    async instructions() {
      const { prompt, standing, reached } = await read();
      // What a compaction has just dropped must be in the very next request.
      const noted = new Set(notedInstructions(log, SOURCE).map(({ origin }) => origin));
      return [prompt, ...standing, ...reached.filter(({ origin }) => !noted.has(origin))];
    },

    async beforeStep() {
      if (!log.fold(conversationFold).epoch) return;
      const { prompt, standing, reached, problems } = await read();
      const before = held();
      // A session keeps its preset through an upgrade.
      const prompts = prompt.origin !== PRESET || before.has(ownPrompt) ? [prompt] : [];
      const wanted = [...prompts, ...standing, ...reached];
      for (const origin of before.keys()) {
        const isBroken = problems.some(({ message }) => message.startsWith(origin));
        if (isBroken || origin === prompt.origin || wanted.some((part) => part.origin === origin)) continue;
        const name = isAbsolute(origin) ? `the user's ${relative(home, origin)}` : origin;
        const text = `The instructions from ${name} no longer apply.`;
        log.append({ type: 'note', source: SOURCE, text, instruction: { origin, hash: null } });
      }
      deliver(log, SOURCE, wanted, before);
    },

    /** A file tool's first change under a rule waits until the model has read that rule, which the next step delivers. */
    async beforeCall(call) {
      const paths = call.tool.readOnly ? [] : pathsOf(call);
      if (paths.length === 0) return undefined;
      const before = held();
      const unheard = (await read(paths)).reached.filter(
        ({ origin }) => !before.has(origin) && !paths.includes(origin),
      );
      if (unheard.length === 0) return undefined;
      const origins = unheard.map(({ origin }) => origin).join(', ');
      return `Not run: you have not seen the instructions that cover this file (${origins}). They follow. Make the change again, in keeping with them.`;
    },

    /** What a command changed is known only from its checkpoint, which may come after the model's last word. */
    async beforeStop(turn) {
      if (stateOf(workspace).unscannedCall && turn.workingSandbox()) await turn.sandbox();
      const before = held();
      const unheard = (await read()).reached.filter(({ origin }) => !before.has(origin));
      if (!deliver(log, SOURCE, unheard, before)) return false;
      const text = 'Those instructions cover files that you changed. Check your work against them, then finish.';
      log.append({ type: 'note', source: SOURCE, text });
      return true;
    },
  };
}
