import * as z from 'zod';
import type { EventOf, SessionEvent } from './events';
import { formatList, pluralize } from './wording';

export const RULES_FOLDER = '.belay/rules';

export const ruleKindSchema = z.enum(['pattern', 'command', 'instruction', 'flag']);

export const draftedRuleSchema = z.object({
  /** The id of the `rejected` or `proposal_edited` event. */
  correction: z.number(),
  path: z.string(),
  kind: ruleKindSchema,
  message: z.string(),
  /** Set if no draft passed its test, so that a plain instruction is offered instead. It says why they failed. */
  fellBack: z.string().optional(),
});

export type RuleKind = z.infer<typeof ruleKindSchema>;
export type DraftedRule = z.infer<typeof draftedRuleSchema>;
export type CorrectionEvent = EventOf<'rejected' | 'proposal_edited'>;

export interface RuleSummary {
  name: string;
  origin: string;
  kind: RuleKind;
  /** The files that the rule applies to. Absent if it applies to all. */
  paths?: string[];
  message: string;
}

export interface RuleFinding {
  kind: 'unreadable' | 'example' | 'contradiction' | 'duplicate' | 'no_examples' | 'no_file' | 'never_fired';
  severity: 'error' | 'warning';
  /** The origins of the rules that it concerns. */
  rules: string[];
  text: string;
}

export interface RulesReport {
  rules: (RuleSummary & { examples: 'passed' | 'failed' | 'none'; firedInSessions: number })[];
  findings: RuleFinding[];
  /** How many stored sessions were searched. */
  sessions: number;
  passed: boolean;
}

function isRule(path: string): boolean {
  return path.startsWith(`${RULES_FOLDER}/`);
}

/** Whether the user corrected the agent, by a rejection with a reason or by an edit. Changes to rules do not count. */
export function isCorrection(event: SessionEvent): event is CorrectionEvent {
  if (event.type === 'proposal_edited') return !isRule(event.path);
  return event.type === 'rejected' && event.reason !== undefined && !event.changed.paths.every(isRule);
}

/** Leaves out the rejections that the user took back, whose reasons no longer hold. */
export function withoutUndone(events: readonly SessionEvent[]): SessionEvent[] {
  const undone = new Set(events.flatMap((event) => (event.type === 'proposal_restored' ? [event.undoes] : [])));
  return events.filter(({ id, type }) => type !== 'rejected' || !undone.has(id));
}

/** The rule drafts that the user has neither accepted nor rejected, and those that they have accepted. */
export function standingDrafts(events: readonly SessionEvent[]): Record<'pending' | 'accepted', DraftedRule[]> {
  const undoneAccepts = new Set(events.flatMap((event) => (event.type === 'accept_undone' ? event.undoes : [])));
  let pending: DraftedRule[] = [];
  const accepted: DraftedRule[] = [];
  for (const event of withoutUndone(events)) {
    if (event.type === 'rule_drafted') pending.push(event);
    if (event.type === 'rejected') pending = pending.filter(({ path }) => !event.changed.paths.includes(path));
    if (event.type !== 'accepted' || undoneAccepts.has(event.id)) continue;
    accepted.push(...pending.filter(({ path }) => event.paths.includes(path)));
    pending = pending.filter((draft) => !accepted.includes(draft));
  }
  return { pending, accepted };
}

/**
 * The corrections that have no rule, or only a rejected draft, newest first. For each edited file, only the newest edit
 * counts.
 */
export function openCorrections(events: readonly SessionEvent[]): CorrectionEvent[] {
  const { pending, accepted } = standingDrafts(events);
  const drafted = new Set([...pending, ...accepted].map(({ correction }) => correction));
  const newest = new Map(
    withoutUndone(events)
      .filter(isCorrection)
      .map((event) => [event.type === 'rejected' ? event.id : event.path, event]),
  );
  return [...newest.values()].filter(({ id }) => !drafted.has(id)).sort((a, b) => b.id - a.id);
}

export function correctionText(event: CorrectionEvent): string {
  return event.type === 'rejected'
    ? `${event.reason ?? 'Your rejection'} (${formatList(event.changed.paths, event.changed.count)})`
    : `Your edit of ${event.path}`;
}

export function draftedText({ kind, path, message, fellBack }: DraftedRule): [title: string, body: string] {
  const what = {
    pattern: 'a check that fails on the rejected change and passes on the good one',
    command: 'a command that fails on the rejected change and passes on the good one',
    instruction: 'an instruction',
    flag: 'a flag for closer review',
  }[kind];
  return [
    `Drafted ${what}: ${path}`,
    fellBack ? `${message}\nNo automatic check worked for this. ${fellBack}` : message,
  ];
}

export function reportLines({ rules, findings }: RulesReport): string[] {
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  const marks = { passed: 'passes its examples', failed: 'FAILS its examples', none: 'has no examples' };
  return [
    ...rules.map(({ origin, kind, examples }) => `${origin} (${kind}): ${marks[examples]}`),
    ...findings.map(({ severity, text }) => `${severity}: ${text}`),
    `${pluralize(rules.length, 'rule')}, ${pluralize(errors, 'error')}, ${pluralize(findings.length - errors, 'warning')}.`,
  ];
}
