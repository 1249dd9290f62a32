import assert from 'node:assert/strict';
import { webAppImage } from '../../scripts/rig/web-app-image.mjs';
import { testEngine } from '../support/engine';
import { gitProject, snapshotFolder } from '../support/folders';
import { answerConsents, bash, call, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const PASSWORD = 'tiger-8c41-lily';
const config = (value: object) => ({ '.belay/config.json': JSON.stringify(value) });

const APP = `import os
import psycopg2
from dotenv import load_dotenv
from flask import Flask

load_dotenv()
app = Flask(__name__)


def query(sql):
    with psycopg2.connect(os.environ["DATABASE_URL"]) as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()
`;
const ENDPOINT = `

@app.get("/books/count")
def count_books():
    return {"count": query("select count(*) from books")[0][0]}
`;
const TEST = `import unittest
from app import app, query


class Books(unittest.TestCase):
    def test_count(self):
        query("drop table if exists books; create table books as select generate_series(1, 3); select 1")
        self.assertEqual(app.test_client().get("/books/count").json, {"count": 3})
`;

describe('services', () => {
  let image: string;
  before(async function () {
    this.timeout(900_000);
    const engine = await testEngine();
    image = await webAppImage(engine.dockerHost, engine.image);
    process.env.BOOKS_PASSWORD = PASSWORD;
  });
  after(() => void delete process.env.BOOKS_PASSWORD);
  afterEach(endScenarios);

  const postgres = () => ({ image, port: 5432, env: { POSTGRES_PASSWORD: '${env:BOOKS_PASSWORD}' } });
  const servicesOf = (docker, id: string) =>
    docker.listContainers({ all: true, filters: { label: [`belay.session=${id}`, 'belay.service'] } });

  it('let the agent add an endpoint to a web app whose tests need PostgreSQL and a .env', async () => {
    const root = gitProject({
      ...config({ services: { db: postgres() }, include: ['.env'] }),
      '.gitignore': '.env\n',
      '.env': `DATABASE_URL=postgresql://postgres:${PASSWORD}@127.0.0.1:5432/postgres\n`,
      'app.py': APP,
      'test_app.py': TEST,
    });
    const { act, docker, harness, home, model, read, settings } = await scenario(root, { canAsk: true });
    settings.image = image;
    const session = await harness.create(root, settings);
    const asked = answerConsents(session, 'project');
    try {
      const [failing, env, , passing] = await act(
        session,
        bash('python3 -m unittest'),
        call('read', { path: '.env' }),
        call('write', { path: 'app.py', content: APP + ENDPOINT }),
        bash('python3 -m unittest'),
      );
      assert.match(failing!, /None != \{'count': 3\}/);
      assert.match(env!, /^1\|DATABASE_URL=postgresql:\/\/postgres:\[redacted:BOOKS_PASSWORD\]@127/);
      assert.match(passing!, /Ran 1 test.*\n\nOK$/);
      assert.equal(asked.length, 1);
      assert.match(session.requestBody(1), /db \(.*\) at 127\.0\.0\.1:5432/);

      const { files, undelivered } = await session.review();
      assert.deepEqual([files.map(({ path }) => path), undelivered], [['app.py'], []]);
      await session.execute({ type: 'accept' });
      assert.equal(read('app.py'), APP + ENDPOINT);

      assert.ok(!JSON.stringify(model.requests).includes(PASSWORD));
      for (const [path, entry] of Object.entries(snapshotFolder(home)))
        assert.ok(!('bytes' in entry && entry.bytes.includes(PASSWORD)), path);

      const [{ Id }] = await servicesOf(docker, session.id);
      const { HostConfig, Mounts } = await docker.getContainer(Id).inspect();
      assert.deepEqual([HostConfig.CapDrop, HostConfig.SecurityOpt?.[0]], [['ALL'], 'no-new-privileges']);
      assert.deepEqual(
        Mounts.map(({ Type }) => Type),
        ['volume'],
      );
      await harness.remove(session.id, root);
      assert.deepEqual(await servicesOf(docker, session.id), []);
      await assert.rejects(docker.getVolume(Mounts[0]!.Name!).inspect(), { statusCode: 404 });
    } finally {
      await session.close();
    }
  });

  it('are there for the checks too, with none of the data that the agent put in', async () => {
    const root = gitProject({
      ...config({ services: { db: postgres() }, include: ['.env'] }),
      '.gitignore': '.env\n__pycache__/\n',
      '.env': `DATABASE_URL=postgresql://postgres:${PASSWORD}@127.0.0.1:5432/postgres\n`,
      'app.py': APP,
      'test_app.py': TEST,
    });
    const { act, create, settings } = await scenario(root, { canAsk: true });
    settings.image = image;
    const session = await create();
    answerConsents(session, 'project');
    const sql = (text: string) => `python3 -c 'import app; print(app.query("${text}"))'`;
    await act(
      session,
      call('write', { path: 'app.py', content: APP + ENDPOINT }),
      bash(sql('create table own (); select 1')),
    );
    const checks = ['python3 -m unittest', sql('select * from own')];
    const [tests, own] = (await session.execute({ type: 'check', checks })).results;
    assert.deepEqual([tests!.outcome, own!.outcome], ['passed', 'failed'], tests!.output);
    assert.match(own!.output, /relation "own" does not exist/);
  });

  it('go, with their data, when their owner is killed, and start afresh with the next guest', async () => {
    const sql = (text: string) => `PGPASSWORD=$SECRET psql -h 127.0.0.1 -U postgres -Atc "${text}"`;
    const root = gitProject(config({ services: { db: postgres() }, env: { SECRET: '${env:BOOKS_PASSWORD}' } }));
    const { act, docker, env, flags, open, startCli } = await scenario(root, {
      canAsk: true,
      script: [bash(sql('create table books ()')), bash('sleep 600')],
    });
    Object.assign(env, { BOOKS_PASSWORD: PASSWORD });
    const run = startCli('run', 'go', '--trust-project', '--json', ...flags, '--image', image);
    await run.printed(/CREATE TABLE.*tool_started/s);
    const session = await open();
    const [{ Id, Mounts }] = await servicesOf(docker, session.id);
    const guest = await docker.getContainer(`belay-${session.id}`).inspect();
    assert.ok(!JSON.stringify(guest).includes(PASSWORD));

    const removed = docker.getContainer(Id).wait({ condition: 'removed' });
    await docker.getContainer(Id).inspect();
    run.child.kill('SIGKILL');
    await Promise.all([removed, run.result]);
    await assert.rejects(docker.getVolume(Mounts[0].Name).inspect(), { statusCode: 404 });

    answerConsents(session, 'project');
    assert.equal((await act(session, bash(sql("select to_regclass('books') is null")))).at(-1), 't');
  });

  it('are reported to the user and the model when they exit, stay silent or cannot start', async () => {
    const services = {
      exits: { ...postgres(), command: ['sh', '-c', 'echo "refused $POSTGRES_PASSWORD" >&2; exit 3'] },
      silent: { image, port: 6000, timeoutSeconds: 0.2, command: ['sleep', '600'] },
      nobody: { image, user: 'no-such-user' },
    };
    const { create, docker, model } = await scenario(gitProject(config({ services })), {
      script: [bash('echo still working'), say('Done.')],
    });
    const session = await create();
    const { outcome } = await session.execute({ type: 'send', text: 'Go.', trustProject: true });
    assert.equal(outcome, 'done');
    const notices = eventsOf(session.events, 'notice').map(({ text }) => text);
    assert.match(notices[0]!, /^The service nobody did not start\..*no-such-user/s);
    assert.deepEqual(notices.slice(1), [
      'The service silent did not open port 6000 in 0.2 s. It printed nothing.',
      'The service exits exited with status 3. The end of its log:\nrefused [redacted:BOOKS_PASSWORD]',
    ]);
    for (const text of notices) assert.ok(session.requestBody(2).includes(JSON.stringify(text).slice(1, -1)), text);
    assert.equal(model.requests.length, 2);
    assert.equal((await servicesOf(docker, session.id)).length, 1);
  });
});
