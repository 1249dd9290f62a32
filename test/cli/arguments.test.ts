import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from '@commander-js/extra-typings';
import { projectPath, selectionOf } from '../../src/cli/input/arguments';
import { changedSettingsFrom, newSettingsFrom, withSettingFlags } from '../../src/cli/input/setting-flags';
import { DEFAULT_MODEL } from '../../src/harness/protocol/settings';
import { tempFolder, writeFiles } from '../support/folders';

const parse = (line: string) =>
  withSettingFlags(new Command())
    .parse(line.match(/\S+/g) ?? [], { from: 'user' })
    .opts();
const newSettings = (line: string, env) => newSettingsFrom(parse(line), env);
const changedSettings = (line: string, current) => changedSettingsFrom(parse(line), current);

describe('settings from flags', () => {
  const local = { model: 'compat/a', baseUrl: 'http://127.0.0.1:1/v1', image: 'mine' };
  const env = { BELAY_MODEL: local.model, BELAY_BASE_URL: local.baseUrl, BELAY_IMAGE: local.image };

  it('choose a model that there is a key for', () => {
    assert.equal(newSettings('', {}).model, DEFAULT_MODEL);
    assert.equal(newSettings('', { OPENAI_API_KEY: 'k', ANTHROPIC_API_KEY: '' }).model, 'openai/gpt-6.2-sol');
    assert.equal(newSettings('', { OPENAI_API_KEY: 'k', ANTHROPIC_API_KEY: 'k' }).model, DEFAULT_MODEL);
  });

  it('come before the environment', () => {
    assert.deepEqual(newSettings('', env), local);
    assert.deepEqual(newSettings('--image other --max-steps 3', env), { ...local, image: 'other', maxSteps: 3 });
    assert.equal(newSettings('--model compat/b', { BELAY_BASE_URL: local.baseUrl }).baseUrl, local.baseUrl);
  });

  it("never carry one provider's URL over to another", () => {
    assert.deepEqual(changedSettings('--model compat/b', local), { ...local, model: 'compat/b' });
    assert.equal(changedSettings('--model openai/b', local).baseUrl, undefined);
    assert.equal(changedSettings('--model openai/b --base-url http://h', local).baseUrl, 'http://h');
    assert.equal(newSettings('--model openai/b', env).baseUrl, undefined);
  });

  it("leave a session's other settings alone, and replace a list as a whole", () => {
    const current = { ...local, judge: true, checks: ['old'], deny: ['web'] };
    assert.deepEqual(changedSettings('', current), current);
    assert.deepEqual(changedSettings('--check a --check b --subagents', current), {
      ...current,
      checks: ['a', 'b'],
      subagents: true,
    });
    assert.deepEqual(changedSettings('--no-checks --no-judge', current), { ...current, checks: [], judge: false });
  });

  it('are refused with what a valid value is', () => {
    for (const [line, nextStep] of [
      ['--max-steps 1.5', 'Give a whole number above 0, with no unit.'],
      ['--max-cost 0', 'Give a number above 0, with no unit.'],
      ['--idle-timeout 90000', 'Give a number above 0, up to 86400, with no unit.'],
      ['--mode fast', 'Give one of act, plan, ask.'],
      ['--check a '.repeat(21), 'Give up to 20 commands, none of them empty.'],
    ])
      assert.throws(() => parse(line), { code: 'usage', nextStep });
    assert.throws(() => newSettings('', { BELAY_SANDBOX: 'none' }), {
      nextStep: 'Give one of docker, local, kubernetes.',
    });
  });
});

describe('PATH arguments', () => {
  const root = tempFolder();
  const outside = tempFolder();
  writeFiles(root, { 'src/a.ts': '' });
  symlinkSync(root, join(outside, 'alias'));
  symlinkSync('src/a.ts', join(root, 'link'));
  const paths = (cwd, ...given) => given.map((path) => projectPath(path, root, cwd));

  it('count from the current folder inside the project, and else from its root', () => {
    assert.deepEqual(paths(join(root, 'src'), 'a.ts', '.', '..', '../..x', 'gone/'), [
      'src/a.ts',
      'src',
      '',
      '..x',
      'src/gone',
    ]);
    assert.deepEqual(paths(outside, 'src/a.ts', '.', join(root, 'src')), ['src/a.ts', '', 'src']);
  });

  it('follow a link to the project, but none within it', () => {
    assert.deepEqual(paths(outside, join(outside, 'alias/link'), join(outside, 'alias/new/b')), ['link', 'new/b']);
  });

  it('must stay inside the project', () => {
    assert.throws(() => paths(root, '../x'), { code: 'usage', message: /outside the session's project/ });
  });

  it('leave the selection open only when nothing is named', async () => {
    assert.deepEqual(await selectionOf([], undefined, { root }, root), {});
    assert.deepEqual(await selectionOf([], ['h1'], { root }, root), { hunks: ['h1'] });
  });
});
