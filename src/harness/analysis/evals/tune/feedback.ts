import { Problem } from '../../../../base/problem';
import { cutMiddle } from '../../../../base/text/cut';
import { textOf } from '../../../protocol/content';
import type { SessionEvent } from '../../../protocol/events';
import { withoutUndone } from '../../../protocol/rules';
import { pluralize } from '../../../protocol/wording';
import { listSessions, loadSession } from '../../../session/stored-session';
import { readOverlays, solutionChanges, startingFiles, type EvalCase } from '../cases/case';
import type { Attempt } from '../report/results';
import { storeOfAttempt } from '../run/run-folder';

/*
 * All that the proposer learns of the cases. It gets a training case's task, what the agent did, and whether that passed. The
 * check's output stays out, since it quotes the hidden tests.
 */

const MAX_FAILED = 6;
const MAX_COSTLY = 3;
const MAX_STEP_BYTES = 1200;
const MAX_SESSIONS = 50;
const MAX_REJECTIONS = 20;
/** A shorter line, such as `return null;`, gives nothing away. */
const MIN_SECRET_CHARACTERS = 16;
/** What a tool puts before a line of a file: its path, its number, or a diff's sign. */
const LINE_PREFIX = /^\s*(?:\S+?[:-])?\d+[:\t|-]|^[+-]/;

/** Replaces the lines that it must not pass on. */
export type Censor = (text: string) => string;

/**
 * A later case starts from files that hold an earlier case's tests and fix, so an agent's steps can quote them. This hides each
 * line that a case's check or reference fix adds to its start.
 */
export async function censorOf(cases: EvalCase[]): Promise<Censor> {
  const linesOf = (bytes: Buffer | undefined): string[] =>
    (bytes?.toString() ?? '').split('\n').map((line) => line.trim());
  const secret = new Set<string>();
  for (const evalCase of cases) {
    const start = await startingFiles(evalCase);
    for (const [path, content] of [...readOverlays(evalCase.check.files), ...solutionChanges(evalCase)]) {
      const known = new Set(linesOf(start.get(path)?.bytes));
      for (const line of linesOf(content?.bytes))
        if (line.length >= MIN_SECRET_CHARACTERS && !known.has(line)) secret.add(line);
    }
  }
  const isSecret = (line: string): boolean =>
    secret.has(line.trim()) || secret.has(line.replace(LINE_PREFIX, '').trim());
  return (text) =>
    text
      .split('\n')
      .map((line) => (isSecret(line) ? '[hidden]' : line))
      .join('\n');
}

/** The attempts to learn from, as text: one failed attempt of each case, and then the costliest that passed. */
export function traces(home: string, training: EvalCase[], attempts: Attempt[], censor: Censor): string[] {
  const costliest = (outcome: Attempt['outcome'], most: number): Attempt[] =>
    attempts
      .filter((attempt) => attempt.outcome === outcome)
      .sort((one, other) => other.tokens - one.tokens)
      .filter((attempt, index, all) => all.findIndex((other) => other.case === attempt.case) === index)
      .slice(0, most);
  return [...costliest('failed', MAX_FAILED), ...costliest('passed', MAX_COSTLY)].flatMap((attempt) => {
    const { session = '', outcome, steps, tokens } = attempt;
    const store = session && storeOfAttempt(home, session);
    const task = training.find(({ name }) => name === attempt.case)?.task;
    if (!store || task === undefined) return [];
    const done = loadSession(store, session).log.branch.flatMap(stepText);
    const heading = `It ${outcome} the hidden tests, after ${pluralize(steps, 'step')} and ${pluralize(tokens, 'token')}.`;
    return [heading, `Task: ${task}`, ...done.map((text) => cutMiddle(censor(text), MAX_STEP_BYTES))].join('\n');
  });
}

function stepText(event: SessionEvent): string[] {
  if (event.type === 'tool_result') return [`Result (${event.status}):\n${textOf(event.content)}`];
  if (event.type === 'note' && event.source === 'checks') return [event.text];
  if (event.type !== 'reply') return [];
  return event.content.flatMap((block) => {
    if (block.type === 'tool_call') return `> ${block.name}\n${stringsIn(block.arguments).join('\n')}`;
    return block.type === 'text' && block.text.trim() ? `Agent: ${block.text}` : [];
  });
}

/** A call's arguments with their line breaks, so that the censor can read them. */
function stringsIn(json: string): string[] {
  const strings: string[] = [];
  try {
    JSON.parse(json, (_, value: unknown) => (typeof value === 'string' && strings.push(value), value));
  } catch {
    // The call's result says that its arguments were malformed.
  }
  return strings;
}

/** What the user rejected in this project, and why, newest first. A session that a held-out case was saved from is left out. */
export function rejections(home: string, root: string, heldOut: EvalCase[], censor: Censor): string[] {
  const found: string[] = [];
  for (const { id, status } of listSessions(home, root).slice(0, MAX_SESSIONS)) {
    if (found.length >= MAX_REJECTIONS) break;
    const events = status === 'damaged' ? [] : eventsOf(home, id);
    const task = textOf(events.find((event) => event.type === 'user_message')?.content ?? []).trim();
    if (task && heldOut.some((each) => each.task.includes(task))) continue;
    const notes = events.filter(
      (event, index) => event.type === 'note' && events[index - 1]?.type === 'rejected' && event.source === 'rejection',
    );
    found.push(
      ...notes.reverse().flatMap((note) => (note.type === 'note' ? cutMiddle(censor(note.text), MAX_STEP_BYTES) : [])),
    );
  }
  return found.slice(0, MAX_REJECTIONS);
}

/** None for a session that has been deleted since it was listed. */
function eventsOf(home: string, id: string): SessionEvent[] {
  try {
    return withoutUndone(loadSession(home, id).log.branch);
  } catch (error) {
    if (error instanceof Problem) return [];
    throw error;
  }
}
