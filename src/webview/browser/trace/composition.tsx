import type { VNode } from 'preact';
import { partKindSchema, type Part, type PartKind } from '../../../harness/protocol/inspection';

const NAMES: Record<PartKind, string> = {
  tool: 'Tools',
  system: 'System text',
  summary: 'Summary',
  user: 'Your messages',
  note: 'Notes from Belay',
  reply: 'Replies',
  result: 'Tool results',
};

/** What fills the request, as one bar. */
export function Composition({ parts }: { parts: Part[] }): VNode {
  const total = tokensIn(parts);
  const shares = partKindSchema.options
    .map((kind) => ({ kind, share: (100 * tokensIn(parts.filter((part) => part.kind === kind))) / total }))
    .filter(({ share }) => share > 0);
  return (
    <div class="composition">
      <div class="bar" aria-hidden="true">
        {shares.map(({ kind, share }) => (
          <span key={kind} class={kind} style={{ flexGrow: share }} title={NAMES[kind]} />
        ))}
      </div>
      <ul aria-label="Share of the tokens">
        {shares.map(({ kind, share }) => (
          <li key={kind} class={kind}>
            {NAMES[kind]} <span class="quiet">{share < 1 ? '<1' : Math.round(share)}%</span>
          </li>
        ))}
      </ul>
    </div>
  );
}

export function tokensIn(parts: Part[]): number {
  return parts.reduce((sum, { tokens }) => sum + tokens, 0);
}
