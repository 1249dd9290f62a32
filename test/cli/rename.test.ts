import assert from 'node:assert/strict';
import { gitProject } from '../support/folders';
import { endScenarios, say, scenario } from '../support/scenario';

describe('belay rename', () => {
  after(endScenarios);

  it('names a session on one line, for good, and refuses an empty or overlong name', async () => {
    const { cli, create } = await scenario(gitProject({ 'a.txt': 'a\n' }), { script: [say('Hello.')] });
    const session = await create();
    assert.equal(
      (await cli('rename', 'last', ' Café\n\u001b cart ')).stdout,
      `Session ${session.id} is named "Café cart".\n`,
    );
    const refused = await cli('rename', 'last', ' ');
    assert.equal(refused.status, 2);
    assert.match(refused.stderr, /The name is empty/);
    await assert.rejects(session.execute({ type: 'rename', title: 'x'.repeat(101) }), /longer than 100/);

    await session.execute({ type: 'send', text: 'A first message' });
    await session.execute({ type: 'rewind', to: { step: 0 } });
    assert.equal(JSON.parse((await cli('sessions', '--json')).stdout)[0].title, 'Café cart');
  });
});
