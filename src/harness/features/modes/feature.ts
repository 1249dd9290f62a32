import type { Feature, TurnHooks } from '../../agent/feature';
import type { ValidCall } from '../../agent/tool';
import { isReadOnly } from '../../protocol/modes';
import type { Mode, Settings } from '../../protocol/settings';
import type { Fold } from '../../store/event-log';
import { ANSWER_PREFIX, keptPlanText, tellOfPlanEdit } from '../plan/feature';

const READ_ONLY =
  'Read, search and run commands, but change no file: editing tools are refused, and what a command changes is reverted.';

const NOTES: Record<Mode, string> = {
  ask: `You are in Ask mode. ${READ_ONLY} Answer the user from what you find.`,
  plan:
    `You are in Plan mode. ${READ_ONLY} Your last reply is the plan: the whole of it and nothing else, in Markdown, ` +
    'with the steps, the files that each changes, and how to verify the result. The user edits and approves it, and ' +
    `another model may carry it out. If they only ask about your plan, start your reply with "${ANSWER_PREFIX}", and the plan stands.`,
  act: 'You are in Act mode, and may change files.',
};

/**
 * Ask and Plan mode, in which the agent changes no file. A mode is announced in a note and changes neither the system
 * text nor the tools, so switching keeps the epoch. What a command writes is reverted by the checkpoint: see
 * `workspace/copy/read-only.ts`.
 */
export const modesFeature: Feature = { open: () => ({ turn: ({ settings }) => modeHooks(settings) }) };

function modeHooks(settings: Settings): TurnHooks {
  const { mode = 'act' } = settings;
  return {
    beforeStep({ log }) {
      if (log.fold(lastModeNoteFold).note !== NOTES[mode])
        log.append({ type: 'note', source: 'mode', text: NOTES[mode] });
      tellOfPlanEdit(log);
    },
    beforeCall(call) {
      const what = isReadOnly(settings) ? refusedPart(call) : undefined;
      if (what === undefined) return undefined;
      return `${what} is not available in ${mode === 'ask' ? 'Ask' : 'Plan'} mode, which is read-only. Describe the change instead.`;
    },
    kept: (log) => [isReadOnly(settings) && NOTES[mode], keptPlanText(log)].filter(Boolean).join('\n\n') || undefined,
  };
}

function refusedPart({ tool, args }: ValidCall): string | undefined {
  if (tool.refusedWhenReadOnly) return tool.refusedWhenReadOnly(args);
  return tool.readOnly ? undefined : tool.name;
}

const lastModeNoteFold: Fold<{ note: string }> = {
  followsBranch: true,
  initial: () => ({ note: NOTES.act }),
  apply(last, event) {
    if (event.type === 'note' && event.source === 'mode') last.note = event.text;
  },
};
