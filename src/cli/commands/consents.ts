import { Problem } from '../../base/problem';
import type { CliCommand, Flags } from '../command';
import { EXIT } from '../exit-status';
import { oneLine } from '../output/text';

const flags = { revoke: { value: 'N', help: 'Take back the consent with this number, or "all"' } } satisfies Flags;

export const consents: CliCommand<typeof flags> = {
  name: 'consents',
  summary: 'List what you have allowed for this folder and for all, or take it back',
  operands: [],
  flags,
  async run(_operands, { revoke }, { harness, terminal, cwd }) {
    const grants = await harness.grants(cwd);
    const chosen = grants.filter((_, index) => revoke === undefined || revoke === 'all' || revoke === `${index + 1}`);
    if (revoke !== undefined && revoke !== 'all' && chosen.length === 0) {
      throw new Problem('usage', `There is no consent "${revoke}".`, 'See the numbers with: belay consents');
    }
    if (grants.length === 0) terminal.tell('You have allowed nothing.');
    for (const [index, stored] of chosen.entries()) {
      if (revoke !== undefined) await harness.revoke(cwd, stored);
      terminal.print(
        `${revoke === undefined ? index + 1 : 'Took back'}  ${stored.scope.padEnd(7)}  ${oneLine(stored.grant, 500)}`,
      );
    }
    return EXIT.done;
  },
};
