import * as z from 'zod';
import { ToolRefusal, type Tool } from '../../agent/tool';
import { isReadOnly } from '../../protocol/modes';
import { agentKindSchema } from '../../protocol/sessions';
import { roleLine, type Role } from '../roles/roles';
import type { Subagents } from './subagents';

const startSchema = z.strictObject({
  task: z.string().trim().min(1),
  kind: agentKindSchema
    .optional()
    .describe(
      'fresh (default): knows only the task. fork: knows this conversation. writer: fresh, and can edit and run.',
    ),
  role: z.string().optional(),
  background: z.boolean().optional().describe('Return at once. Its report comes as a note.'),
});

const controlSchema = z.strictObject({
  action: z.enum(['wait', 'message', 'stop']),
  id: z.string().optional().describe('To wait for all, give none'),
  text: z.string().optional(),
});

/** It counts as read-only, so that several run together: a writer has its own sandbox, and its merge is a checkpoint. */
export function agentTool(subagents: Subagents, roles: Role[]): Tool<z.infer<typeof startSchema>> {
  return {
    name: 'agent',
    description: [
      'Give a self-contained task to a subagent, and get its short report. Calls in one reply run in parallel. Only a ' +
        'writer can change files or run commands: it has its own copy, which is merged into yours. Roles:',
      ...roles.map(roleLine),
    ].join('\n'),
    schema: startSchema,
    readOnly: true,
    async run({ task, kind = 'fresh', role: name, background = false }, { turn, callId }) {
      const role = roles.find((each) => each.name === name);
      if (name && !role) throw new ToolRefusal(`There is no such role. Roles: ${roles.map((r) => r.name).join(', ')}.`);
      if (kind === 'writer' && (isReadOnly(turn.settings) || turn.tools.every(({ readOnly }) => readOnly)))
        throw new ToolRefusal('You cannot change files, so neither can a subagent of yours.');
      const { agentId, ended } = subagents.start(turn, { callId, task, kind, role, background });
      if (background) return { status: 'ok', text: `Subagent ${agentId} is running.` };
      const { outcome, text } = await ended;
      return { status: outcome === 'done' ? 'ok' : outcome === 'failed' ? 'error' : 'interrupted', text };
    },
  };
}

export function agentsTool(subagents: Subagents): Tool<z.infer<typeof controlSchema>> {
  return {
    name: 'agents',
    description: 'Wait for, send text to, or stop a subagent that runs in the background.',
    schema: controlSchema,
    readOnly: true,
    async run({ action, id = '', text = '' }) {
      if (action === 'message') {
        if (text.trim() === '') throw new ToolRefusal('Give the message as text.');
        subagents.message(id, text);
        return { status: 'ok', text: `Subagent ${id} reads it before its next step.` };
      }
      if (action === 'stop') await subagents.stop(id, 'The main agent stopped it.');
      else await subagents.wait(id ? [id] : subagents.ids);
      return { status: 'ok', text: `Still running: ${subagents.ids.join(', ') || 'none'}. Reports come as notes.` };
    },
  };
}
