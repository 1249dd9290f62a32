import { panelChanges } from '../../src/editor/panel/payloads';
import type { HostMessage, PanelChanges, PanelStatus } from '../../src/harness/protocol/panel-messages';
import { called, logOf, rejected, replied, replyOf, resulted, reviewOf, said } from '../webview/events';

const hash = '0'.repeat(64);
const tokens = { inputTokens: 84_000, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 900 };
const failure = `The provider refused the request. ${'Its answer went on and on, '.repeat(20)}to the end.`;

const events = logOf([
  { type: 'turn_started' },
  said('Fix the total'),
  { type: 'note', source: 'review', text: 'A change was rejected.' },
  { type: 'note', source: 'sync', text: 'The user edited a file.' },
  { type: 'plan_proposed', text: '1. Read\n2. Fix' },
  {
    type: 'reply',
    step: 1,
    model: 'a/b',
    content: [{ type: 'reasoning', text: 'Think.' }],
    stop: 'end',
    durationMs: 1,
  },
  replied('I’ll edit `src/cart.js:3`, as [the manual](https://example.invalid) says.', 'a', 'b'),
  resulted('a'),
  { type: 'checkpoint', step: 1, callId: 'a', proposed: hash, mirror: hash, changed: { count: 1, paths: ['a.js'] } },
  { type: 'agent_started', agentId: 'a1', callId: 'b', step: 1, kind: 'fresh', task: 'Look' },
  { type: 'agent_activity', agentId: 'a1', lines: ['read a.js'] },
  { type: 'memory_changed', changeId: 'm', topic: 'index', after: 'Prices are in cents.' },
  { type: 'compacted', reason: 'full', items: [1], summary: 'So far.', kept: '', tokensBefore: 900, tokensAfter: 90 },
  rejected('Not this.'),
  { type: 'turn_ended', outcome: 'failed', problem: { code: 'provider_failed', message: failure, nextStep: 'Retry.' } },
  {
    type: 'checked',
    scope: 'proposal',
    tree: hash,
    from: { base: hash, proposed: hash },
    results: [{ name: 'test', outcome: 'failed', output: '1 failing' }],
    touched: [],
  },
  replied(
    '```js\n// Cents.\nclass Cart { total(items) { return sum(items, "price") * 100; } }\n```\n\n| a | b |\n|-|-|\n| 1 | 2 |',
  ),
]);

const fullStatus: PanelStatus = {
  model: 'compat/scripted',
  activity: 'running',
  cost: { ...tokens, requests: 2, usd: 0.42, unpricedRequests: 0, estimatedRequests: 0 },
  gauges: { context: { used: 84_900, window: 200_000 }, budget: { scope: 'day', measure: 'usd', used: 4.5, limit: 5 } },
  tasks: [
    { text: 'Read', status: 'done' },
    { text: 'Fix the total', status: 'active' },
  ],
  question: {
    id: 30,
    kind: 'host',
    question: 'Let the sandbox connect?',
    items: [{ grant: 'x', text: 'example.invalid:443' }],
    choices: ['once', 'project', 'deny'],
  },
};

/** The other kind of question, and a problem that is still open. */
export const otherStatus: PanelStatus = {
  ...fullStatus,
  activity: 'idle',
  question: undefined,
  agentQuestion: { id: 31, question: 'Which colour?', options: ['Red', 'Blue'] },
  problem: {
    code: 'provider_failed',
    message: failure,
    nextStep: 'Run "Belay: Troubleshoot" (in a terminal: belay doctor).',
  },
};

const review = reviewOf(3, {
  conflicts: [{ id: 'c', path: 'src/cart.js', before: null, after: null, line: 3, text: '+a' }],
  undelivered: [{ path: 'debug.log', reason: 'It is ignored.' }],
});

const run = events.find((event) => event.type === 'checked')!;
const checks = { verdict: 'failed' as const, checks: [{ run, isStale: false }] };

/** Every kind of item, and every section of the dock. */
export const fullPage: HostMessage[] = [
  { type: 'status', status: fullStatus },
  { type: 'session', sessionId: 's', damage: ['Line 9 is not an event.'], events, hasEarlier: true },
  { type: 'updates', updates: [{ type: 'ports', ports: [3000] }] },
  { type: 'changes', changes: panelChanges(review, 1), checks },
  { type: 'comments', count: 2 },
];

const lines = [{ text: '-sum + item.price', startsHunk: 3 }, { text: '+sum + item.price * item.quantity' }];
export const itsDiff: HostMessage = {
  type: 'step_diff',
  checkpoint: 9,
  diff: { count: 3, files: [{ path: 'src/cart.js', linesAdded: 1, linesRemoved: 1, lines, isCut: false }] },
};

const working = logOf([
  { type: 'turn_started' },
  said('Why is the total wrong? Fix it.'),
  { type: 'notice', level: 'warning', text: 'The MCP server docs needs a login. Run "Belay: MCP Servers".' },
  replyOf(
    called('read', { path: 'src/cart.js' }, 'a'),
    called('search', { pattern: 'subtotal' }, 'b'),
    called('read', { path: 'test/cart.test.js' }, 'c'),
  ),
  ...['a', 'b', 'c'].map((id) => resulted(id)),
  replied('`subtotal` ignores the quantity.', 'd'),
  resulted('d'),
  { type: 'retry', attempt: 1, delayMs: 500, reason: failure },
  { type: 'retry', attempt: 2, delayMs: 500, reason: failure },
]);

function pageWith(status: Partial<PanelStatus>, changes: Partial<PanelChanges>, ...more: HostMessage[]): HostMessage[] {
  return [
    { type: 'session', sessionId: 's', damage: [], events: working, hasEarlier: false },
    { type: 'status', status: { ...fullStatus, question: undefined, ...status } },
    {
      type: 'changes',
      changes: { ...panelChanges(reviewOf(12, { canCommit: true }), 1), linesRemoved: 3, ...changes },
      checks,
    },
    ...more,
  ];
}

const series = { id: 'x', commits: 2, isBlocked: false };
const idle = { activity: 'idle', tasks: [] } satisfies Partial<PanelStatus>;
const agentQuestion = {
  id: 31,
  question: 'Should prices that end in half a cent be rounded up, or to the nearest even cent?',
  options: [
    'Up, as the checkout page does today',
    'To the nearest even cent',
    'Leave https://example.invalid/rounding_rules alone',
  ],
};

/** The states that need a page of their own, by name. */
export const otherPages: Record<string, HostMessage[]> = {
  working: pageWith(
    {},
    { conflicts: 1 },
    { type: 'updates', updates: [{ type: 'ports', ports: [3000, 5173, 8080, 9229] }] },
    { type: 'comments', count: 12 },
  ),
  question: pageWith({ agentQuestion }, {}),
  commits: pageWith(
    idle,
    { series },
    { type: 'fork_of', id: 'a', title: 'Move the price rules out of the cart module' },
  ),
  paused: pageWith(
    {
      ...idle,
      queue: [{ id: 'q', sessionId: 's', text: 'Then update the docs', chips: [], mode: 'ask', isHeld: true }],
    },
    {},
    {
      type: 'changes',
      changes: panelChanges(reviewOf(2, { branchSwitch: { from: 'main', to: 'next' } }), 2),
      checks: { verdict: 'no_checks', checks: [] },
    },
  ),
  empty: [
    { type: 'session', sessionId: null, damage: [], events: [], hasEarlier: false },
    { type: 'status', status: { model: 'compat/scripted', activity: 'idle' } },
    {
      type: 'recent',
      sessions: [
        {
          id: 'a',
          title: 'Move the price rules out of the cart module, and…',
          icon: 'pass',
          detail: '2 files to review · 9:41 AM',
        },
        { id: 'b', title: 'Fix the failing tests', icon: 'error', detail: 'failed · Jan 2, 2027' },
      ],
    },
  ],
};
