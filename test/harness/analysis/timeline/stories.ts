import { timelineOf } from '../../../../src/harness/analysis/timeline/timeline';
import { costFold } from '../../../../src/harness/protocol/cost';
import type { EventBody, SessionEvent } from '../../../../src/harness/protocol/events';
import { resulted, said } from '../../../webview/events';

/** A log to which a test adds events, each some milliseconds after the one before. */
export function story(at = 1_000_000) {
  const events: SessionEvent[] = [];
  let [steps, requests] = [0, 0];
  const add = (after: number, body: EventBody) =>
    events.push({ ...body, id: events.length + 1, parent: events.length, at: (at += after) });
  const request = (after: number, purpose?: 'summary') =>
    add(after, { type: 'request', number: ++requests, purpose, keepStart: 0, insert: '{}', keepEnd: 0 });
  return {
    events,
    add,
    request,
    now: () => at,
    turn(after: number, text: string) {
      add(after, { type: 'turn_started' });
      add(0, said(text));
    },
    /** 10 ms of the harness, then the model. */
    step(took: number, text: string, commands: string[] = [], inputTokens = 1000) {
      const usage = {
        inputTokens,
        cacheReadTokens: Math.floor(inputTokens * 0.8),
        cacheWriteTokens: 0,
        outputTokens: 20,
      };
      const calls = commands.map((command) => ({
        type: 'tool_call' as const,
        id: command,
        name: 'bash',
        arguments: JSON.stringify({ command }),
      }));
      request(10);
      add(took, { type: 'spend', model: 'a/b', purpose: 'main', usage, usd: 0.01 });
      const content = [{ type: 'text' as const, text }, ...calls];
      add(0, { type: 'reply', step: ++steps, model: 'a/b', content, stop: 'end', usage, durationMs: took });
    },
    start: (after: number, callId: string) => add(after, { type: 'tool_started', callId, readOnly: true }),
    finish: (after: number, callId: string, output?: string) => add(after, resulted(callId, output)),
  };
}

export function timelineFrom(events: SessionEvent[], child: SessionEvent[] = [], now?: number) {
  const cost = costFold.initial();
  for (const event of events) costFold.apply(cost, event);
  return timelineOf({ events, subagentEvents: () => child, cost: cost.total, now });
}

/** Two turns an hour apart, with most kinds of row. */
export function busyEvents() {
  const s = story();
  s.turn(0, 'Fix the cart.');
  s.request(40);
  s.add(100, { type: 'retry', attempt: 1, delayMs: 500, reason: 'Overloaded' });
  s.add(500, { type: 'copy_updated', mirror: '0'.repeat(64) });
  s.step(1000, 'Looking.', ['ls', 'npm test']);
  s.start(20, 'ls');
  s.start(0, 'npm test');
  s.finish(100, 'ls', 'cart.js');
  s.add(0, { type: 'connection', host: 'example.test', port: 443, verdict: 'denied', sent: 0, received: 0 });
  s.add(200, { type: 'tool_result', callId: 'npm test', status: 'error', content: [], durationMs: 300 });
  s.add(5, { type: 'turn_ended', outcome: 'done' });

  s.turn(3_600_000, 'Go on.');
  const usage = { inputTokens: 700, cacheReadTokens: 560, cacheWriteTokens: 0, outputTokens: 20 };
  s.request(0, 'summary');
  s.add(400, { type: 'spend', model: 'a/b', purpose: 'summary', usage, usd: 0.002 });
  s.add(0, {
    type: 'compacted',
    reason: 'full',
    items: [],
    summary: 'So far.',
    kept: '',
    tokensBefore: 9,
    tokensAfter: 4,
  });
  s.step(200, 'Delegating.', ['delegate'], 400);
  s.start(0, 'delegate');
  s.add(0, { type: 'agent_started', agentId: 'a1', callId: 'delegate', step: 2, kind: 'fresh', task: 'Find it' });
  const child = story(s.now());
  child.step(300, 'Searching.', ['grep total'], 700);
  child.start(0, 'grep total');
  child.finish(50, 'grep total', 'a needle');
  s.add(310, { type: 'spend', model: 'a/b', purpose: 'subagent', usage, usd: 0.003 });
  s.add(50, { type: 'agent_ended', agentId: 'a1', outcome: 'done', summary: 'Found.' });
  s.finish(0, 'delegate');
  s.add(0, { type: 'turn_ended', outcome: 'done' });
  return { events: s.events, child: child.events.filter(({ type }) => type !== 'spend') };
}

export function busySession() {
  const { events, child } = busyEvents();
  return timelineFrom(events, child);
}

export function longSession(steps: number) {
  const s = story();
  s.turn(0, 'A long task.');
  for (let step = 1; step <= steps; step++) {
    s.step(900 + ((step * 37) % 800), `Part ${step}.`, [`make ${step}`], 3000 + (step % 700) * 200);
    s.start(5, `make ${step}`);
    s.finish((step * 91) % 1500, `make ${step}`, `output-${step}-end`);
  }
  return s;
}
