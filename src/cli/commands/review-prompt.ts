import { hashBytes } from '../../base/files/entry';
import { Problem, toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { CommandOf, Decision } from '../../harness/protocol/commands';
import {
  hasParts,
  DECISION_NAMES,
  type FileChange,
  type Hunk,
  type OpenConflict,
  type Review,
  type Version,
} from '../../harness/protocol/review';
import { openCorrections } from '../../harness/protocol/rules';
import { pluralize } from '../../harness/protocol/wording';
import { stopOnSignal } from '../input/process-input';
import { canAsk, confirm, readAnswer, withLiveView, type Keys } from '../input/prompts';
import { reportFailureOutput, runParagraph, showDraftedRule } from '../output/checks';
import { commitStep } from '../output/commits';
import { EXIT } from '../output/exit-status';
import { showConflict, showHunk } from '../output/hunk';
import { branchWarning, warnAboutDecision, warnAboutReview } from '../output/review';
import type { Terminal } from '../output/terminal';
import { columns, oneLine } from '../output/text';
import { CommitPrompt } from './commit-prompt';
import { editHunk, isEditable, isMergeable, mergeByHand } from './hand-edits';

/** One thing that the prompt asks about. */
type Item = HunkItem | { conflict: OpenConflict };

interface HunkItem {
  file: FileChange;
  hunk: Hunk;
}

/** What the user has done at the prompt, kept so that it can be counted and undone step by step. */
type Step =
  | { kind: 'skip'; ids: string[]; toCommits?: boolean }
  | { kind: 'split' }
  | { kind: 'edit' | 'merge'; reverse: CommandOf<'edit_proposal'> }
  | { kind: keyof typeof DECISION_NAMES; decisionId: number; hunks: number; remember?: boolean };

const STEP_NAMES = { ...DECISION_NAMES, skip: 'skip', split: 'split', edit: 'edit', merge: 'merge' };

/** The first letters of `take` and `drop`, as in `belay resolve`. */
const CONFLICT_ALIASES = { t: 'a', d: 'k' };

/** `belay review`: asks about each pending change, and sets the exit status. */
export async function reviewAtPrompt(
  session: Session,
  checks: string[] | undefined,
  terminal: Terminal,
): Promise<void> {
  const interrupted = stopOnSignal(session, terminal);
  const outcome = await askAboutChanges(session, checks, terminal, interrupted);
  if (outcome === 'paused') process.exitCode = EXIT.conflict;
  else if (outcome === 'rejected')
    terminal.tell(`The agent hears of rejections with: belay resume ${session.id}`, 'dim');
  if (interrupted.aborted) process.exitCode = EXIT.interrupted;
}

/** Asks about each pending change. Tells whether the user rejected any, or a switch of branch kept them from deciding. */
export async function askAboutChanges(
  session: Session,
  checks: string[] | undefined,
  terminal: Terminal,
  interrupted: AbortSignal,
): Promise<'paused' | 'rejected' | 'done'> {
  // Syncing first shows the user's latest edits as conflicts at the start, not as a failed accept on the way.
  await session.execute({ type: 'sync' });
  const first = await session.review();
  if (first.branchSwitch) {
    terminal.warn(oneLine(branchWarning(session.id, first.branchSwitch)));
    return 'paused';
  }
  if (itemsOf(first).length === 0 && !first.commits) {
    terminal.tell('No pending changes.');
    warnAboutReview(session.id, first, terminal);
    return 'done';
  }
  if (interrupted.aborted) return 'done';

  const prompt = new ReviewPrompt(session, terminal, checks);
  interrupted.addEventListener('abort', () => prompt.leave());
  if (first.files.length === 0 || first.conflicts.length > 0)
    terminal.tell('Type a key and Enter: q quits, ? lists all.', 'dim');
  await prompt.askAboutEach();
  await prompt.draftRules(interrupted);

  const [accepted, rejected] = [prompt.count('accept'), prompt.count('reject')];
  const last = await session.review();
  const pending = itemsOf(last).length;
  if (!prompt.commits.isDelivered)
    terminal.print(`Accepted ${pluralize(accepted, 'hunk')}, rejected ${rejected}, left ${pending} pending.`, 'bold');
  warnAboutReview(session.id, last, terminal);
  const step = last.commits && commitStep(session.id, last);
  if (step) terminal.tell(`The commits still wait: ${step}`, 'dim');
  if (openCorrections(session.events).length > 0)
    terminal.tell(`To make a rule of your last correction: belay remember ${session.id}`, 'dim');
  return rejected > 0 ? 'rejected' : 'done';
}

/** Executes an accept or a reject. If it would break a JSON file, the user must confirm it first. */
export async function decideOrAsk(
  session: Session,
  command: CommandOf<'accept' | 'reject'>,
  terminal: Terminal,
  signal?: AbortSignal,
): Promise<Decision> {
  try {
    return await session.execute(command);
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== 'invalid_json' || !canAsk()) throw error;
    terminal.warn(oneLine(error.message));
    if (await confirm(terminal, 'Go on anyway [y/N]? ', signal))
      return session.execute({ ...command, allowInvalidJson: true });
    throw new Problem(error.code, 'Nothing was done.', `To keep the file valid, ${command.type} all of its hunks.`);
  }
}

class ReviewPrompt {
  readonly commits: CommitPrompt;
  private readonly steps: Step[] = [];
  private readonly leaving = new AbortController();

  /** `checks`, if given, replace the session's checks. */
  constructor(
    private readonly session: Session,
    private readonly terminal: Terminal,
    private readonly checks: string[] | undefined,
  ) {
    this.commits = new CommitPrompt(session, terminal, this.leaving.signal);
  }

  /** Resolves once no change is left undecided, or the user leaves. */
  async askAboutEach(): Promise<void> {
    const { session, terminal } = this;
    let isFirstHunk = true;
    while (!this.leaving.signal.aborted && !this.commits.isDelivered) {
      // A skipped hunk keeps its id. Only a decision on an earlier hunk would change it, and those are already done.
      const skipped = new Set(this.steps.flatMap((step) => (step.kind === 'skip' ? step.ids : [])));
      const review = await session.review();
      const open = itemsOf(review).filter((item) => !skipped.has(idOf(item)));
      const [item] = open;
      const left = `(${open.length} left)`;
      const toCommits: Keys = review.canCommit
        ? { m: ['make commits of all that you have not rejected; you see them first', () => this.skip(open, true)] }
        : {};
      if (!item) {
        const wantsCommits = review.commits ?? this.steps.some((step) => step.kind === 'skip' && step.toCommits);
        const commits = wantsCommits ? await this.commits.show() : undefined;
        const checkAll: Keys = {
          c: ['run the checks on your files plus all pending changes', () => this.check(), 'stay'],
        };
        if (commits) await this.ask(commits.question, { ...commits.keys, ...checkAll });
        // One more question, so that the last decision can be undone like any other.
        else await this.ask('\nThat was the last. Finish', { ...this.finishKeys(), ...toCommits }, { '': 'y' });
      } else if ('conflict' in item) {
        showConflict(item.conflict, terminal);
        const keys = this.conflictKeys(item.conflict);
        const menu = Object.entries(keys).map(([key, [help]]) => `[${key}] ${help.replace(/[:,].*/, '')}`);
        terminal.tell(menu.slice(0, -1).join('  '), 'dim');
        await this.ask(`${left} Resolve this conflict`, keys, CONFLICT_ALIASES);
      } else {
        if (isFirstHunk) introduceHunks(review, terminal);
        isFirstHunk = false;
        await showHunk(session, item, terminal);
        await this.ask(`${left} Accept ${nameOf(item)}`, { ...this.hunkKeys(item, open), ...toCommits });
      }
    }
  }

  /** Drafts a rule from each rejection that was made with the key `r`, and asks whether to accept it. */
  async draftRules(interrupted: AbortSignal): Promise<void> {
    const { session, terminal } = this;
    for (const step of this.steps) {
      if (step.kind !== 'reject' || !step.remember || interrupted.aborted) continue;
      try {
        const command = { type: 'remember', correction: step.decisionId } as const;
        const drafted = await withLiveView(session, terminal, () => session.execute(command));
        await showDraftedRule(session, drafted, terminal);
        if (await confirm(terminal, 'Accept this rule [y,N]? ', interrupted))
          await session.execute({ type: 'accept', paths: [drafted.path] });
      } catch (error) {
        if (!interrupted.aborted) terminal.problem(toProblem(error));
      }
    }
  }

  /** How many hunks were decided in this way. */
  count(kind: 'accept' | 'reject'): number {
    return this.steps.reduce((sum, step) => sum + (step.kind === kind ? step.hunks : 0), 0);
  }

  leave(): void {
    this.leaving.abort();
  }

  /** `aliases` maps further answers to keys. */
  private async ask(question: string, own: Keys, aliases: Record<string, string> = {}): Promise<void> {
    const { terminal } = this;
    const { signal } = this.leaving;
    const showHelp = (): void =>
      terminal.tell(columns(Object.entries(keys).map(([key, [help]]) => [`  ${key}`, help])));
    const keys: Keys = {
      ...own,
      u: ['undo the last decision, edit or skip', () => this.undo()],
      q: ['quit; what you decided holds, and the rest stays pending', () => this.leave()],
      '?': ['show this help', showHelp, 'stay'],
    };
    while (!signal.aborted) {
      const answer = await readAnswer(terminal, `${question} [${Object.keys(keys).join(',')}]? `, signal);
      if (answer === undefined) return this.leave();
      const typed = answer.toLowerCase().replace(/^(y)es$|^(n)o$|^(q)uit$/, '$1$2$3');
      const key = new Map(Object.entries(aliases)).get(typed) ?? typed;
      const [, act, then] = (Object.hasOwn(keys, key) ? keys[key] : keys['?']) ?? [];
      try {
        await act?.();
      } catch (error) {
        if (!signal.aborted) terminal.problem(toProblem(error));
      }
      if (then !== 'stay') return;
    }
  }

  private hunkKeys(item: HunkItem, open: Item[]): Keys {
    const rest = open.filter((each): each is HunkItem => 'file' in each && each.file === item.file);
    return {
      y: ['accept this hunk: write it to your file', () => this.accept([item])],
      n: ['reject this hunk, with a reason if you like', () => this.reject([item])],
      s: ['skip this hunk: it stays pending', () => this.skip([item])],
      a: ['accept this hunk and the rest of the file', () => this.accept(rest)],
      d: ['reject this hunk and the rest of the file', () => this.reject(rest)],
      f: ['skip the rest of the file', () => this.skip(rest)],
      ...(hasParts(item.hunk) && { l: ['split this hunk, and decide line by line', () => this.askAboutParts(item)] }),
      ...(isEditable(item.file, item.hunk) && { e: ['edit this hunk in your editor', () => this.edit(item)] }),
      c: ['run the checks on your files, with all that you accepted, plus this hunk', () => this.check([item]), 'stay'],
      v: ['view this hunk in full', () => showHunk(this.session, item, this.terminal, { whole: true }), 'stay'],
      r: ['reject this hunk and remember it: a rule is drafted at the end', () => this.reject([item], true)],
    };
  }

  private conflictKeys(conflict: OpenConflict): Keys {
    return {
      k: ["Keep Mine: discard the agent's change", () => this.resolve(conflict, 'drop')],
      a: ["Use Agent's: its lines become a hunk, for you to accept", () => this.resolve(conflict, 'take')],
      ...(isMergeable(conflict) && { e: ['Merge by Hand, in your editor', () => this.merge(conflict)] }),
      r: ['Ask Agent to Redo: it does so when the session goes on', () => this.resolve(conflict, 'redo')],
      s: ['skip this conflict for now', () => this.skip([{ conflict }])],
    };
  }

  /** Asks about the parts of a hunk in order. Each decision gives the rest new ids, so they are found by their place. */
  private async askAboutParts({ file, hunk }: HunkItem): Promise<void> {
    const { session, terminal, steps } = this;
    const above = file.hunks.indexOf(hunk);
    const below = file.hunks.length - above - 1;
    const start = steps.push({ kind: 'split' });
    const isPartSkip = (step: Step): boolean => step.kind === 'skip';
    while (!this.leaving.signal.aborted && steps.length >= start) {
      const now = (await session.review()).files.find(({ path }) => path === file.path);
      const hunks = now?.hunks.slice(above, now.hunks.length - below) ?? [];
      const parts = (await Promise.all(hunks.map(({ id }) => session.splitHunk(id)))).flat();
      const [part, ...later] = parts.slice(steps.slice(start).filter(isPartSkip).length);
      if (!now || !part) {
        // From here on, what is left of the hunk is skipped and undone like any other hunk.
        steps.push(...steps.splice(start - 1).filter((step) => step.kind !== 'split' && !isPartSkip(step)));
        if (hunks.length > 0) steps.push({ kind: 'skip', ids: hunks.map(({ id }) => id) });
        return;
      }
      const item = { file: now, hunk: { ...part, step: hunk.step } };
      const rest = [part, ...later].map((each) => ({ file: now, hunk: each }));
      await showHunk(session, item, terminal);
      await this.ask(`(${rest.length} left of the hunk) Accept this ${now.flag ? 'FLAGGED ' : ''}line`, {
        y: ['accept this line: write it to your file', () => this.accept([item])],
        n: ['reject this line, with a reason if you like', () => this.reject([item])],
        s: ['skip this line: it stays pending', () => this.skip([item])],
        a: ['accept this line and the rest of the hunk', () => this.accept(rest)],
        d: ['reject this line and the rest of the hunk', () => this.reject(rest)],
        c: ['run the checks on your files plus this line', () => this.check([item]), 'stay'],
        v: ['view this line in full', () => showHunk(session, item, terminal, { whole: true }), 'stay'],
      });
    }
  }

  private async edit({ file, hunk }: HunkItem): Promise<void> {
    const { session, terminal } = this;
    const bytes = await editHunk({ session, terminal, signal: this.leaving.signal }, file, hunk);
    if (bytes) await this.saveEdit('edit', file.path, file.after, bytes);
    else terminal.tell('Nothing was changed.', 'yellow');
  }

  /** The merged lines become a hunk, so that the user's file is written only by an accept. */
  private async merge(conflict: OpenConflict): Promise<void> {
    const { session, terminal } = this;
    const bytes = await mergeByHand({ session, terminal, signal: this.leaving.signal }, conflict);
    if (!bytes) return terminal.tell('Nothing was changed.', 'yellow');
    if (hashBytes(bytes) === conflict.own?.hash) return this.resolve(conflict, 'drop');
    await this.resolve(conflict, 'take');
    await this.saveEdit('merge', conflict.path, conflict.taken, bytes).catch(async (error: unknown) => {
      await this.takeBackStep();
      throw error;
    });
  }

  private async saveEdit(kind: 'edit' | 'merge', path: string, from: Version, bytes: Buffer): Promise<void> {
    const { session } = this;
    const proposed = async (): Promise<Version | undefined> =>
      (await session.review()).files.find((file) => file.path === path)?.after;
    const before = (await proposed()) ?? from;
    await session.execute({ type: 'edit_proposal', path, from: from?.hash ?? '', bytes: new Uint8Array(bytes) });
    const edited = (await proposed())?.hash ?? hashBytes(bytes);
    const earlier = new Uint8Array(await session.content(before));
    this.steps.push({ kind, reverse: { type: 'edit_proposal', path, from: edited, bytes: earlier } });
  }

  private finishKeys(): Keys {
    return {
      y: ['finish', () => this.leave()],
      c: ['run the checks on your files, with all that you accepted', () => this.check([]), 'stay'],
    };
  }

  private accept(items: HunkItem[]): Promise<void> {
    return this.decide({ type: 'accept', hunks: items.map(idOf) });
  }

  private async reject(items: HunkItem[], remember = false): Promise<void> {
    const reason = await readAnswer(this.terminal, 'Reason for the agent (Enter for none): ', this.leaving.signal);
    if (reason !== undefined) await this.decide({ type: 'reject', hunks: items.map(idOf), reason }, remember);
  }

  private async decide(command: CommandOf<'accept' | 'reject'>, remember = false): Promise<void> {
    const decision = await decideOrAsk(this.session, command, this.terminal, this.leaving.signal);
    const decisionId = decision.acceptId ?? decision.rejectionId;
    if (decisionId !== undefined) this.steps.push({ kind: command.type, decisionId, hunks: decision.hunks, remember });
    warnAboutDecision(decision, this.terminal);
  }

  private async resolve({ id }: OpenConflict, choice: CommandOf<'resolve_conflict'>['choice']): Promise<void> {
    const { decisionId } = await this.session.execute({ type: 'resolve_conflict', id, choice });
    this.steps.push({ kind: choice, decisionId, hunks: 1 });
  }

  private skip(items: Item[], toCommits = false): void {
    this.steps.push({ kind: 'skip', ids: items.map(idOf), toCommits });
  }

  private async check(items?: HunkItem[]): Promise<void> {
    const { session, terminal, checks } = this;
    const command = { type: 'check', hunks: items?.map(idOf), checks } as const;
    const run = await withLiveView(session, terminal, () => session.execute(command));
    reportFailureOutput(run, terminal);
    terminal.tell(...runParagraph({ run, isStale: run.isStale }, terminal));
  }

  private async undo(): Promise<void> {
    const last = this.steps.at(-1);
    if (!last) return this.terminal.tell('There is nothing to undo.', 'yellow');
    await this.takeBackStep();
    // A merge is an edit on top of Use Agent's, which the user never chose.
    if (last.kind === 'merge') await this.takeBackStep();
    this.terminal.tell(`Undid the ${STEP_NAMES[last.kind]}.`, 'yellow');
  }

  private async takeBackStep(): Promise<void> {
    const last = this.steps.at(-1);
    if (last && 'reverse' in last) await this.session.execute(last.reverse);
    else if (last && 'decisionId' in last) await this.session.execute({ type: 'undo', decision: last.decisionId });
    this.steps.pop();
  }
}

function introduceHunks({ commits }: Review, terminal: Terminal): void {
  terminal.tell('Type a key and Enter: y accepts, n rejects, s skips, e edits, ? lists all.', 'dim');
  if (commits)
    terminal.tell('Commits come last, or with m. They hold all that you do not reject, so s keeps a hunk.', 'dim');
}

/** Conflicts come first, because resolving one may add a hunk to review. Sorted, an undone one is next again. */
function itemsOf({ conflicts, files }: Review): Item[] {
  return [
    ...conflicts.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line).map((conflict) => ({ conflict })),
    ...files.flatMap((file) => file.hunks.map((hunk) => ({ file, hunk }))),
  ];
}

function idOf(item: Item): string {
  return 'conflict' in item ? item.conflict.id : item.hunk.id;
}

function nameOf({ file, hunk }: HunkItem): string {
  const wholeFile = { added: 'new file', deleted: 'deletion', modified: 'new content', renamed: 'new content' };
  const noun = { lines: 'hunk', mode: 'change of mode', rename: 'rename', file: wholeFile[file.status] }[hunk.kind];
  return `this ${file.flag ? 'FLAGGED ' : ''}${noun}`;
}
