import { randomUUID } from 'node:crypto';
import type { PermissionOption, ToolCallContent } from '@agentclientprotocol/sdk';
import { decodeText } from '../base/files/encoding';
import { Problem, toProblem } from '../base/problem';
import { spellOut } from '../base/text/hidden';
import type { Session } from '../harness/harness';
import { commitCommand } from '../harness/protocol/git';
import type { CommitSeries, FileChange, Version } from '../harness/protocol/review';
import { formatList, pluralize } from '../harness/protocol/wording';
import { verbatim } from './cards';
import type { Screen } from './screen';

const MAX_FILES_AT_ONCE = 50;
/** The limit for both versions of all files in one request. */
const MAX_DIFF_BYTES = 2 * 1024 * 1024;

const ACCEPT: PermissionOption = { optionId: 'accept', name: 'Accept', kind: 'allow_once' };
/** A client that refuses automatically takes the first `reject_once`, so the option that loses nothing comes first. */
const REFUSALS: PermissionOption[] = [
  { optionId: 'later', name: 'Leave for Later', kind: 'reject_once' },
  { optionId: 'reject', name: 'Reject', kind: 'reject_once' },
];
const ONE_BY_ONE: PermissionOption = { optionId: 'each', name: 'Decide File by File', kind: 'reject_once' };

/**
 * Asks the client to accept or reject pending changes, through permission requests. A decision covers only the hunks
 * that its request showed. A client may answer with nobody looking, so a request offers Accept only if the session's
 * `auto_accept` would pass. To accept anything else, including flagged files, the user must send /accept.
 */
export class ChangeOffers {
  /** The files that the user left for later, by path, as they were shown. */
  private readonly leftForLater = new Map<string, FileChange>();

  constructor(
    private readonly session: Session,
    private readonly screen: Screen,
  ) {}

  /** Offers every pending change. With `unfinished`, Accept may be offered even if the last turn did not finish. */
  async offerAll(signal: AbortSignal, { unfinished = false } = {}): Promise<void> {
    const { session, screen } = this;
    const isProven = (): Promise<boolean> => this.isProven(unfinished, signal);
    // Only a person chooses to go file by file, so after that choice Accept is offered even for unproven changes.
    let isFileByFile = false;
    const mayAccept = (await session.review()).files.length === 0 || (await isProven());
    const { files, conflicts, commits } = await session.review();
    if (commits) screen.say(waitingCommits(session.id, commits));
    const queue = batchesOf(files);
    for (let batch = queue.shift(); batch && !signal.aborted; batch = queue.shift()) {
      const choice = await this.offer(
        batch,
        signal,
        isFileByFile ? () => Promise.resolve(true) : mayAccept ? isProven : undefined,
      );
      isFileByFile ||= choice === 'each';
      if (choice === 'each') queue.unshift(...batch.map((file) => [file]));
      // No answer ends the review, but only if Accept was on offer. A client that approves automatically may choose
      // nothing when a request has no way to allow, as for a flagged file.
      if (choice === undefined && mayAccept && !batch[0]?.flag) break;
    }
    const pending = files.length > 0 ? (await session.review()).files : [];
    if (pending.length > 0) screen.say(`Still pending: ${pluralize(pending.length, 'file')}. Send /review to decide.`);
    if (!mayAccept && pending.some(({ flag }) => !flag)) screen.say('To accept them all the same, send /accept.');
    if (pending.some(({ flag }) => flag)) screen.say('To accept a flagged file, send /accept and its path.');
    if (conflicts.length > 0)
      screen.say(
        `The agent's changes have ${pluralize(conflicts.length, 'conflict')} with your files. To resolve, run in a terminal: belay review ${session.id}`,
      );
  }

  async acceptNamed(path: string): Promise<void> {
    const files = [...this.leftForLater].flatMap(([name, file]) =>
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

  /** Whether the session would accept the changes automatically. It runs the checks if need be. */
  private async isProven(unfinished: boolean, signal: AbortSignal): Promise<boolean> {
    const { session, screen } = this;
    const stop = (): void => void session.execute({ type: 'stop', checksOnly: true });
    signal.addEventListener('abort', stop);
    try {
      const { held } = await session.execute({ type: 'auto_accept', dryRun: true, unfinished });
      // Accept is offered for every unflagged file, so the checks must have passed on exactly those files.
      return held.every(({ why }) => why === 'flagged');
    } catch (error) {
      if (!signal.aborted) screen.say(toProblem(error).message);
      return false;
    } finally {
      signal.removeEventListener('abort', stop);
    }
  }

  /**
   * Asks about one batch, and returns the chosen option's id. Accept is offered only if `confirmAccept` is given. It is
   * called just before accepting, because files can change while the request is open.
   */
  private async offer(
    batch: FileChange[],
    signal: AbortSignal,
    confirmAccept?: () => Promise<boolean>,
  ): Promise<string | undefined> {
    const { session, screen } = this;
    const toolCallId = `review:${randomUUID()}`;
    const subject = formatList(batch.map(({ path }) => path));
    const isFlagged = batch.some(({ flag }) => flag);
    const card = {
      toolCallId,
      title: `${isFlagged ? 'Keep the flagged' : confirmAccept ? 'Accept the' : 'Keep the unproven'} changes to ${subject}?`,
      kind: 'edit' as const,
      content: (await Promise.all(batch.map((file) => contentOf(file, session, screen)))).flat(),
      locations: batch.map(({ path }) => ({ path: screen.pathOf(path) })),
    };
    const options = [
      ...(isFlagged || !confirmAccept ? [] : [ACCEPT]),
      ...REFUSALS,
      ...(batch.length > 1 ? [ONE_BY_ONE] : []),
    ];
    const choice = await screen.ask(card, options, signal);
    if (choice === 'accept' || choice === 'reject') {
      const isDone = (choice === 'reject' || (await confirmAccept?.()) === true) && (await this.decide(choice, batch));
      const verdict = !isDone ? 'Still pending' : choice === 'accept' ? 'Accepted' : 'Rejected';
      screen.settle(toolCallId, `${verdict}: ${subject}`, isDone ? 'completed' : 'failed');
    } else {
      screen.settle(toolCallId, `${choice === 'each' ? 'File by file' : 'Left for later'}: ${subject}`, 'completed');
      if (!signal.aborted) for (const file of batch) this.leftForLater.set(spellOut(file.path), file);
    }
    return choice;
  }

  private async decide(type: 'accept' | 'reject', files: FileChange[]): Promise<boolean> {
    const { session, screen } = this;
    for (const { path } of files) this.leftForLater.delete(spellOut(path));
    const hunks = files.flatMap((file) => file.hunks.map(({ id }) => id));
    try {
      const { held, warnings, installs = [] } = await session.execute({ type, hunks });
      for (const { text } of installs) screen.say(text);
      for (const text of [...held.map(({ path, reason }) => `${path}: ${reason}`), ...warnings]) screen.say(text);
      return held.length === 0;
    } catch (error) {
      const { message, nextStep } = toProblem(error);
      screen.say(`${message} ${nextStep}`);
      return false;
    }
  }
}

/** A client may answer with nobody looking, so commits, which run the user's hooks, are made only elsewhere. */
function waitingCommits(sessionId: string, series: CommitSeries): string {
  const { commits, obstacle } = series;
  if (obstacle) return `No commit can be made at present. ${obstacle.message} ${obstacle.nextStep}`;
  if (commits.length === 0 && series.continues !== undefined) return `Nothing is new on top of ${series.continues}.`;
  if (commits.length === 0) return `The agent's commits hold only your own changes. See: belay status ${sessionId}`;
  return `Waiting for your review: ${pluralize(commits.length, 'commit')}. Accept here writes only the files. To make the commits, run in a terminal: belay review ${sessionId}, or ${commitCommand(sessionId, series)}`;
}

/** Splits files into one batch for each request. A flagged file gets a request to itself. */
function batchesOf(files: FileChange[]): FileChange[][] {
  const batches: FileChange[][] = [];
  for (const file of files.filter(({ flag }) => !flag)) {
    const last = batches.at(-1);
    if (last && last.length < MAX_FILES_AT_ONCE && bytesOf([...last, file]) <= MAX_DIFF_BYTES) last.push(file);
    else batches.push([file]);
  }
  return [...batches, ...files.filter(({ flag }) => flag).map((file) => [file])];
}

function bytesOf(files: FileChange[]): number {
  return files.reduce((sum, { before, after }) => sum + (before?.size ?? 0) + (after?.size ?? 0), 0);
}

async function contentOf(file: FileChange, session: Session, screen: Screen): Promise<ToolCallContent[]> {
  const { path, before, after, hunks } = file;
  const isShownWhole = !file.binary && bytesOf([file]) <= MAX_DIFF_BYTES;
  const remarks = [
    file.flag && `Look closely: ${file.flag}\nTo accept it, leave it for later and send: /accept ${path}`,
    file.clash,
    file.status === 'deleted' && 'The file is deleted.',
    after?.kind === 'link' && 'It is a symbolic link.',
    ...hunks.filter(({ kind }) => !isShownWhole || kind === 'mode' || kind === 'rename').map(({ text }) => text),
  ].filter((remark) => typeof remark === 'string');
  const content = remarks.length > 0 ? [verbatim([path, ...remarks].join('\n'))] : [];
  if (!isShownWhole) return content;
  const declared = (): Promise<string[]> => session.declaredEncodings(path);
  const textOf = async (version: Version): Promise<string> =>
    (await decodeText(await session.content(version), declared))?.text ?? '';
  const [oldText, newText] = [before && (await textOf(before)), await textOf(after)];
  return [...content, { type: 'diff', path: screen.pathOf(path), oldText, newText }];
}
