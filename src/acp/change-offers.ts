import { randomUUID } from 'node:crypto';
import type { PermissionOption } from '@agentclientprotocol/sdk';
import { Problem, toProblem } from '../base/problem';
import { spellOut } from '../base/text/hidden';
import type { Session } from '../harness/harness';
import type { FileChange } from '../harness/protocol/review';
import { formatList, pluralize } from '../harness/protocol/wording';
import { batchesOf, contentOf } from './change-cards';
import type { Screen } from './screen';

const ACCEPT: PermissionOption = { optionId: 'accept', name: 'Accept', kind: 'allow_once' };
/** A client that refuses by kind takes the first `reject_once`, so that one loses nothing. */
const REFUSALS: PermissionOption[] = [
  { optionId: 'later', name: 'Leave for Later', kind: 'reject_once' },
  { optionId: 'reject', name: 'Reject', kind: 'reject_once' },
];
const ONE_BY_ONE: PermissionOption = { optionId: 'each', name: 'Decide File by File', kind: 'reject_once' };

/**
 * Puts pending changes to the client. A decision covers the hunks that a request showed, and no other. A client may
 * answer requests with nobody looking, so a request offers Accept only where the session would accept automatically.
 * For the rest, flagged files included, the user has to send a message.
 */
export class ChangeOffers {
  /** By path, what was left for later, as it was shown. */
  private readonly left = new Map<string, FileChange>();

  constructor(
    private readonly session: Session,
    private readonly screen: Screen,
  ) {}

  /** With `unfinished`, the user has asked for the changes, however their turn ended. */
  async offerAll(signal: AbortSignal, { unfinished = false } = {}): Promise<void> {
    const { session, screen } = this;
    const isProven = (): Promise<boolean> => this.isProven(unfinished, signal);
    // Only a person chooses to go file by file.
    let isWatched = false;
    const mayAccept = (await session.review()).files.length === 0 || (await isProven());
    const { files, conflicts } = await session.review();
    const queue = batchesOf(files);
    for (let batch = queue.shift(); batch && !signal.aborted; batch = queue.shift()) {
      const choice = await this.offer(
        batch,
        signal,
        isWatched ? () => Promise.resolve(true) : mayAccept ? isProven : undefined,
      );
      isWatched ||= choice === 'each';
      if (choice === 'each') queue.unshift(...batch.map((file) => [file]));
      // A client that looks for a way to allow finds none in a flagged file's request, and may then choose nothing.
      if (choice === undefined && mayAccept && !batch[0]?.flag) break;
    }
    const pending = files.length > 0 ? (await session.review()).files : [];
    if (pending.length > 0) screen.say(`Still pending: ${pluralize(pending.length, 'file')}. Send /review to decide.`);
    if (!mayAccept && pending.some(({ flag }) => !flag)) screen.say('To accept them all the same, send /accept.');
    if (pending.some(({ flag }) => flag)) screen.say('To accept a flagged file, send /accept and its path.');
    if (conflicts.length > 0)
      screen.say(
        `Changes in your folder displaced ${pluralize(conflicts.length, 'change')}. See: belay status ${session.id}`,
      );
  }

  async acceptNamed(path: string): Promise<void> {
    const files = [...this.left].flatMap(([name, file]) =>
      (path === '' ? !file.flag : name === spellOut(path)) ? file : [],
    );
    if (files.length === 0)
      throw new Problem(
        'usage',
        path === ''
          ? 'No file that you left for later can be accepted without its name.'
          : `"${path}" is not a file that you were shown and left for later.`,
        "Send /review, then /accept with one path from the project's root.",
      );
    if (await this.decide('accept', files)) this.screen.say('Accepted.');
  }

  private async isProven(unfinished: boolean, signal: AbortSignal): Promise<boolean> {
    const { session, screen } = this;
    const stop = (): void => void session.execute({ type: 'stop', checksOnly: true });
    signal.addEventListener('abort', stop);
    try {
      const { held } = await session.execute({ type: 'auto_accept', dryRun: true, unfinished });
      // A request covers all but the flagged files, so just that must be what was checked.
      return held.every(({ why }) => why === 'flagged');
    } catch (error) {
      if (!signal.aborted) screen.say(toProblem(error).message);
      return false;
    } finally {
      signal.removeEventListener('abort', stop);
    }
  }

  /** Accept is offered only with `stillHolds`, since files can change while the request is open. */
  private async offer(
    batch: FileChange[],
    signal: AbortSignal,
    stillHolds?: () => Promise<boolean>,
  ): Promise<string | undefined> {
    const { session, screen } = this;
    const toolCallId = `review:${randomUUID()}`;
    const subject = formatList(batch.map(({ path }) => path));
    const isFlagged = batch.some(({ flag }) => flag);
    const card = {
      toolCallId,
      title: `${isFlagged ? 'Keep the flagged' : stillHolds ? 'Accept the' : 'Keep the unproven'} changes to ${subject}?`,
      kind: 'edit' as const,
      content: (await Promise.all(batch.map((file) => contentOf(file, session, screen)))).flat(),
      locations: batch.map(({ path }) => ({ path: screen.pathOf(path) })),
    };
    const options = [
      ...(isFlagged || !stillHolds ? [] : [ACCEPT]),
      ...REFUSALS,
      ...(batch.length > 1 ? [ONE_BY_ONE] : []),
    ];
    const choice = await screen.ask(card, options, signal);
    if (choice === 'accept' || choice === 'reject') {
      const isDone = (choice === 'reject' || (await stillHolds?.()) === true) && (await this.decide(choice, batch));
      const verdict = !isDone ? 'Still pending' : choice === 'accept' ? 'Accepted' : 'Rejected';
      screen.settle(toolCallId, `${verdict}: ${subject}`, isDone ? 'completed' : 'failed');
    } else {
      screen.settle(toolCallId, `${choice === 'each' ? 'File by file' : 'Left for later'}: ${subject}`, 'completed');
      if (!signal.aborted) for (const file of batch) this.left.set(spellOut(file.path), file);
    }
    return choice;
  }

  private async decide(type: 'accept' | 'reject', files: FileChange[]): Promise<boolean> {
    const { session, screen } = this;
    for (const { path } of files) this.left.delete(spellOut(path));
    const hunks = files.flatMap((file) => file.hunks.map(({ id }) => id));
    try {
      const { held, warnings } = await session.execute({ type, hunks });
      for (const text of [...held.map(({ path, reason }) => `${path}: ${reason}`), ...warnings]) screen.say(text);
      return held.length === 0;
    } catch (error) {
      const { message, nextStep } = toProblem(error);
      screen.say(`${message} ${nextStep}`);
      return false;
    }
  }
}
