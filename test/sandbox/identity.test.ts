import assert from 'node:assert/strict';
import { chooseIdentity, userVariables, type ImageFacts } from '../../src/sandbox/identity';

const rows = (...lines: string[]) => lines.map((line) => line.split(':'));
const facts: ImageFacts = {
  user: '',
  volumes: [],
  variables: { PATH: '/bin', GOPATH: '/go', CARGO_HOME: '/cargo', MAVEN_CONFIG: '/root/.m2' },
  users: rows('toor:x:0:0::/root:', 'node:x:1000:1000::/home/node:', 'web:x:33:0::/var/www:'),
  groups: rows('root:x:0:', 'node:x:1000:', 'staff:x:50:'),
  folders: new Map([
    ['/home/node', { owner: 1000, openToAll: false }],
    ['/var/www', { owner: 0, openToAll: false }],
    ['/cargo', { owner: 0, openToAll: false }],
    ['/go', { owner: 0, openToAll: true }],
  ]),
};

describe("the sandbox's user", () => {
  for (const [wanted, own, expected] of [
    [undefined, '', 'node 1000:1000 /home/node'],
    ['toor', '', 'node 1000:1000 /home/node'],
    ['00:0', 'web', 'node 1000:1000 /home/node'],
    ['node:staff', 'web', 'node 1000:50 /home/node'],
    [undefined, 'web', 'web 33:33 /home/belay'],
    ['77:root', '', 'belay 77:77 /home/belay'],
  ]) {
    it(`is ${expected} when ${wanted ?? 'nobody'} is wanted and the image has USER "${own}"`, () => {
      const { name, uid, gid, home } = chooseIdentity({ ...facts, user: own! }, wanted);
      assert.equal(`${name} ${uid}:${gid} ${home}`, expected);
    });
  }

  it('keeps no cache in a VOLUME, which goes with the container', () => {
    const image = { ...facts, volumes: ['/home/node/.gradle', '/go'] };
    const { HOME, GOPATH } = userVariables(image, chooseIdentity(image, undefined));
    assert.deepEqual([HOME, GOPATH], ['/home/belay', '/home/belay/.cache/gopath']);
  });

  it("keeps the options that an image has for Maven's wrapper", () => {
    const image = { ...facts, variables: { MAVEN_CONFIG: '-B' } };
    assert.equal(userVariables(image, chooseIdentity(image, undefined)).MAVEN_CONFIG, undefined);
  });

  it('moves only the caches that it could not write to', () => {
    assert.deepEqual(userVariables(facts, chooseIdentity(facts, undefined)), {
      HOME: '/home/node',
      USER: 'node',
      CARGO_HOME: '/home/node/.cache/cargo_home',
      MAVEN_CONFIG: '',
      NPM_CONFIG_PREFIX: '/home/node/.local',
      PATH: '/home/node/.local/bin:/home/node/.cache/cargo_home/bin:/bin',
    });
  });
});
