import type { EventLog, Fold } from './event-log';

const noticesFold: Fold<Set<string>> = {
  followsBranch: true,
  initial: () => new Set(),
  apply(texts, event) {
    if (event.type === 'notice') texts.add(event.text);
  },
};

/** Tells the user of each, unless the branch already has. The log holds redacted texts, so those are compared. */
export function warnOnce(log: EventLog, warnings: string[]): void {
  for (const text of warnings) {
    const notice = log.redact({ type: 'notice', level: 'warning', text });
    if (!log.fold(noticesFold).has(notice.text)) log.append(notice);
  }
}
