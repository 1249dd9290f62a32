import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Problem } from '../../../base/problem';
import type { SideRequestContext } from '../../agent/turn';
import type { CommandOf } from '../../protocol/commands';
import type { EventOf } from '../../protocol/events';
import { RULES_FOLDER, type DraftedRule } from '../../protocol/rules';
import { stateOf, type Workspace } from '../../workspace/state/workspace';
import { openStores, storeVersion } from '../../workspace/trees/trees';
import type { CheckServices } from '../checks/run';
import { kindOf } from '../rules/rule-schema';
import { readCorrection, type Correction } from './correction';
import { askForDraft, parseDraft, type Draft, type Refusal } from './draft';
import type { Bench } from './examples';
import { tryCommand } from './try-command';
import { verify } from './verify';

const ATTEMPTS = 2;
const MAX_NAME_CHARACTERS = 50;

type RuleFile = Omit<DraftedRule, 'correction' | 'path'> & { name: string; text: string };

/** Drafts a rule from a correction, tests it, and adds its file to the proposal. The caller holds the lease. */
export async function remember(
  session: CheckServices,
  command: CommandOf<'remember'>,
  signal: AbortSignal,
): Promise<EventOf<'rule_drafted'>> {
  const { workspace, environment, control } = session;
  const { worker } = workspace;
  const { settings = control.settings } = command;
  const release = control.keepAwake();
  try {
    await environment.secrets.learn();
    const correction = await readCorrection(workspace, command);
    control.show({ type: 'progress', progress: { label: 'Drafting a rule' } });
    const turn = await control.modelContext(settings, signal);
    const trial = { settings, signal, trustProject: command.trustProject };
    const bench: Bench = { worker, tryCommand: (line, files) => tryCommand(session, trial, line, files) };
    const rule = await draftRule(turn, bench, correction);
    signal.throwIfAborted();
    return await workspace.queue.run(() => propose(workspace, correction.id, rule));
  } finally {
    control.show({ type: 'progress', progress: null });
    release();
  }
}

async function draftRule(turn: SideRequestContext, bench: Bench, correction: Correction): Promise<RuleFile> {
  let refused: Refusal | undefined;
  let last: Draft | undefined;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const reply = await askForDraft(turn, correction, refused);
    const draft = parseDraft(reply);
    if (!('fault' in draft)) last = draft;
    const result = 'fault' in draft ? draft : await verify(bench, draft, correction);
    if ('fault' in result) refused = { reply, fault: result.fault };
    else if (last) return { name: last.name, message: last.message, kind: kindOf(result.keys), text: result.text };
  }

  const { name = '', message = correction.reason, paths: drafted = [] } = last ?? {};
  // Without paths, it covers just the corrected files.
  for (const paths of [drafted, []]) {
    const result = message && (await verify(bench, { kind: 'instruction', name, message, paths }, correction));
    if (result && 'text' in result)
      return { name, message, kind: 'instruction', text: result.text, fellBack: refused?.fault };
  }
  throw new Problem(
    'usage',
    `The model drafted no rule that can be used. ${refused?.fault ?? ''}`,
    'Say what the rule is to prevent (in a terminal: --reason), or choose another model.',
  );
}

async function propose(
  workspace: Workspace,
  correction: number,
  { name, text, ...rule }: RuleFile,
): Promise<EventOf<'rule_drafted'>> {
  const stores = openStores(workspace.home);
  const before = stateOf(workspace).proposed;
  const words = (name || rule.message).toLowerCase().match(/[a-z0-9]+/g) ?? ['rule'];
  const stem = `${RULES_FOLDER}/${words.join('-').slice(0, MAX_NAME_CHARACTERS).replace(/-$/, '')}`;
  let path = `${stem}.md`;
  for (let count = 2; stores.trees.get(before, path) || existsSync(join(workspace.root, path)); count++)
    path = `${stem}-${count}.md`;
  const obstacle = stores.trees.obstacle(before, path);
  if (obstacle)
    throw new Problem('conflict', `${obstacle} is in the way of ${path}.`, `Make ${RULES_FOLDER} a plain folder.`);
  const version = storeVersion(stores, 'file', Buffer.from(text));
  const proposed = await workspace.worker.run('updateTree', before, [[path, version]]);
  return workspace.log.append({ type: 'rule_drafted', proposed, correction, path, ...rule });
}
