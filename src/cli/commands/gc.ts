import { Problem } from '../../base/problem';
import { formatBytes, pluralize } from '../../harness/protocol/wording';
import type { CliCommand, Flags } from '../command';
import { EXIT } from '../exit-status';

const flags = {
  quota: { value: 'GIB', help: 'The size to get the store under (default: 80% of storeLimitGb)' },
  'dry-run': { help: 'Only list what would be stopped or deleted' },
} satisfies Flags;

export const gc: CliCommand<typeof flags> = {
  name: 'gc',
  summary: 'Free disk space. Sessions with pending changes are always kept',
  operands: [],
  flags,
  async run(_operands, { quota, 'dry-run': dryRun }, { harness, terminal }) {
    if (quota !== undefined && !/^\d+(\.\d+)?$/.test(quota)) {
      throw new Problem('usage', `--quota cannot be "${quota}".`, 'Give a size in GiB, such as 5 or 0.5.');
    }
    const report = await harness.cleanUp({ quotaGb: quota === undefined ? undefined : Number(quota), dryRun });
    const [stopped, deleted] = dryRun ? ['Would stop', 'Would delete'] : ['Stopped', 'Deleted'];
    for (const id of report.sandboxes.stopped) terminal.print(`${stopped} the sandbox of ${id}, which had no owner`);
    for (const { name, bytes } of report.sandboxes.removed) terminal.print(`${deleted} ${name} (${formatBytes(bytes)})`);
    for (const { id, title } of report.removed) terminal.print(`${deleted} ${id}: ${title}`);
    const done = dryRun
      ? `${pluralize(report.removed.length, 'session')} would be deleted`
      : `Freed ${formatBytes(report.sandboxes.removed.reduce((sum, { bytes }) => sum + bytes, report.freedBytes))}`;
    terminal.print(`${done}. The store holds ${formatBytes(report.storeBytes)}.`);
    for (const warning of report.warnings) terminal.warn(warning);
    return EXIT.done;
  },
};
