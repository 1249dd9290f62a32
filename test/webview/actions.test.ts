import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ACTIONS, remediesFor } from '../../src/harness/protocol/actions';

describe('the buttons for a problem', () => {
  const cases: [code: string, nextStep: string, buttons: string[]][] = [
    ['key_rejected', 'Enter a key with “Belay: Set API Key”.', ['set_key', 'retry']],
    ['store_failed', 'Run "Belay: Free Disk Space".', ['retry', 'troubleshoot', 'free_space']],
    ['config', 'Correct "devcontainer" in .belay/config.json.', ['project_config', 'retry']],
    ['config', 'Give its price in /home/me/.config/belay/config.json.', ['open_config', 'retry']],
    ['config', 'Choose another model (in a terminal: --model).', ['choose_model', 'retry']],
    ['config', 'Correct it.', ['settings', 'retry']],
    ['usage', 'Open a file.', ['retry']],
    ['constructor', 'Try again.', ['retry']],
  ];
  for (const [code, nextStep, buttons] of cases)
    it(`follow the advice: ${nextStep}`, () => assert.deepEqual(remediesFor({ code, nextStep }), buttons));

  it('open the config file that is at fault', () => {
    const first = (file: string) =>
      remediesFor({ code: 'config', message: `${file}:1: this is not valid JSON.`, nextStep: 'Correct the file.' })[0];
    assert.deepEqual(
      ['/p/.belay/config.json', 'C:\\p\\.belay\\config.json', '/home/me/.config/belay/config.json'].map(first),
      ['project_config', 'project_config', 'open_config'],
    );
  });

  it('exist for each command that a message of the harness names', () => {
    const folder = join(__dirname, '../../src/harness');
    const named = readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((path) => path.endsWith('.ts') && !path.endsWith('actions.ts'))
      .flatMap((path) => [...readFileSync(join(folder, path), 'utf8').matchAll(/["“]Belay: ([^"”]+)/g)])
      .map(([, label]) => label);
    const labels = Object.values(ACTIONS).map(({ label }) => label);
    assert.ok(named.length > 0);
    assert.deepEqual(
      named.filter((label) => !labels.includes(label!)),
      [],
    );
  });
});
