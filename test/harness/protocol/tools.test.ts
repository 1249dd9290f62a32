import assert from 'node:assert/strict';
import { CORE_TOOLS } from '../../../src/harness/agent/tools/core-tools';
import {
  callCommand,
  callPaths,
  shortCallTitle,
  isFileTool,
  likelyPaths,
  summarizeCall,
  toolKind,
} from '../../../src/harness/protocol/tools';

const call = (name: string, args: unknown) =>
  ({ type: 'tool_call', id: 'c', name, arguments: JSON.stringify(args) }) as const;

describe('the table of tools', () => {
  it('has an entry for each core tool, so that permission rules cover it', () => {
    for (const { name } of CORE_TOOLS)
      assert.ok(isFileTool(name) || ['command', 'job'].includes(toolKind(name)), `${name} is not in protocol/tools.ts`);
  });

  it('gives a tool without an entry no paths and no command, and shows it by its name', () => {
    for (const name of ['mcp__db__query', 'constructor']) {
      const unknown = call(name, { limit: 1, command: 'ls', path: 'a.txt' });
      assert.deepEqual(
        [toolKind(name), callPaths(unknown), callCommand(unknown), likelyPaths(unknown)],
        ['other', [], undefined, ['a.txt']],
      );
      assert.deepEqual(summarizeCall(name, '{"limit":1,"sql":"select 1"}'), {
        icon: 'tools',
        verb: name,
        subject: 'select 1',
        input: [{ text: '{"limit":1,"sql":"select 1"}' }],
      });
    }
  });

  it('puts a long call on one short line, and cuts no character in half', () => {
    assert.equal(shortCallTitle(call('bash', { command: `a\n${'😀'.repeat(200)}` })), `bash a ${'😀'.repeat(93)}…`);
  });
});
