import type { Hook } from '../../features/hooks/feature';
import { textOf } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import type { HookRun } from '../../protocol/integrations';
import { argumentsOf } from '../../protocol/tools';
import type { RecordedCall } from './recorded-calls';

/** The wording of logs whose notices have no `hook`. It must not follow a change of today's wording. */
const OLD_REPORT =
  /^The (sessionStart|beforeTool|afterTool|beforeStop) hook `([^]*?)` (?:ended with status|timed out after ([\d.]+) s)/;
const LONGEST_HOOK_SECONDS = 3600;

/** The hook whose run a notice reports, with what it was given. The config that named it may have changed since. */
export function hookOf(notice: EventOf<'notice'>, calls: RecordedCall[]): { hook: Hook; facts: object } | undefined {
  const run = notice.hook ?? fromOldReport(notice.text);
  if (!run) return undefined;
  const { on, command, timeoutSeconds, tool, status, blocks = 0 } = run;
  const hook = { on, command, timeoutSeconds };
  const subject = calls.find(
    ({ call, started = false }) => started === (on === 'afterTool') && call.name === (tool ?? call.name),
  );
  if (!subject || !on.endsWith('Tool')) return { hook, facts: on === 'beforeStop' ? { blocks } : {} };
  const { call, result } = subject;
  const facts = { tool: call.name, args: argumentsOf(call) };
  if (on === 'beforeTool' || !result) return { hook, facts };
  // A hook that blocks adds its report to the result, and makes that an error.
  const [output] = textOf(result.content).split(`\n\n${notice.text}`);
  return { hook, facts: { ...facts, status: status ?? result.status, output } };
}

function fromOldReport(text: string): HookRun | undefined {
  const [, on, command, seconds] = OLD_REPORT.exec(text) ?? [];
  if (command === undefined) return undefined;
  return { on: on as HookRun['on'], command, timeoutSeconds: Number(seconds ?? LONGEST_HOOK_SECONDS) };
}
