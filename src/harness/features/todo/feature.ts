import * as z from 'zod';
import type { Feature, TurnHooks } from '../../agent/feature';
import { ToolRefusal, type Tool } from '../../agent/tool';
import { isReadOnly } from '../../protocol/modes';
import { isOpen, todoItemSchema, todoLine, todoListOf, todoProgress } from '../../protocol/todo';
import type { EventLog, Fold } from '../../store/event-log';

const MAX_ITEMS = 50;
const MAX_ITEM_CHARACTERS = 200;
const SOURCE = 'tasks';

const schema = z.strictObject({ items: z.array(todoItemSchema) });

/** Lets the agent keep a to-do list that the user sees, and reminds it if it finishes with items open. */
export const todoFeature: Feature = { open: ({ workspace }) => ({ turn: () => todoHooks(workspace.log) }) };

function todoHooks(log: EventLog): TurnHooks {
  return {
    tools: [todoTool(log)],
    kept() {
      const items = todoListOf(log.branch);
      return items.length === 0 ? undefined : `Your task list:\n${items.map(todoLine).join('\n')}`;
    },
    beforeStop({ settings }) {
      const open = todoListOf(log.branch).filter(isOpen);
      const { inTurn, ofList } = log.fold(remindedFold);
      if (open.length === 0 || inTurn || ofList || isReadOnly(settings)) return false;
      const advice = 'Do them, or update the list with todo. If one must stay open, tell the user why.';
      log.append({
        type: 'note',
        source: SOURCE,
        text: `These tasks are still open:\n${open.map(todoLine).join('\n')}\n${advice}`,
      });
      return true;
    },
  };
}

/**
 * Whether the model has been reminded of its open tasks. `inTurn` allows one reminder in each turn, so that the loop
 * ends. `ofList` allows one for each version of the list, which saves a request when a later turn is about something
 * else.
 */
const remindedFold: Fold<{ inTurn: boolean; ofList: boolean }> = {
  followsBranch: true,
  initial: () => ({ inTurn: false, ofList: false }),
  apply(reminded, event) {
    if (event.type === 'turn_started') reminded.inTurn = false;
    if (event.type === 'tasks') reminded.ofList = false;
    if (event.type === 'note' && event.source === SOURCE) reminded.inTurn = reminded.ofList = true;
  },
};

function todoTool(log: EventLog): Tool<z.infer<typeof schema>> {
  return {
    name: 'todo',
    description: 'Replace your task list, which the user sees. Keep it current in work of 3+ steps.',
    schema,
    readOnly: true,
    run({ items: given }) {
      const items = given.map(({ text, status }) => ({
        text: text.replace(/\s+/g, ' ').trim().toWellFormed(),
        status,
      }));
      if (items.length > MAX_ITEMS)
        throw new ToolRefusal(`The list is unchanged: it holds ${MAX_ITEMS} items at most.`);
      const faulty = items.findIndex(({ text }) => text === '' || text.length > MAX_ITEM_CHARACTERS);
      if (faulty !== -1)
        throw new ToolRefusal(
          `The list is unchanged: item ${faulty + 1} needs a text of 1 to ${MAX_ITEM_CHARACTERS} characters.`,
        );
      const removed = todoListOf(log.branch).filter(
        (old) => isOpen(old) && !items.some(({ text }) => text === old.text),
      );
      log.append({ type: 'tasks', items, ...(removed.length > 0 && { removed: removed.map(({ text }) => text) }) });
      return Promise.resolve({
        status: 'ok',
        text: items.length === 0 ? 'The list is empty.' : `${todoProgress(items)}.`,
      });
    },
  };
}
