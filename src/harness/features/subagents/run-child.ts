import { conversationFold } from '../../agent/context/conversation';
import { usersWords } from '../../agent/context/summary';
import type { SessionServices, TurnHooks } from '../../agent/feature';
import { limitHooks } from '../../agent/loop/limits';
import { runLoop } from '../../agent/loop/loop';
import { noteEndedJobs } from '../../agent/tools/bash';
import type { SandboxAccess, TurnContext } from '../../agent/turn';
import { isStep } from '../../llm/budget/ledger';
import { modelKeys } from '../../llm/models/models';
import type { AgentKind } from '../../protocol/sessions';
import type { EventLog } from '../../store/event-log';
import { withOwnLog } from '../../workspace/state/workspace';
import { instructionHooks } from '../instructions/feature';
import { keptPlanText } from '../plan/feature';
import { roleInstruction, roleModels, roleTools } from '../roles/apply-role';
import type { Role } from '../roles/roles';
import { skillHooks } from '../skills/feature';
import { SKILL_TOOL } from '../skills/skill-tool';
import { withOwnCopy } from './own-copy';

const BRIEF =
  'You are a subagent. The main agent gave you the last task, and sees only your final message: make that a short, ' +
  'complete report. You cannot ask the user.';
const SHARED = 'You can read, and cannot change files or run commands.';
const OWN = 'You work in a copy of your own. Your changes are merged into the main one when you finish.';

export type ChildServices = Omit<SessionServices, 'control'>;

export interface Child {
  agentId: string;
  kind: AgentKind;
  role: Role | undefined;
  log: EventLog;
  signal: AbortSignal;
  /** Called at the moment from which a message would go unread. */
  onLastWord(): void;
}

/** Runs a subagent's one turn, within the parent's budget, policy and tools. */
export async function runChild(session: ChildServices, parent: TurnContext, child: Child): Promise<void> {
  const { kind, role, log, signal } = child;
  const { settings, budget } = parent;
  const workspace = withOwnLog(session.workspace, log);
  const config = await workspace.config.user(modelKeys);
  const { redactor } = session.environment.secrets;
  const isWriter = kind === 'writer';
  const offered = parent.tools.filter(({ subagents, readOnly }) =>
    isWriter ? subagents !== undefined : subagents === 'all' && readOnly,
  );
  const tools = roleTools(session.workspace, role, offered);
  const models = roleModels(session, { settings, config }, role) ?? (() => parent.fallbackChain('subagent'));
  const brief = { origin: 'Subagent', text: `${BRIEF} ${isWriter ? OWN : SHARED}` };
  // A fork inherits the conversation, but not the events from which a compaction copies these.
  const inherited = kind === 'fork' ? [usersWords(parent.log), keptPlanText(parent.log)].join('\n\n').trim() : '';
  const features: TurnHooks[] = [
    { kept: () => inherited },
    limitHooks,
    { beforeStep: (turn) => (isWriter ? noteEndedJobs(log, turn.workingSandbox()) : undefined) },
    ...parent.features.map((feature): TurnHooks => ({
      beforeCall: (call, turn) => feature.beforeCall?.(call, turn),
      afterCall: (call, output, turn) => feature.afterCall?.(call, output, turn),
    })),
    instructionHooks(workspace, redactor),
    tools.some(({ name }) => name === SKILL_TOOL) ? await skillHooks(workspace, redactor, session.host.userHome) : {},
    { instructions: () => Promise.resolve(role ? [brief, roleInstruction(workspace, role)] : [brief]) },
  ];

  const work = async (access: SandboxAccess): Promise<void> => {
    const turn: TurnContext = {
      ...parent,
      ...access,
      sessionId: `${parent.sessionId}-${child.agentId}`,
      agentId: child.agentId,
      log,
      signal,
      features,
      tools,
      fallbackChain: (purpose) => (purpose === 'main' ? models() : parent.fallbackChain(purpose)),
      budget: {
        beforeStep: (of) => budget.beforeStep(of),
        meter: (provider, use) => budget.meter(provider, isStep(use.purpose) ? { ...use, purpose: 'subagent' } : use),
      },
      show: () => undefined,
    };
    try {
      do await runLoop(turn);
      while (log.fold(conversationFold).unsent.some((item) => item.kind === 'user'));
    } finally {
      child.onLastWord();
    }
  };
  await (isWriter ? withOwnCopy(session, child, work) : work(parent));
}
