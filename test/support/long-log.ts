import { createHash, randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { EventBody } from '../../src/harness/protocol/events';
import type { Settings } from '../../src/harness/protocol/settings';
import { openStore, storePaths } from '../../src/harness/store/home';

const EVENTS_PER_STEP = 5;

/** Stores a finished session of `count` events, at 5 KB each on average. Its last reply is `lastWords`. */
export function storeLongSession(
  home: string,
  root: string,
  settings: Settings,
  count: number,
  lastWords: string,
): string {
  const sessionId = randomBytes(5).toString('hex');
  const { model } = settings;
  const usage = { inputTokens: 3000, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 50 };
  const reply = { type: 'reply', model, stop: 'end', durationMs: 900 } as const;
  const bodies: EventBody[] = [
    { type: 'session', version: 1, sessionId, root },
    { type: 'settings', settings },
    { type: 'turn_started' },
    { type: 'user_message', content: [{ type: 'text', text: 'Read every module.' }] },
  ];
  let step = 1;
  for (; bodies.length + EVENTS_PER_STEP + 1 <= count; step++) {
    const callId = `call_${step}`;
    const output = `export const digest = '${createHash('sha256').update(callId).digest('hex')}';\n`.repeat(130);
    const text = `Module ${step} is **fine**; see \`src/cart.js:3\`.\n\n\`\`\`js\nconst next = load(${step});\n\`\`\``;
    const call = { type: 'tool_call', id: callId, name: 'read', arguments: `{"path":"src/m${step}.js"}` } as const;
    bodies.push(
      { type: 'request', number: step, keepStart: 0, insert: JSON.stringify(output), keepEnd: 0 },
      { type: 'spend', model, purpose: 'main', usage },
      { ...reply, step, content: [{ type: 'text', text }, call] },
      { type: 'tool_started', callId, readOnly: true },
      { type: 'tool_result', callId, status: 'ok', content: [{ type: 'text', text: output }], durationMs: 4 },
    );
  }
  bodies.push(
    { ...reply, step, content: [{ type: 'text', text: lastWords }] },
    { type: 'turn_ended', outcome: 'done' },
  );
  const lines = bodies.map((body, index) =>
    JSON.stringify({ id: index + 1, parent: index || null, at: Date.now(), ...body }),
  );
  openStore(home);
  const file = storePaths.log(home, sessionId);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `${lines.join('\n')}\n`);
  return sessionId;
}
