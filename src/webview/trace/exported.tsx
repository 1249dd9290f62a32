import { render } from 'preact';
import { exportedBody, searchSpans, type ExportedTrace } from '../../harness/protocol/timeline';
import type { TimelineReader } from './timeline/details';
import { TimelineView } from './timeline/view';
import '../../../media/panel.css';
import '../../../media/timeline.css';
import '../../../media/trace-export.css';

const data = document.getElementById('trace')?.textContent ?? '';
const { title, sessionId, spans, totals, texts, requests } = JSON.parse(data) as ExportedTrace;
const textOf = (key: string): string => texts[key] ?? '';

const reader: TimelineReader = {
  search: (query) => Promise.resolve(searchSpans(spans, textOf, query)),
  text: (key) => Promise.resolve(textOf(key)),
  request({ key, request = 0 }) {
    const body = exportedBody(requests[/^(.*)#/.exec(key)?.[1] ?? ''] ?? {}, request);
    if (body === undefined) return 'This request builds on one that the log does not hold.';
    try {
      return JSON.stringify(JSON.parse(body), null, 2);
    } catch {
      // Redaction can cut through an escape, which leaves the body invalid as JSON.
      return body;
    }
  },
};

document.title = `Belay trace: ${title}`;
render(
  <main class="exported">
    <header>
      <h1>{title}</h1>
      <p>Belay session {sessionId}. Known secrets are redacted, and images are left out.</p>
    </header>
    <TimelineView spans={spans} totals={totals} reader={reader} />
  </main>,
  document.body.appendChild(document.createElement('div')),
);
