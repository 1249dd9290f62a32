import { posix } from 'node:path';
import { isFailure, resultLine } from '../../protocol/checks';
import { textOf } from '../../protocol/content';
import type { EventOf, SessionEvent } from '../../protocol/events';
import { setupVerdict } from '../../protocol/presenter';
import { isWithheld } from '../../protocol/review';
import type { Diagnosis } from '../../protocol/score';

/** An event that speaks for one cause of a failure. */
export interface Sign {
  cause: Diagnosis['cause'];
  event: number;
  text: string;
}

const SANDBOX_FAULT = /^\[The sandbox ran out of memory.*|^.* The sandbox restarts with your files/m;

export function signOf(event: SessionEvent): Sign | undefined {
  const [cause, text] = readSign(event) ?? [];
  return cause && text ? { cause, event: event.id, text } : undefined;
}

/** Checks and calls of the turn that failed, and name a file that was withheld from the sandbox. */
export function withheldSigns(branch: readonly SessionEvent[], turn: readonly SessionEvent[]): Sign[] {
  const included = new Set(
    branch.flatMap((event) => (event.type === 'included' ? event.files.map(({ path }) => path) : [])),
  );
  const { skipped = [] } = branch.findLast((event) => event.type === 'synced') ?? {};
  const withheld = skipped.filter((file) => isWithheld(file) && !included.has(file.path));
  if (withheld.length === 0) return [];
  return turn.flatMap((event): Sign[] => {
    const words = new Set(failureText(event).match(/[^\s'"`/\\:,;()[\]{}=]*[^\s'"`/\\:,;()[\]{}=.]/g));
    const file = withheld.find(({ path }) => words.has(posix.basename(path)));
    return file
      ? [{ cause: 'sandbox', event: event.id, text: `It failed on ${file.path}, which is ${file.reason}` }]
      : [];
  });
}

function failureText(event: SessionEvent): string {
  if (event.type === 'tool_result') return event.status === 'error' ? textOf(event.content) : '';
  const failures = event.type === 'checked' ? event.results.filter(isFailure) : [];
  return failures.map(({ command = '', output }) => `${command}\n${output}`).join('\n');
}

type Reading = [Sign['cause'], string] | undefined;

function readSign(event: SessionEvent): Reading {
  switch (event.type) {
    case 'retry':
      return ['provider', `Attempt ${event.attempt} failed: ${event.reason}`];
    case 'spend':
      return event.unfinished === 'failed' ? ['provider', `A request to ${event.model} got no whole reply`] : undefined;
    case 'reply':
      if (event.stop === 'context_full') return ['limit', 'The reply reached the end of the context window'];
      if (['length', 'refusal', 'invalid'].includes(event.stop)) return ['model', `The reply stopped: ${event.stop}`];
      return event.stop === 'end' && !event.content.some(({ type }) => type === 'tool_call')
        ? ['model', `The model meant to finish: ${textOf(event.content).trim() || 'it said nothing'}`]
        : undefined;
    case 'tool_result':
      return resultSign(event);
    case 'setup_ended':
      return ['failed', 'timed_out'].includes(event.outcome) ? ['sandbox', `Setup ${setupVerdict(event)}`] : undefined;
    case 'checked':
      return event.scope === 'proposal'
        ? ['model', event.results.filter(isFailure).map(resultLine).join('; ')]
        : undefined;
    case 'note':
      if (event.source === 'progress') return ['model', 'The model was told that it repeats its calls'];
      if (event.source === 'service') return ['sandbox', event.text];
      return event.source === 'limit' || event.source === 'hook' ? ['limit', event.text] : undefined;
    case 'compacted':
      return event.reason === 'asked' ? undefined : ['limit', 'The context was full, and was compacted'];
    default:
      return undefined;
  }
}

function resultSign({ status, content }: EventOf<'tool_result'>): Reading {
  if (status === 'ok' || status === 'not_run') return undefined;
  const text = textOf(content);
  const fault = SANDBOX_FAULT.exec(text)?.[0];
  if (fault) return ['sandbox', fault];
  return status === 'error' ? ['model', `A call failed: ${text.trim().split('\n').at(-1)}`] : undefined;
}
