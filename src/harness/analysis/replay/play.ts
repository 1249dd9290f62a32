import { replayPlaceText, type ReplayPlace } from '../../protocol/reports';
import type { Sides } from '../../workspace/trees/merge';
import { EMPTY_TREE, type PathChange, type Tree } from '../../workspace/trees/trees';
import type { Action, ActionOf, Script, TurnFacts } from './actions';
import { Performer } from './perform';
import { Stage, type StageParts } from './stage';

export interface Findings {
  calls: number;
  /** Each comparison that failed, with the changes from the recording's tree to the replay's. */
  differences: { place: ReplayPlace; changes: PathChange[] }[];
}

export interface Playing extends StageParts {
  findings: Findings;
}

/** `sandbox` names the new sandbox, and `recorded` the one that it stands for. */
interface Names {
  sandbox: string;
  recorded: string;
}

type WriterResult = Omit<Sides<Tree>, 'ours'>;

/** Carries out a script in a sandbox of its own, which it deletes. Gives the tree that it reached. */
export async function play(script: Script, names: Names, parts: Playing, facts?: TurnFacts): Promise<Tree> {
  const stage = new Stage(names.sandbox, parts);
  try {
    if (facts) stage.beginTurn(facts);
    const player = new Player(stage, names, parts);
    for (const action of script.actions) {
      parts.signal.throwIfAborted();
      await player.act(action);
    }
    await player.move(script.tree);
    return stage.tree;
  } finally {
    await stage.close();
  }
}

/** Goes on past a difference, since a later step, a rejection or a rewind may undo it. */
class Player {
  private readonly performer: Performer;
  /** What the recording's sandbox held at this point. */
  private recorded = EMPTY_TREE;
  /** What the replay held when the recording last held each tree. */
  private readonly counterparts = new Map<Tree, Tree>();
  /** Each writer's last tree, in the recording and in the replay. Once merged, it waits for the next move. */
  private readonly writers = new Map<string, WriterResult>();
  private readonly merged: WriterResult[] = [];

  constructor(
    private readonly stage: Stage,
    private readonly names: Names,
    private readonly parts: Playing,
  ) {
    this.performer = new Performer(stage, parts);
  }

  async act(action: Action): Promise<void> {
    const { stage, performer, parts } = this;
    switch (action.kind) {
      case 'turn':
        return stage.beginTurn(action.facts);
      case 'userFiles':
        return stage.setFiles({ base: action.base, ignoreRules: action.ignoreRules });
      case 'move':
        return this.move(action.tree);
      case 'compare':
        return this.compare(action);
      case 'newCopy':
        await this.move(action.tree);
        return stage.renew(action.tree);
      case 'restart':
        return stage.copy.disconnect();
      case 'setup':
        parts.onProgress({ label: `Replaying setup: ${action.command}` });
        stage.useSetup(action.command);
        return void (await stage.sandbox());
      case 'call':
        parts.onProgress({ label: `Replaying ${replayPlaceText(action.place)}` });
        parts.findings.calls += 1;
        return performer.call(action);
      case 'endJobs':
        return performer.endJobs(action);
      case 'hook':
        return performer.hook(action, this.names.recorded);
      case 'writer':
        return this.writer(action);
      case 'merge':
        return void this.merged.push(this.writers.get(action.agentId) ?? { base: EMPTY_TREE, theirs: EMPTY_TREE });
    }
  }

  /** Makes the recording's change to the replay's files, keeping whatever else differs between them. */
  async move(tree: Tree): Promise<void> {
    const { stage, counterparts, recorded } = this;
    const { worker } = this.parts;
    let proposed: Tree =
      counterparts.get(tree) ??
      (stage.tree === recorded
        ? tree
        : (await worker.run('mergeTrees', { base: recorded, ours: tree, theirs: stage.tree })).tree);
    for (const sides of this.merged.splice(0))
      proposed = (await worker.run('mergeTrees', { ...sides, ours: proposed })).tree;
    stage.setFiles({ proposed });
    counterparts.set((this.recorded = tree), proposed);
  }

  private async compare({ at, tree, place }: ActionOf<'compare'>): Promise<void> {
    const { stage, parts } = this;
    await this.performer.sandboxAt(at);
    await stage.copy.checkpoint([]);
    this.counterparts.set((this.recorded = tree), stage.tree);
    if (stage.tree !== tree)
      parts.findings.differences.push({ place, changes: await parts.worker.run('diffTrees', tree, stage.tree) });
  }

  private async writer({ agentId, script }: ActionOf<'writer'>): Promise<void> {
    const { sandbox, recorded } = this.names;
    const names = { sandbox: `${sandbox}-${agentId}`, recorded: `${recorded}-${agentId}` };
    const tree = await play(script, names, this.parts, this.stage.facts);
    this.writers.set(agentId, { base: script.tree, theirs: tree });
  }
}
