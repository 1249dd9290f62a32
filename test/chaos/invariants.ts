import assert from 'node:assert/strict';
import type { Session } from '../../src/harness/harness';
import { textOf } from '../../src/harness/protocol/content';
import type { SessionEvent } from '../../src/harness/protocol/events';
import type { BelayResult } from '../support/cli';
import { eventsOf } from '../support/scenario';
import type { ScriptedModel } from '../support/scripted-model';
import type { Blow } from './plan';

/** What was seen from outside Belay. A call's id is also the name of the file that it makes. */
export interface Witnessed {
  /** One entry for each time that a command began. */
  begun: string[];
  /** The calls of replies that did not arrive whole. */
  spoiled: Set<string>;
  printed: SessionEvent[];
  volumeRemovals: number;
}

/** A process may fail only for a blow that it took itself, and then names the cause. */
export function checkEnding({ status, stderr }: BelayResult, events: SessionEvent[], blows: Blow[]): void {
  assert.doesNotMatch(stderr, /^\s+at .+:\d+/m, 'belay crashed');
  if (status === 0) return;
  assert.notDeepEqual(blows, [], 'belay failed with no blow against it');
  if (status === null) return assert.match(blows.join(), /kill -9|Stop/);
  if (status === 130) return assert.ok(blows.includes('Stop'));
  assert.match(blows.join(), /container|volume|engine/);
  assert.match(String(eventsOf(events, 'turn_ended').at(-1)?.problem?.code), /^(sandbox_failed|engine_\w+)$/);
}

export async function checkInvariants(session: Session, model: ScriptedModel, seen: Witnessed): Promise<void> {
  assert.deepEqual(session.damage, []);
  const logged = new Map(session.events.map(({ id, type, at }) => [id, [type, at]]));
  for (const { id, type, at } of seen.printed) assert.deepEqual(logged.get(id), [type, at], `event ${id} is lost`);
  checkRequests(session, model);
  checkCalls(session.events, seen);
  await checkFiles(session, seen);
}

function checkRequests(session: Session, { requests, refused }: ScriptedModel): void {
  assert.deepEqual(refused, [], 'a request was invalid');
  assert.equal(eventsOf(session.events, 'epoch').length, 1);
  const bodies = eventsOf(session.events, 'request').map(({ number }) => session.requestBody(number));
  for (const [index, request] of requests.entries()) {
    assert.ok(bodies.includes(request.raw), `request ${index + 1} is not in the log`);
    const earlier = requests[index - 1];
    if (!earlier) continue;
    // A user's message that got no reply is joined with the next one.
    const kept = request.messages
      .slice(0, earlier.messages.length)
      .map((message, at, { length }) =>
        at === length - 1 && message.role === 'user'
          ? { ...message, text: message.text.slice(0, earlier.messages[at]!.text.length) }
          : message,
      );
    assert.deepEqual(
      [request.system, request.body.tools, kept],
      [earlier.system, earlier.body.tools, earlier.messages],
      `request ${index + 1} does not extend the one before`,
    );
  }
}

function checkCalls(events: readonly SessionEvent[], { begun, spoiled }: Witnessed): void {
  assert.deepEqual(begun, [...new Set(begun)], 'a call ran twice');
  const calls = eventsOf(events, 'reply').flatMap(({ content }) =>
    content.flatMap((block) => (block.type === 'tool_call' ? [block.id] : [])),
  );
  const results = eventsOf(events, 'tool_result');
  assert.deepEqual(results.map(({ callId }) => callId).sort(), calls.sort(), 'a call has no result, or two');
  for (const name of begun) {
    assert.ok(!spoiled.has(name), `${name} ran, though its reply did not arrive whole`);
    const status = results.find(({ callId }) => callId === name)?.status;
    assert.ok(status !== undefined && status !== 'not_run', `${name} ran, and is reported as ${status}`);
  }
}

async function checkFiles(session: Session, { begun, volumeRemovals }: Witnessed): Promise<void> {
  const { events } = session;
  const { files, conflicts } = await session.review();
  assert.deepEqual(conflicts, []);
  const pending = files.map(({ path }) => path);
  const strays = pending.filter((path) => path !== 'notes.txt' && !begun.includes(path));
  assert.deepEqual(strays, [], 'a change is pending that no command made');
  const notes = [...(await session.patch()).toString().matchAll(/^\+(work-.*)$/gm)].map(([, name]) => name!);
  const inOrder = begun.filter((name) => notes.includes(name));
  assert.deepEqual(notes, inOrder, 'lines were repeated or moved');
  const isKept = (name: string): boolean => pending.includes(name) && (name === 'notes.txt' || notes.includes(name));

  for (const { id, changed } of eventsOf(events, 'checkpoint'))
    for (const path of changed.paths) assert.ok(isKept(path), `checkpoint ${id} has lost ${path}`);

  const succeeded = eventsOf(events, 'tool_result').filter(({ content }) => /^finished /m.test(textOf(content)));
  const lost = succeeded.filter(({ callId }) => !isKept(callId));
  assert.ok(lost.length <= volumeRemovals, `the work of ${lost.map(({ callId }) => callId).join()} is lost`);
  for (const { id, callId } of lost) {
    const next = events.find(
      (event) =>
        event.id > id && (event.type === 'tool_started' || (event.type === 'note' && /was lost/.test(event.text))),
    );
    assert.equal(next?.type, 'note', `the model was not told that the work of ${callId} is lost`);
  }
  const inSandbox = textOf(succeeded.at(-1)!.content).match(/^(start|work-.*)$/gm);
  assert.deepEqual(inSandbox, ['start', ...notes], 'the sandbox and the pending changes differ');
}
