import type { CheckResult } from '../../protocol/checks';
import type { Version } from '../../protocol/review';
import type { Settings } from '../../protocol/settings';
import { stateOf } from '../../workspace/state/workspace';
import { openStores, storeVersion } from '../../workspace/trees/trees';
import { withCheckSandbox } from '../checks/check-sandbox';
import { checkKeys, runCommand } from '../checks/commands';
import { withoutRules } from '../checks/rule-checks';
import type { CheckServices } from '../checks/run';
import { prepareEnvironment } from '../checks/selection';
import type { Example } from '../rules/rule-schema';

export interface Trial {
  settings: Settings;
  trustProject?: boolean;
  signal: AbortSignal;
}

/** Runs a rule's command on base with these files in their places, in the checks' sandbox. The caller holds the lease. */
export async function tryCommand(
  session: CheckServices,
  { settings, trustProject, signal }: Trial,
  command: string,
  files: Example[],
): Promise<CheckResult> {
  const { workspace } = session;
  const { checkSeconds } = await workspace.config.project(workspace.root, checkKeys);
  await prepareEnvironment(session, { settings, signal, trustProject });

  const stores = openStores(workspace.home);
  const { base } = stateOf(workspace);
  const versions = files.map(({ path, text }): [string, Version] => {
    const kind = stores.trees.get(base, path)?.kind === 'executable' ? 'executable' : 'file';
    return [path, text === undefined ? null : storeVersion(stores, kind, Buffer.from(text))];
  });
  const tree = await workspace.worker.run('updateTree', base, versions);
  const result = await withCheckSandbox(session, tree, signal, ({ sandbox }) => {
    session.control.show({ type: 'progress', progress: { label: 'Testing the rule on its examples' } });
    return runCommand(sandbox, withoutRules(command), checkSeconds, signal);
  });
  return { ...result, output: workspace.redactor?.redact(result.output) ?? result.output };
}
