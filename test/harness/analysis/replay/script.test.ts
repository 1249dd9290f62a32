import assert from 'node:assert/strict';
import { scriptOf } from '../../../../src/harness/analysis/replay/script';
import type { EventBody } from '../../../../src/harness/protocol/events';
import { resulted } from '../../../webview/events';
import { story } from '../timeline/stories';

const checkpoint = (tree: string, step: number, callId?: string): EventBody => ({
  type: 'checkpoint',
  step,
  callId,
  proposed: tree,
  mirror: tree,
  changed: { count: 0, paths: [] },
});

const called = (step: number, name: string, readOnly: boolean): EventBody[] => [
  {
    type: 'reply',
    step,
    model: 'a/b',
    content: [{ type: 'tool_call', id: 'c', name, arguments: '{}' }],
    stop: 'end',
    durationMs: 1,
  },
  { type: 'tool_started', callId: 'c', readOnly },
];

function outline(...bodies: EventBody[]) {
  const s = story();
  for (const body of bodies) s.add(1, body);
  const { actions, fromRecording } = scriptOf({ events: s.events, subagentEvents: () => [], allowedHosts: [] });
  return {
    actions: actions.map((action) => ('tree' in action ? `${action.kind} ${action.tree}` : action.kind)),
    reasons: fromRecording.map(({ step, reason }) => `${step}: ${reason}`),
  };
}

describe("a replay's script", () => {
  const lastCall = [...called(9, 'bash', false), resulted('c'), checkpoint('Z', 9, 'c')];

  it('skips questions and memory, and takes what an MCP call changed from the log', () => {
    assert.deepEqual(
      outline(
        ...[...called(1, 'ask_user', true), resulted('c')],
        ...[...called(2, 'memory', true), resulted('c')],
        ...[...called(3, 'mcp__db__insert', false), resulted('c'), checkpoint('A', 3, 'c')],
        ...lastCall,
      ),
      { actions: ['move A', 'call', 'compare Z'], reasons: ['3: its tool may reach outside'] },
    );
  });

  it('expects a change between calls to come again, unless the user had a terminal there', () => {
    assert.deepEqual(outline(checkpoint('A', 0), ...lastCall).actions, ['compare A', 'call', 'compare Z']);
    assert.deepEqual(outline({ type: 'note', source: 'terminal', text: '' }, checkpoint('A', 0), ...lastCall), {
      actions: ['move A', 'call', 'compare Z'],
      reasons: ['0: what was typed there is not in the log'],
    });
  });

  it("compares after setup before a hook runs, whose changes are in its call's checkpoint", () => {
    const { actions } = outline(
      { type: 'copy_updated', mirror: 'A' },
      { type: 'setup_started', kind: 'dependencies', command: 'make', hash: '' },
      { type: 'setup_ended', started: 2, outcome: 'ok', durationMs: 1, output: '' },
      { type: 'notice', level: 'info', text: '', hook: { on: 'beforeTool', command: 'touch a', timeoutSeconds: 5 } },
      ...lastCall,
    );
    assert.deepEqual(actions, ['move A', 'setup', 'compare A', 'hook', 'call', 'compare Z']);
  });

  it('gives a hook what it was given, whatever its notice says', () => {
    const hook = { on: 'afterTool', command: 'echo "` ended with status"', timeoutSeconds: 5 } as const;
    const stop = { ...hook, on: 'beforeStop' } as const;
    const s = story();
    for (const body of [
      ...called(1, 'bash', false),
      { type: 'notice', level: 'warning', text: 'Blocked.', hook: { ...hook, tool: 'bash', status: 'ok' } },
      { ...resulted('c'), status: 'error', content: [{ type: 'text', text: 'out\n\nBlocked.' }] },
      { type: 'notice', level: 'info', text: '', hook: { ...stop, blocks: 2 } },
      checkpoint('A', 1, 'c'),
    ] as EventBody[])
      s.add(1, body);
    const { actions } = scriptOf({ events: s.events, subagentEvents: () => [], allowedHosts: [] });
    assert.deepEqual(
      actions.flatMap((action) => (action.kind === 'hook' ? [[action.hook, action.facts]] : [])),
      [
        [hook, { tool: 'bash', args: {}, status: 'ok', output: 'out' }],
        [stop, { blocks: 2 }],
      ],
    );
  });

  it('does not run a call whose process died', () => {
    assert.deepEqual(outline(...called(1, 'bash', false)), { actions: [], reasons: ['1: it was interrupted'] });
  });
});
