import assert from 'node:assert/strict';
import { readCompose } from '../../../../src/harness/environment/plan/compose';
import { consentItems, filterPlan } from '../../../../src/harness/environment/plan/consent-items';
import { describePlan, projectPlan } from '../../../../src/harness/environment/plan/plan';
import { hostNamesOf, relaysOf } from '../../../../src/harness/environment/plan/services';
import { projectConfigSchema } from '../../../support/config';
import { gitProject } from '../../../support/folders';

const planIn = (root: string, config = {}, env = {}, folder = '') =>
  projectPlan(
    { root, folder },
    { model: 'compat/m', image: 'i', maxSteps: 1 },
    [{ ...projectConfigSchema.parse(config), folder }],
    env,
  );
const planOf = (compose: string, config = {}) => planIn(gitProject({ 'compose.yaml': compose }), config);
const plain = (value: unknown) => JSON.parse(JSON.stringify(value));

describe('Compose files', () => {
  it('are found beside a project, in docker/, and under a name for tests', async () => {
    const [db, app] = ['services: { db: { image: postgres } }', 'services: { app: { build: . } }'];
    const found = async (files: Record<string, string>) => {
      const { services, warnings } = await planIn(gitProject({ 'api/go.mod': 'module a', ...files }));
      return [services.db?.composeFile, ...warnings.flatMap((text) => /not from (\S+)\./.exec(text)?.[1] ?? [])];
    };
    for (const file of ['api/docker-compose.yml', 'docker/compose.yaml', 'docker-compose.test.yml', 'compose.dev.yaml'])
      assert.deepEqual(await found({ [file]: db }), [file]);
    assert.deepEqual(await found({ 'compose.yaml': app, 'api/compose.yaml': db }), ['api/compose.yaml']);
    assert.deepEqual(await found({ 'compose.yaml': db, 'api/compose.yaml': db }), ['compose.yaml', 'api/compose.yaml']);
  });

  it('are merged with their anchors, bases and overrides, in either form of each key', async () => {
    const root = gitProject({
      'ops/compose.yaml': `
x-common: &common
  user: "999"
  environment: [A=1, "B=x=y", UNSET]
services:
  db:
    <<: *common
    extends: { file: base/db.yaml, service: base }
    command: postgres -c 'a b' "c $$HOME"
    ports: ["127.0.0.1:\${PORT:-5433}:5432", "53:53/udp"]
    depends_on: [cache]
    networks: { back: { aliases: [pg] } }
    expose: [1]
  cache: { image: redis, profiles: [extra], links: ["db:sql"] }`,
      'ops/base/db.yaml': `
services:
  base:
    image: postgres:\${TAG:-\${OTHER:-17}}
    env_file: plain.txt
    volumes: [./init.sql:/init.sql:ro, data:/data]
    healthcheck: { test: [CMD, "false"], interval: 1m30s, retries: 2 }`,
      'ops/base/plain.txt': 'A=0\nC="from a file"\n',
      'ops/more.yaml': `
services:
  db:
    container_name: shop-db
    environment: { A: 2 }
    expose: !reset []
    healthcheck: { test: pg_isready }
    depends_on: { cache: { condition: service_healthy } }
    ports: [{ target: 80, published: "8080" }]`,
    });
    const { services } = await readCompose(root, ['ops/compose.yaml', 'ops/more.yaml'], {});
    assert.deepEqual(plain(services.db), {
      image: 'postgres:17',
      user: '999',
      command: ['postgres', '-c', 'a b', 'c $HOME'],
      environment: { A: '2', B: 'x=y', C: 'from a file' },
      aliases: ['shop-db', 'pg', 'sql'],
      ports: [
        { target: 5432, published: 5433 },
        { target: 80, published: 8080 },
      ],
      healthcheck: { command: ['/bin/sh', '-c', 'pg_isready'], seconds: 180 },
      dependsOn: { cache: 'service_healthy' },
      binds: [{ source: './ops/base/init.sql', target: '/init.sql' }],
      profiles: [],
      volumes: ['/data'],
      unapplied: [],
      warnings: [],
    });
  });

  const SHOP = `
services:
  web: { build: ., depends_on: [db, redis] }
  db: { image: "postgres:17", ports: ["5433:5432"], privileged: true, volumes: [/etc:/host, ../up:/up] }
  redis: { image: "docker.io/library/redis:7", container_name: shop_cache }
  adminer: { image: adminer }
  commander: { image: rediscommander/redis-commander }
  search: { image: "elasticsearch:8", profiles: [full] }`;

  it('offer their backing services, and say what is left out', async () => {
    const plan = await planOf(SHOP);
    assert.deepEqual(
      consentItems(plan).map(({ text }) => text),
      [
        'Start the service db of compose.yaml from the image postgres:17',
        'Start the service redis of compose.yaml from the image docker.io/library/redis:7',
      ],
    );
    assert.ok(describePlan(plan, []).includes('Services: db, redis'));
    assert.deepEqual(hostNamesOf(plan.services), ['db', 'redis', 'shop_cache']);
    assert.deepEqual([plan.services.db!.port, plan.services.redis!.port], [5432, 6379]);
    assert.deepEqual(relaysOf(plan.services), [{ from: 5433, to: 5432 }]);
    assert.deepEqual(plan.warnings, [
      'compose.yaml: db runs without privileged, the mount of /etc, the mount of ./../up.',
      'compose.yaml: Belay does not start web (built from the project), adminer, commander, search (profile full). To choose the services yourself, set "services" in .belay/config.json.',
    ]);
  });

  it('are not read when the config has services, even none', async () => {
    const [none, own] = [await planOf(SHOP, { services: {} }), await planOf('[', { services: { a: { image: 'a' } } })];
    assert.deepEqual([none.services, none.warnings, Object.keys(own.services), own.warnings], [{}, [], ['a'], []]);
  });

  it("only refer to the user's variables and private files, each of which needs consent", async () => {
    const root = gitProject({
      '.gitignore': '.env\nlocal.txt\ncompose.override.yaml\n',
      '.env': 'DB_NAME=hush-1\nTAG=hush-2\n',
      'local.txt': 'EXTRA=hush-3\n',
      'compose.override.yaml': 'services: { db: { environment: { OWN: hush-4 } } }',
      'compose.yaml': `
services:
  db:
    image: postgres:\${TAG:-17}
    env_file: [local.txt, ../outside.txt]
    environment: { POSTGRES_DB: $DB_NAME }
    command: [run, "\${MINE:-none}"]`,
    });
    const plan = await planIn(root, {}, { MINE: 'hush-5' });
    const items = consentItems(plan);
    assert.doesNotMatch(JSON.stringify([plan.services, plan.warnings, items]), /hush/);
    assert.equal(plan.services.db!.image, 'postgres:17');
    const grants = items.slice(1).map(({ grant }) => grant);
    assert.deepEqual(grants, ['envFile local.txt', 'envFile .env', 'env MINE']);
    for (const refused of grants) assert.deepEqual(filterPlan(plan, ({ grant }) => grant !== refused).services, {});
    assert.deepEqual(plan.warnings, [
      'Belay does not read compose.override.yaml, because git ignores it.',
      'compose.yaml: your variable TAG is not passed to "image" of db.',
      'compose.yaml: db goes without ../outside.txt, which is not a file of this project.',
    ]);
  });

  it('leave out a service whose port is taken', async () => {
    const compose = 'services: { db: { image: postgres }, test: { image: postgres }, redis: { image: redis } }';
    const { services, warnings } = await planOf(compose, { forward: [6379] });
    assert.deepEqual(Object.keys(services), ['db']);
    assert.match(warnings[0]!, /^The service test is not started: it and db both listen on port 5432/);
    assert.match(warnings[1]!, /^The service redis is not started: "forward" leads its port, 6379/);
  });

  it('say when a second port, or a published one, belongs to another service', async () => {
    const { services, warnings } = await planOf(`
services:
  files: { image: minio/minio }
  events: { image: clickhouse, ports: ["8123:8123", "9001:9000"] }
  cache: { image: redis, ports: ["9000:6379"] }`);
    assert.deepEqual([Object.keys(services), relaysOf(services)], [['files', 'cache'], []]);
    assert.match(warnings[0]!, /^The service events is not started: it and files both listen on port 9000/);
    assert.equal(
      warnings[1],
      'Port 9000 leads to the service files, which listens there. Reach cache on its own port, 6379.',
    );
  });

  it("take a service that borrows a database's image for a job, not for a second database", async () => {
    const { services, warnings } = await planOf(`
services:
  load: { image: mongo, command: mongoimport --host db, depends_on: [db] }
  db: { image: mongo, command: --quiet }`);
    assert.deepEqual([services.load!.runsOnce, services.db!.runsOnce, warnings], [true, false, []]);
  });

  for (const [text, cause] of [
    ['services:\n  db: [', /compose\.yaml: .* at line 2/],
    ['services: { db: *gone }', /compose\.yaml: Unresolved alias.*gone/],
    ['services: { db: { ports: 5 } }', /compose\.yaml: services\.db\.ports: .*expected array/],
    ['services: { db: { extends: db } }', /"extends" of db is circular/],
    [
      'services: { db: { extends: { file: ../x.yaml, service: a } } }',
      /x\.yaml: it is not a text file of this project/,
    ],
    ['include: [compose.yaml]', /"include" is circular/],
  ] as const)
    it(`give a warning with the cause for ${JSON.stringify(text)}`, async () => {
      const { services, warnings } = await planOf(text);
      assert.deepEqual([services, warnings.length], [{}, 1]);
      assert.match(warnings[0]!, cause);
    });
});
