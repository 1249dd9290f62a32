import assert from 'node:assert/strict';
import { seatbeltProfile } from '../../../src/sandbox/local/seatbelt';

describe("the text of Seatbelt's profile", () => {
  const folder = '/Users/me/.belay/copies/one';
  const [workspace, home, tmp, output, guest] = ['workspace', 'home', 'tmp', 'output', 'guest.cjs'].map(
    (name) => `${folder}/${name}`,
  ) as [string, string, string, string, string];
  const rulesFor = (readable: string[]) =>
    seatbeltProfile(
      { runtime: '/Users/me/node', readable, hidden: ['/Users/me', '/usr/local/src/app'], env: {} },
      { id: 'id', folder, workspace, home, tmp, output, guest },
      4321,
    ).split('\n');
  const rules = rulesFor(['/Users/me/node']);

  it('lets the last matching rule hide all but the system, the runtime and the copy', () => {
    const decision = (action: string, path: string) =>
      rules
        .filter((rule) => rule.includes(` ${action} `))
        .findLast((rule) =>
          [...rule.matchAll(/\(subpath "(.*?)"\)/g)].some(([, at]) => `${path}/`.startsWith(`${at}/`)),
        )
        ?.startsWith('(allow') ?? false;
    assert.deepEqual(rules.slice(0, 2), ['(version 1)', '(deny default)']);
    for (const [path, read, write] of [
      ['/usr/bin/git', true, false],
      ['/Users/me/node', true, false],
      [guest, true, false],
      [`${workspace}/a`, true, true],
      [`${folder}/process`, false, false],
      ['/Users/me/.ssh/key', false, false],
      ['/System/Volumes/Data/Users/me/.ssh/key', false, false],
      ['/usr/local/src/app/.env', false, false],
      ['/opt/homebrew/var/postgresql', false, false],
      ['/private/var/run/docker.sock', false, false],
      ['/private/tmp/a', false, false],
    ] as const) {
      assert.deepEqual([path, decision('file-read*', path), decision('file-write*', path)], [path, read, write]);
    }
  });

  it("lets commands connect only to the proxy and to sockets in the sandbox's own folders", () => {
    assert.deepEqual(
      rules.filter((rule) => rule.includes('network-outbound')),
      [
        '(allow network-outbound (remote ip "localhost:4321"))',
        `(allow network-bind network-outbound ${[workspace, home, tmp, output].map((at) => `(subpath "${at}")`).join(' ')})`,
      ],
    );
  });

  it('keeps a path with quotes and backslashes a string', () => {
    const bare = rulesFor(['/a\\") (allow default) ("'])
      .join('\n')
      .replace(/"(\\.|[^"\\])*"/g, '');
    assert.doesNotMatch(bare, /allow default|"/);
    assert.equal(bare.split('(').length, bare.split(')').length);
  });
});
