import assert from 'node:assert/strict';
import { emptyTranscript, withEvent } from '../../../../src/webview/transcript/transcript';
import { logOf, replied, said } from '../../events';

const connection = (host: string, more = {}) =>
  ({ type: 'connection', host, port: 443, verdict: 'allowed', sent: 24, received: 1000, ...more }) as const;
const nothing = { sent: 0, received: 0 };

describe('connections in the transcript', () => {
  it('share one remark for each message of the user', () => {
    const { items } = logOf([
      said('one'),
      connection('a.test', { ...nothing, open: true }),
      replied('Working.'),
      connection('a.test', { count: 300 }),
      connection('b.test', { ...nothing, verdict: 'denied' }),
      connection('a.test'),
      said('two'),
      connection('::1'),
    ]).reduce(withEvent, emptyTranscript);
    assert.deepEqual(
      items.map((item) => (item.kind === 'remark' ? item.quote : item.kind)),
      ['user', 'a.test:443 ×301, 2.0 KiB\nb.test:443 blocked', 'text', 'user', '[::1]:443, 1.0 KiB'],
    );
  });
});
