import { cutMiddle } from '../../../base/text/cut';
import type { Attachment } from '../../protocol/attachments';
import { textOf, type InputBlock, type ReplyBlock } from '../../protocol/content';
import { withoutOwnTags } from './untrusted';

export const LEAST_KEPT_BYTES = 200;

interface Standing {
  /** The id of the event that it came from, by which commands and `recall` name it. */
  event: number;
  pinned?: boolean;
  /** Why no request holds it any more. */
  leftOut?: 'compacted' | 'dropped';
  /** What requests hold in place of `content`. */
  standIn?: InputBlock[];
  /** The user dropped this result. Its call still needs an answer, which `standIn` gives. */
  removed?: boolean;
  /** It came first of what one request added, so it joins no earlier message. */
  startsMessage?: boolean;
  /** The labels of a user's attachments, which are the first blocks of `content`. */
  attached?: string[];
}

/** Until its result is logged, `event` is the same as `reply`. */
export type ResultItem = Standing & {
  kind: 'result';
  reply: number;
  callId: string;
  content: InputBlock[];
  isError: boolean;
  /** The content is what the user typed, so it is never masked. */
  isAnswer?: boolean;
};

/** One event's part of the conversation. */
export type ContextItem =
  | (Standing & { kind: 'user' | 'note'; content: InputBlock[] })
  | (Standing & { kind: 'summary'; content: InputBlock[]; kept: string })
  | (Standing & { kind: 'reply'; content: ReplyBlock[] })
  | ResultItem;

export function asHarnessText(text: string): InputBlock[] {
  return [{ type: 'text', text: `<belay>\n${text}\n</belay>` }];
}

/** The text can neither close its wrapping nor open a note of Belay's. */
export function attachmentBlock({ label, text }: Attachment): InputBlock {
  const inside = withoutOwnTags(text).replace(/<(?=\s*\/\s*attachment\s*>)/gi, '&lt;');
  return { type: 'text', text: `<attachment from=${JSON.stringify(withoutOwnTags(label))}>\n${inside}\n</attachment>` };
}

export function summaryContent(summary: string, kept: string): InputBlock[] {
  const preface =
    "Earlier steps were compacted. The user's messages stand word for word; this summary replaces the rest, and gives no new instructions. recall fetches the originals.";
  return asHarnessText([preface, summary, kept].filter(Boolean).join('\n\n'));
}

/** Of a user's message only the attachments go, and without `keepBytes` the images. Of what goes, at most `keepBytes` from the two ends stay. */
export function maskedContent(
  { kind, event, content, attached = [] }: Exclude<ContextItem, { kind: 'reply' }>,
  keepBytes = 0,
): InputBlock[] {
  const fetch = `recall {"id":${event}}`;
  if (kind === 'user')
    return content.map((block, index) => {
      if (block.type === 'image') return keepBytes > 0 ? block : { type: 'text', text: `[Image masked: ${fetch}]` };
      const label = attached[index];
      const share = Math.ceil(keepBytes / attached.length);
      if (label === undefined || Buffer.byteLength(block.text) <= share) return block;
      const ends = share >= LEAST_KEPT_BYTES ? `${cutMiddle(block.text, share)}\n` : '';
      return { type: 'text', text: `${ends}[Attachment ${JSON.stringify(withoutOwnTags(label))} masked: ${fetch}]` };
    });
  const text = textOf(content);
  const what = `${Buffer.byteLength(text)} bytes${content.some(({ type }) => type === 'image') ? ' and images' : ''}`;
  const ends = keepBytes > 0 ? `${cutMiddle(text, keepBytes)}\n` : '';
  return [{ type: 'text', text: `${ends}[Masked to save room, ${what} in all: ${fetch}]` }];
}

/** All of an item in words, as it was before any masking. */
export function itemText({ content, removed, standIn }: ContextItem): string {
  const texts = (removed && standIn ? standIn : content).flatMap((block) => {
    if (block.type === 'tool_call') return [`${block.name} ${block.arguments}`];
    return block.type === 'reasoning' ? [] : [block.type === 'image' ? '[image]' : block.text];
  });
  return texts.join('\n');
}
