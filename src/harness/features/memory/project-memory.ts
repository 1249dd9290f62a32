import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import * as z from 'zod';
import { workingFolder } from '../../../base/files/project';
import { replaceFile } from '../../../base/files/write-file';
import { Problem } from '../../../base/problem';
import type { Secrets } from '../../environment/secrets';
import { INDEX, MAX_ENTRY_BYTES, type MemoryChange } from '../../protocol/memory';
import { readJsonc } from '../../store/config/jsonc';
import { storeFailure, storePaths } from '../../store/home';
import { acquireLock } from '../../store/lock';
import { redactNote } from '../../workspace/secrets/find-secrets';
import {
  entriesOf,
  entryBlock,
  entryText,
  idOf,
  localDate,
  MAX_TOPICS,
  readContents,
  readMemoryFile,
  saysSomething,
  topicsIn,
  writeMemoryFile,
  type Block,
  type Contents,
  type MemoryEntry,
  type MemoryFile,
  type Stamped,
} from './files';
import { bytesOf, entryLine, MAX_INDEX_BYTES, MAX_TOPIC_BYTES, topicLine } from './index-text';

const LOCK_TIMEOUT_MS = 10_000;
const SEE_IDS = 'List the memory again: an id changes with its text.';
const MAX_JOURNAL_WRITES = 200;
const MAX_JOURNAL_BYTES = 200_000;
const KEEP_REMOVED_TEXT_MS = 24 * 60 * 60 * 1000;

/** One project's memory. A write changes one entry under a lock, so writers in any process keep each other's work. */
export class ProjectMemory {
  readonly folder: string;
  private pruning: Promise<void> | undefined;

  /** `source` is stamped on what is written: `user`, or `session` and its id. */
  constructor(
    project: { home: string; root: string; folder?: string },
    private readonly secrets: Pick<Secrets, 'redactor' | 'learnOnce'>,
    private readonly source = 'user',
  ) {
    this.folder = storePaths.memory(project.home, workingFolder(project));
  }

  async read(): Promise<Contents> {
    // A journal that is damaged or locked must not keep memory from being read. The next write reports it.
    await (this.pruning ??= this.pruneJournal().catch(() => undefined));
    return readContents(this.folder);
  }

  async pathOf(topic: string): Promise<string> {
    return (await readMemoryFile(this.folder, topic)).path;
  }

  add(text: string, topic = INDEX): Promise<MemoryChange> {
    return this.withLock(async () => this.write({ topic, after: await this.stamped(text, topic) }));
  }

  edit(id: string, text: string): Promise<MemoryChange> {
    return this.withLock(async () => {
      const { topic, heading, ...before } = await this.find(id);
      return this.write({ topic, heading, before, after: await this.stamped(text, topic) });
    });
  }

  delete(id: string): Promise<MemoryChange> {
    return this.withLock(async () => {
      const { topic, heading, ...before } = await this.find(id);
      return this.write({ topic, heading, before });
    });
  }

  /** Takes back one write, by default the newest that is not undone. Later writes to other entries stay. */
  undo(changeId?: string): Promise<MemoryChange> {
    return this.withLock(async () => {
      const writes = await readJournal(this.folder);
      const undone = new Set(writes.map(({ undoesId }) => undoesId));
      if (changeId !== undefined && undone.has(changeId))
        throw new Problem('usage', 'That change to memory is undone already.', 'List the memory to see what it holds.');
      const target = writes.findLast((write) =>
        changeId === undefined ? !write.undoesId && !undone.has(write.changeId) : write.changeId === changeId,
      );
      if (!target) {
        const message = `There is no change to memory${changeId ? ` "${changeId}"` : ''} to undo.`;
        throw new Problem('usage', message, 'Only the latest changes can be undone. Edit or delete the entry instead.');
      }
      const { topic, heading, before, after } = target;
      return this.write({ topic, heading, before: after, after: before, undoesId: target.changeId });
    });
  }

  private async pruneJournal(): Promise<void> {
    const journal = await readJournal(this.folder);
    if (withoutExpired(journal).length === journal.length) return;
    await this.withLock(async () => saveJournal(this.folder, await readJournal(this.folder)));
  }

  private async find(id: string): Promise<MemoryEntry> {
    const entry = (await readContents(this.folder)).entries.find((each) => each.id === id);
    if (entry) return entry;
    throw new Problem('usage', `Memory has no entry ${JSON.stringify(id.slice(0, 40))}.`, SEE_IDS);
  }

  private async stamped(given: string, topic: string): Promise<Stamped> {
    const text = entryText(given);
    if (!saysSomething(text)) throw new Problem('usage', 'The text is empty.', 'Say what to remember.');
    if (Buffer.byteLength(text) > MAX_ENTRY_BYTES[topic.toLowerCase() === INDEX ? 'index' : 'topic']) {
      const message = `This entry has ${Buffer.byteLength(text)} bytes. The limit is ${MAX_ENTRY_BYTES.index}, or ${MAX_ENTRY_BYTES.topic} in a topic.`;
      throw new Problem('usage', message, 'Shorten it, or put it in a topic.');
    }
    return { text: await this.redacted(text), source: this.source, date: localDate(Date.now()) };
  }

  private async redacted(text: string): Promise<string> {
    await this.secrets.learnOnce();
    return redactNote(text, this.secrets.redactor);
  }

  private async write(wanted: Omit<JournalEntry, 'changeId'>): Promise<MemoryChange> {
    const journal = await readJournal(this.folder);
    const file = await readMemoryFile(this.folder, wanted.topic);
    const { topic } = file;
    const { before, after, undoesId } = wanted;
    const blocks = applyWrite(file, wanted);
    if (!undoesId) this.checkLimits(file, blocks);
    const changeId = randomBytes(3).toString('hex');
    // Redact the old text before the journal keeps it. A hand-written entry may be deleted because it holds a secret.
    const removed = before && { ...before, text: await this.redacted(before.text) };
    // The journal is written first, so that a deleted text can be restored even after a crash.
    saveJournal(this.folder, [...journal, { ...wanted, before: removed, topic, changeId }]);
    try {
      writeMemoryFile(file, blocks);
    } catch (error) {
      saveJournal(this.folder, journal);
      throw error;
    }
    const lineId = (entry: Stamped | undefined, all: Block[]): string | undefined =>
      topic === INDEX ? entry && idOf(topic, entry.text) : topicLine(entriesOf(all))?.id;
    const lines = { oldLineId: lineId(before, file.blocks), newLineId: lineId(after, blocks) };
    return { changeId, topic, before: removed?.text, after: after?.text, undoesId, ...lines };
  }

  private checkLimits({ topic, blocks: old }: MemoryFile, blocks: Block[]): void {
    const size = (of: Block[]): number => bytesOf(entriesOf(of).map(entryLine));
    const maxBytes = topic === INDEX ? MAX_INDEX_BYTES : MAX_TOPIC_BYTES;
    if (size(blocks) > Math.max(maxBytes, size(old))) {
      const message = `${topic === INDEX ? 'The index' : `The topic "${topic}"`} is full: it holds ${maxBytes} bytes.`;
      throw new Problem('usage', message, 'Delete or shorten an entry, or use another topic.');
    }
    if (topic !== INDEX && old.length === 0 && topicsIn(this.folder).length >= MAX_TOPICS)
      throw new Problem('usage', `Memory holds ${MAX_TOPICS} topics at most.`, 'Use one that exists.');
  }

  private async withLock<Result>(action: () => Promise<Result>): Promise<Result> {
    const lock = await acquireLock(join(this.folder, '.lock'), LOCK_TIMEOUT_MS);
    if ('holder' in lock)
      throw new Problem('session_busy', `Process ${lock.holder.pid} is writing this project's memory.`, 'Try again.');
    try {
      return await action();
    } catch (error) {
      throw error instanceof Problem ? error : storeFailure('write to memory', error);
    } finally {
      lock.release();
    }
  }
}

function applyWrite(
  { topic, blocks }: MemoryFile,
  { before, after, heading }: Omit<JournalEntry, 'changeId'>,
): Block[] {
  const indexOf = ({ text }: Stamped): number => blocks.findIndex(({ entry }) => entry?.text === text);
  if (after && indexOf(after) !== -1)
    throw new Problem(
      'usage',
      `Memory has that already, as ${idOf(topic, after.text)}.`,
      'Nothing needs to be written.',
    );
  const added = after ? [entryBlock(topic, after)] : [];
  if (!before) return blocks.toSpliced(endOfSection(blocks, heading), 0, ...added);
  if (indexOf(before) === -1)
    throw new Problem('conflict', 'That entry has been changed or deleted since.', 'Edit or delete it as it stands.');
  return blocks.toSpliced(indexOf(before), 1, ...added);
}

/**
 * The index at which to insert an entry: the end of the section under `heading`, or else just above the first heading
 * after the file's title. Under another heading, such as "Never", the entry would change its meaning.
 */
function endOfSection(blocks: Block[], heading: string | undefined): number {
  const own = blocks.findIndex(({ raw }) => raw.trim() === heading);
  const start = own !== -1 ? own : blocks[0]?.raw.startsWith('# ') ? 0 : -1;
  const next = blocks.findIndex(({ raw, entry }, index) => index > start && !entry && raw.startsWith('#'));
  return blocks.slice(0, next === -1 ? undefined : next).findLastIndex(({ raw }) => raw.trim() !== '') + 1;
}

const stampedSchema = z.object({ text: z.string(), source: z.string(), date: z.string() });

const journalEntrySchema = z.object({
  changeId: z.string(),
  topic: z.string(),
  before: stampedSchema.optional(),
  after: stampedSchema.optional(),
  /** The heading that `before` stood under. */
  heading: z.string().optional(),
  undoesId: z.string().optional(),
  /** When the write was made, in Unix milliseconds. */
  at: z.number().optional(),
});

const journalSchema = z.object({ writes: z.array(journalEntrySchema).default([]) });

type JournalEntry = z.infer<typeof journalEntrySchema>;

/** The latest writes, oldest first. They are kept for undo alone: the Markdown files are the memory. */
async function readJournal(folder: string): Promise<JournalEntry[]> {
  return (await readJsonc(join(folder, '.undo.json'), journalSchema)).writes;
}

/** Leaves out every write that holds a text which was deleted or replaced more than a day ago. */
function withoutExpired(writes: JournalEntry[]): JournalEntry[] {
  const now = Date.now();
  const removedAt = new Map(
    writes.flatMap(({ before, at = now }, index) =>
      before && now - at > KEEP_REMOVED_TEXT_MS ? [[before.text, index]] : [],
    ),
  );
  return writes.filter(({ before, after }, index) =>
    [before, after].every((entry) => !entry || index > (removedAt.get(entry.text) ?? -1)),
  );
}

function saveJournal(folder: string, given: JournalEntry[]): void {
  const all = withoutExpired(given).map((write) => ({ at: Date.now(), ...write }));
  let bytesLeft = MAX_JOURNAL_BYTES;
  const tooOld = all.findLastIndex((write) => (bytesLeft -= Buffer.byteLength(JSON.stringify(write))) < 0);
  const writes = all.slice(Math.min(tooOld + 1, all.length - 1)).slice(-MAX_JOURNAL_WRITES);
  replaceFile(join(folder, '.undo.json'), `${JSON.stringify({ writes })}\n`);
}
