import { hashBytes } from '../../../base/files/entry';
import type { EventOf, SessionEvent } from '../../protocol/events';
import type { FileChange, Hunk, Judgement } from '../../protocol/review';

type Anchor = NonNullable<Judgement['findings'][number]['hunk']>;

/** Identifies the hunk of a finding by its content, because a hunk's id changes when a hunk above it is accepted. */
export function anchorOf(file: FileChange, hunk: Hunk): Anchor {
  const hash = contentHash(file, hunk);
  const twins = file.hunks.some((other) => other !== hunk && contentHash(file, other) === hash);
  return { hash, oldStart: hunk.oldStart, newStart: hunk.newStart, twins };
}

export function lastVerdict(branch: readonly SessionEvent[]): EventOf<'judged'> | undefined {
  return branch.findLast((event): event is EventOf<'judged'> => event.type === 'judged' && event.failure === undefined);
}

/** Attaches the findings of the judge's newest verdict to their hunks, where those are still pending. */
export function withFindings(files: FileChange[], branch: readonly SessionEvent[]): FileChange[] {
  const all = lastVerdict(branch)?.findings ?? [];
  return files.map((file) => {
    const ofFile = all.filter(({ path }) => path === file.path);
    if (ofFile.length === 0) return file;
    const hunks = file.hunks.map((hunk) => {
      const findings = ofFile
        .filter((finding) => finding.hunk && isAt(finding.hunk, file, hunk))
        .map(({ severity, text }) => ({ severity, text }));
      return findings.length > 0 ? { ...hunk, findings } : hunk;
    });
    return { ...file, hunks };
  });
}

/**
 * Of two identical hunks, the position tells which is meant. An accept keeps the other hunks' `newStart`, and a
 * rejection their `oldStart`, so either may match.
 */
function isAt({ hash, twins, oldStart, newStart }: Anchor, file: FileChange, hunk: Hunk): boolean {
  return hash === contentHash(file, hunk) && (!twins || oldStart === hunk.oldStart || newStart === hunk.newStart);
}

function contentHash({ after }: FileChange, { kind, text, oldLines, newLines }: Hunk): string {
  return hashBytes(JSON.stringify([kind, text, oldLines, newLines, kind === 'file' && after?.hash]));
}
