import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../support/folders';
import { png } from '../support/images';
import { call, endScenarios, eventsOf, scenario } from '../support/scenario';
import { FORMATS } from '../support/scripted-model';

describe('reading images', () => {
  afterEach(endScenarios);

  it('shows what is an image, refuses what is not, and goes on without one that the server refuses', async () => {
    const jpeg = Buffer.from('ffd8ffe000104a46494600010100000100010000ffc0000b080002000301011100ffd9', 'hex');
    const files = {
      'fake.png': 'not found',
      'empty.png': '',
      'cut.png': png(1, 1).subarray(0, 10),
      'wide.png': png(9000, 1),
      'heavy.png': Buffer.concat([png(1, 1), Buffer.alloc(3_750_000)]),
      unnamed: png(4, 5),
      'photo.png': jpeg,
    };
    const root = tempFolder();
    for (const [name, bytes] of Object.entries(files)) writeFileSync(join(root, name), bytes);
    const { create, open, act, model } = await scenario(root, { format: FORMATS[0] });
    const session = await create();
    const refusal = { status: 400, body: { error: { message: 'Could not process image' } } };
    const results = await act(session, ...Object.keys(files).map((path) => call('read', { path })), refusal);

    assert.deepEqual(
      results.map((text) => text.split('. ')[0]),
      [
        'The 9 bytes of fake.png are not a PNG, JPEG, GIF or WebP image',
        'The 0 bytes of empty.png are not a PNG, JPEG, GIF or WebP image',
        'cut.png is a damaged image/png',
        'wide.png is 9000×1 pixels, and a side may have 8000',
        `heavy.png has ${files['heavy.png'].length} bytes, and an image may have 3750000`,
        '[image/png, 4×5 pixels]',
        '[image/jpeg, 3×2 pixels]',
      ],
    );
    assert.match(eventsOf(session.events, 'retry')[0]!.reason, /refused images/);
    await session.close();
    await act(await open());
    const shown = ({ raw }) => [files.unnamed, jpeg].map((bytes) => raw.includes(bytes.toString('base64')));
    assert.deepEqual(model.requests.slice(-3).map(shown), [
      [true, true],
      [true, false],
      [true, false],
    ]);
    assert.match(model.requests.at(-1)!.raw, /An image was left out/);
    assert.doesNotMatch(model.requests.at(-1)!.raw, /belayImagesRefused/);
  });
});
