import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { writePrivateFile } from '../../../base/files/write-file';
import { messageOf, Problem } from '../../../base/problem';
import { MAX_SEARCHED_BYTES } from '../../environment/secrets';
import { ownEvents } from '../../features/subagents/child-log';
import { textOf } from '../../protocol/content';
import { costFold } from '../../protocol/cost';
import type { SessionEvent } from '../../protocol/events';
import { isWithheld } from '../../protocol/review';
import type { ExportedRequest, ExportedTrace } from '../../protocol/timeline';
import { formatBytes } from '../../protocol/wording';
import type { EventLog } from '../../store/event-log';
import { readLive } from '../../workspace/live/read-live';
import { secretsInFile, secretsInMessage } from '../../workspace/secrets/find-secrets';
import { Redactor, type Secret } from '../../workspace/secrets/redactor';
import { timelineOf } from './timeline';

const MAX_CHARACTERS = 256 * 1024 * 1024;
/** The fields that decide a row's kind and state. They hold fixed words, which redaction must not change. */
const KEYWORD = /^(type|status|outcome|verdict|purpose|stop|unfinished|scope)$/;

/**
 * Where a request's body can safely be split. A quote after `,{` is not escaped, so it starts or ends a JSON string,
 * and no secret can span it.
 */
const EDGE = /(?<=,\{)(?=")/;
const BEFORE_EDGE = 2;
/** Matches base64 data. Images are left out, because they may show a secret and cannot be searched for one. */
const BINARY = /(?<="data":"|;base64,)[A-Za-z0-9+/=]{64,}/g;

export interface ExportSource {
  sessionId: string;
  log: EventLog;
  childLog(agentId: string): EventLog;
  secrets: Secret[];
  /** The folder of the built page. */
  assets: string;
}

/** Writes the timeline as one self-contained HTML file. */
export async function exportTrace(source: ExportSource, file: string): Promise<void> {
  const trace = exportedTrace(source);
  const asset = (name: string): Promise<string> => readFile(join(source.assets, name), 'utf8');
  const html = pageOf(trace, await asset('trace-export.js'), await asset('trace-export.css'));
  try {
    writePrivateFile(file, html);
  } catch (error) {
    const nextStep = 'Choose a file in a folder that you can write to.';
    throw new Problem('usage', `Belay could not write the trace: ${messageOf(error)}`, nextStep);
  }
}

function exportedTrace(source: ExportSource): ExportedTrace {
  const { sessionId, log } = source;
  const secrets = [...source.secrets, ...log.all.flatMap(secretsNamedIn), ...secretsWithheld(log.all)];
  // A call's arguments are JSON inside the request's JSON, so there a secret is escaped twice.
  const escaped = secrets.flatMap(([name, value]) =>
    value.split(/[\r\n]+/).map((line): Secret => [name, JSON.stringify(line).slice(1, -1)]),
  );
  const redactor = new Redactor([...secrets, ...escaped]);
  let characters = 0;
  const redact = (text: string): string => {
    if ((characters += text.length) <= MAX_CHARACTERS) return redactor.redact(text);
    const message = `This session has more than ${formatBytes(MAX_CHARACTERS)} of text, which is too much for one page.`;
    throw new Problem('usage', message, `Read it with "Belay: Show Trace" (in a terminal: belay trace ${sessionId}).`);
  };
  // Events are redacted before the timeline cuts their titles, because half a secret would not be recognised.
  const cleaned = (events: SessionEvent[]): SessionEvent[] =>
    events.map((event) => (event.type === 'request' ? event : redactAll(event, redact)));

  const requests: ExportedTrace['requests'] = { '': exportRequests(log.all, redact) };
  const timeline = timelineOf({
    events: cleaned(log.branch),
    history: log.all,
    cost: log.fold(costFold).total,
    subagentEvents(agentId) {
      const child = source.childLog(agentId);
      requests[agentId] = exportRequests(child.all, redact);
      return cleaned(ownEvents(child));
    },
  });
  const { spans, totals } = timeline;
  const name = log.all.findLast((event) => event.type === 'renamed')?.title;
  const title = name ? redact(name) : (spans.find(({ kind }) => kind === 'message')?.title ?? 'Empty session');
  const texts = Object.fromEntries(spans.map(({ key }) => [key, timeline.textOf(key)]));
  return { title, sessionId, spans, totals, texts, requests };
}

function secretsNamedIn(event: SessionEvent): Secret[] {
  return event.type === 'user_message' ? secretsInMessage(textOf(event.content)) : [];
}

/** The secrets in withheld files. The session never read them, but they may also be in other files or in a message. */
function secretsWithheld(events: readonly SessionEvent[]): Secret[] {
  const root = events.find((event) => event.type === 'session')?.root;
  const skipped = events.findLast((event) => event.type === 'synced')?.skipped ?? [];
  return skipped.filter(isWithheld).flatMap(({ path }) => {
    const live = root === undefined ? undefined : readLive(root, path);
    const isSmall = live?.is === 'file' && live.bytes.length <= MAX_SEARCHED_BYTES;
    return isSmall ? secretsInFile(path, live.bytes.toString().replaceAll('\0', '')) : [];
  });
}

function redactAll<Value>(value: Value, redact: (text: string) => string): Value {
  if (typeof value === 'string') return redact(value) as Value;
  if (Array.isArray(value)) return value.map((item: unknown) => redactAll(item, redact)) as Value;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [key, KEYWORD.test(key) ? field : redactAll(field, redact)]),
  ) as Value;
}

/**
 * Builds the page. The session's text appears only in the JSON, with every `<` escaped so that it cannot end the script
 * tag. The Content Security Policy allows only this script and this style.
 */
function pageOf(trace: ExportedTrace, script: string, style: string): string {
  const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
  const policy = `default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}; base-uri 'none'; form-action 'none'`;
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Belay trace</title>
<style>${style}</style>
</head>
<body>
<noscript>This trace needs JavaScript. It loads nothing from the network.</noscript>
<script type="application/json" id="trace">${JSON.stringify(trace).replaceAll('<', '\\u003c')}</script>
<script>${script}</script>
</body>
</html>
`;
}

/**
 * Redacts the requests for export. The log stores each as a difference from an earlier request, cut at any character,
 * even inside a secret. So this splits the bodies again at the edges of JSON strings, and redacts each piece whole. A
 * piece that several requests share is redacted only once.
 */
export function exportRequests(
  events: readonly SessionEvent[],
  redact: (text: string) => string,
): Record<number, ExportedRequest> {
  const exported: Record<number, ExportedRequest> = {};
  // A request is always stored relative to the newest request of some purpose, so only those are kept here.
  const newest = new Map<string | undefined, { number: number; pieces: string[] }>();
  for (const event of events) {
    if (event.type !== 'request') continue;
    const { number, keepStart, insert, keepEnd, from = number - 1 } = event;
    const base = keepStart + keepEnd === 0 ? [] : [...newest.values()].find((each) => each.number === from)?.pieces;
    if (!base) continue;
    const head = wholePieces(base, keepStart - 1, 0);
    const tail = wholePieces(base, keepEnd - BEFORE_EDGE, -1);
    const between = base.slice(head.count, base.length - tail.count).join('');
    const ending = between.slice(between.length - (keepEnd - tail.length));
    const fresh = (between.slice(0, keepStart - head.length) + insert + ending).split(EDGE);
    const pieces = base.slice(0, head.count).concat(fresh, base.slice(base.length - tail.count));
    newest.set(event.purpose, { number, pieces });
    const cleaned = fresh.map((piece) => redact(piece.replace(BINARY, '[left out]')));
    exported[number] = { from, keepStart: head.count, insert: cleaned, keepEnd: tail.count };
  }
  return exported;
}

/** Counts the whole pieces that fit in `maxLength` characters, from the start (`first` is 0) or the end (-1). */
function wholePieces(pieces: string[], maxLength: number, first: 0 | -1): { count: number; length: number } {
  let [count, length] = [0, 0];
  for (; count < pieces.length; count++) {
    const next = pieces.at(first === 0 ? count : -1 - count)?.length ?? 0;
    if (length + next > maxLength) break;
    length += next;
  }
  return { count, length };
}
