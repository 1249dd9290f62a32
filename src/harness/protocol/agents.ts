import * as z from 'zod';

/** The name that stands for no role. */
export const DEFAULT_ROLE = 'default';

export const agentKindSchema = z.enum(['fresh', 'fork', 'writer']);
export const agentOutcomeSchema = z.enum(['done', 'stopped', 'failed', 'interrupted']);

export type AgentKind = z.infer<typeof agentKindSchema>;
export type AgentOutcome = z.infer<typeof agentOutcomeSchema>;

/** `Subagent a1 (explorer, fresh)` */
export function agentLabel({ agentId, role, kind }: { agentId: string; role?: string; kind: AgentKind }): string {
  return `Subagent ${agentId} (${role ? `${role}, ` : ''}${kind})`;
}
