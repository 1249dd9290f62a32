import assert from 'node:assert/strict';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { Problem } from '../../src/base/problem';
import { conversationFold, messagesOf } from '../../src/harness/agent/context/conversation';
import { inspect } from '../../src/harness/analysis/inspect/inspect';
import { scriptOf } from '../../src/harness/analysis/replay/script';
import { diagnose } from '../../src/harness/analysis/score/diagnose';
import { spansOfTurn } from '../../src/harness/analysis/telemetry/spans';
import { timelineOf } from '../../src/harness/analysis/timeline/timeline';
import { talliesFold } from '../../src/harness/llm/budget/ledger';
import { toPrompt } from '../../src/harness/llm/providers/prompt';
import { costFold } from '../../src/harness/protocol/cost';
import { describeEvent } from '../../src/harness/protocol/presenter';
import { BlobStore } from '../../src/harness/store/blobs';
import { EventLog } from '../../src/harness/store/event-log';
import { overviewFold } from '../../src/harness/store/overview';
import { recordRequest, requestBody } from '../../src/harness/store/request-bodies';
import { workspaceFold } from '../../src/harness/workspace/state/folds';
import { emptyTranscript, withEvent } from '../../src/webview/transcript/transcript';
import { busyEvents } from '../harness/analysis/timeline/stories';
import { tempFolder } from '../support/folders';
import { orRefusal, type Law } from './law';
import { mutatedFields, mutatedOrder, mutatedText } from './mutate';

const stored = readFileSync(join(__dirname, '../fixtures/store-1/sessions/f61876fc20/log.jsonl'), 'utf8');
const released = stored
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));
const busy = busyEvents();
const samples = fc.constantFrom<any[]>(released, busy.events);

const asLines = (events: unknown[]) => events.map((event) => `${JSON.stringify(event)}\n`).join('');
/** So that the reader takes a shuffled log for a sound one, and the folds get to see it. */
const renumbered = (events: any[]) =>
  events.map((event, index) => ({ ...event, id: index + 1, parent: index || null }));
const damagedLogs = fc.oneof(
  mutatedFields(mutatedOrder(samples)).map(asLines),
  mutatedFields(mutatedOrder(samples).map(renumbered)).map(asLines),
  mutatedText(samples.map(asLines), ['{', '}', '[', '"', '\\', '9']),
);

/** Runs `work` with a function that reads a log of this text from the disk. */
export async function withLogFile(text: string, work: (open: () => EventLog) => unknown): Promise<void> {
  const home = tempFolder();
  const file = join(home, 'log.jsonl');
  const opened: EventLog[] = [];
  writeFileSync(file, text);
  try {
    await work(() => {
      const log = new EventLog(file, new BlobStore(home));
      opened.push(log);
      log.beginWriting();
      return log;
    });
  } finally {
    for (const log of opened) log.endWriting();
    rmSync(home, { recursive: true });
  }
}

function viewsOf(log: EventLog): (() => unknown)[] {
  const { branch: events, all: history } = log;
  const subagentEvents = () => busy.child;
  const firstSettings = { model: 'compat/scripted', image: 'none', maxSteps: 1 };
  const request = { system: '', tools: [], cacheKey: '', loadImage: () => Buffer.alloc(0) };
  return [
    () => [log.fold(workspaceFold), log.fold(overviewFold), log.fold(talliesFold)],
    () =>
      toPrompt(
        { ...request, messages: messagesOf(log.fold(conversationFold)) },
        { reasoning: false, images: new Set() },
      ),
    () => timelineOf({ events, history, subagentEvents, cost: log.fold(costFold).total }),
    () => diagnose(events),
    () => inspect(events, {}),
    () => scriptOf({ events: history, subagentEvents, allowedHosts: [] }),
    () => spansOfTurn({ sessionId: 'a', branch: events, firstSettings, subagentEvents, redact: (text) => text }),
    () => events.reduce(withEvent, emptyTranscript),
    () => history.map(describeEvent),
    ...[1, 2, 3, 4].map((number) => () => requestBody(log, number)),
  ];
}

const body = fc
  .array(fc.constantFrom('a', 'ab', '😀', '😁', '"', '\n', 'x'.repeat(70_000)))
  .map((parts) => parts.join(''));
const requests = fc.array(fc.tuple(body, fc.constantFrom(undefined, undefined, 'judge' as const), fc.boolean()));
const kept = fc.constantFrom(0, 1, 10, 1e9);

export const logLaws: Law[] = [
  {
    name: 'log: over a damaged one, each fold, the timeline and the score give a value or a Problem',
    quickRuns: 30,
    property: fc.asyncProperty(damagedLogs, (text) =>
      withLogFile(text, async (open) => {
        const log = await orRefusal(Problem, open);
        if (log instanceof EventLog) for (const view of viewsOf(log)) await orRefusal(Problem, view);
      }),
    ),
  },
  {
    name: 'log: what is appended to a damaged one is read back, and nothing that was read is lost',
    quickRuns: 15,
    property: fc.asyncProperty(damagedLogs, (text) =>
      withLogFile(text, async (open) => {
        const log = await orRefusal(Problem, open);
        if (log instanceof Problem) return;
        recordRequest(log, '{"model":"after the damage"}');
        const reread = open();
        assert.deepEqual([reread.all, reread.branch], [log.all, log.branch]);
        const last = reread.all.at(-1)!;
        assert.equal(last.type === 'request' && requestBody(reread, last.number), '{"model":"after the damage"}');
      }),
    ),
  },
  {
    name: 'log: each request is read back as it was sent',
    quickRuns: 10,
    property: fc.asyncProperty(requests, (sent) =>
      withLogFile('', (open) => {
        let log = open();
        for (const [text, purpose, reopens] of sent) recordRequest((log = reopens ? open() : log), text, purpose);
        const reread = open();
        for (const [index, [text]] of sent.entries()) assert.ok(requestBody(reread, index + 1) === text);
      }),
    ),
  },
  {
    name: 'log: no chain of splices gives a request that is longer than all that they insert',
    quickRuns: 10,
    property: fc.asyncProperty(fc.array(fc.tuple(kept, kept), { maxLength: 16 }), (splices) => {
      const events = [[0, 0], ...splices].map(([keepStart, keepEnd], index) => {
        return { type: 'request', at: 1, number: index + 1, keepStart, insert: '0123456789', keepEnd };
      });
      return withLogFile(asLines(renumbered(events)), async (open) => {
        const text = await orRefusal(Problem, () => requestBody(open(), events.length));
        assert.ok(text instanceof Problem || text.length <= 10 * events.length);
      });
    }),
  },
];
