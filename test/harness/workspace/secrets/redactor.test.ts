import assert from 'node:assert/strict';
import fc from 'fast-check';
import { cutMiddle, shorten } from '../../../../src/base/text/cut';
import { Secrets } from '../../../../src/harness/environment/secrets';
import { secretsInFile } from '../../../../src/harness/workspace/secrets/find-secrets';
import { Redactor } from '../../../../src/harness/workspace/secrets/redactor';

const redacted = (path: string, content: string, text = content) =>
  new Redactor(secretsInFile(path, content)).redact(text);

describe('redaction', () => {
  it('gives the same text however it is cut into pieces, holds no secret, and changes nothing twice', () => {
    const word = (minLength: number) => fc.string({ unit: fc.constantFrom('a', 'b', '.'), minLength, maxLength: 9 });
    const cases = fc
      .array(word(6), { minLength: 1, maxLength: 3 })
      .chain((values) =>
        fc.tuple(fc.constant(values), fc.array(fc.oneof(word(0), fc.constantFrom(...values))), fc.nat({ max: 7 })),
      );
    const law = fc.property(cases, ([values, words, size]) => {
      const redactor = new Redactor(values.map((value, index) => [`N${index}`, value]));
      const text = words.join('');
      let [shown, waiting] = ['', ''];
      for (let at = 0; at < text.length; at += size + 1) {
        const { ready, held } = redactor.redactSoFar(waiting + text.slice(at, at + size + 1));
        [shown, waiting] = [shown + ready, held];
      }
      const whole = redactor.redact(text);
      assert.equal(shown + redactor.redact(waiting), whole);
      assert.equal(redactor.redact(whole), whole);
      assert.ok(!values.some((value) => whole.includes(value)));
    });
    fc.assert(law, { seed: 1, numRuns: 500 });
  });

  it('hides the part of a secret that is left on either side of a cut', () => {
    const secret = 'q7Zk2mXv9Lp4Rt8Wn3Yb';
    const redactor = new Redactor([['TOKEN', secret]]);
    const lines = `token=${secret}\n`.repeat(40);
    for (let size = 100; size < 160; size++) {
      const shown = [cutMiddle(lines, size), shorten(lines, size)].map((text) => redactor.redact(text)).join('\n');
      for (let at = 0; at + 6 <= secret.length; at++) assert.ok(!shown.includes(secret.slice(at, at + 6)), shown);
      assert.equal(redactor.redact(shown), shown);
    }
    assert.equal(redactor.redact(`token=${secret.slice(0, 12)}… and more`), 'token=[redacted:TOKEN]… and more');
    assert.equal(redactor.redact('Loading… done'), 'Loading… done');
  });

  const files: [path: string, content: string, expected: string][] = [
    ['.env', 'export API_KEY = "ab cd\\"ef" # note', 'export API_KEY = "[redacted:API_KEY]" # note'],
    [
      '.env',
      "A_PASS='hunter#22'\r\nB_PASS=hunter33 # b\r\n",
      "A_PASS='[redacted:A_PASS]'\r\nB_PASS=[redacted:B_PASS] # b\r\n",
    ],
    ['.env', 'DB_PASS=abc#defghi', 'DB_PASS=[redacted:DB_PASS]'],
    [
      '.env',
      'EMPTY=\n# OLD_TOKEN=abcdef12\nSTRIPE=sk_live_1a2b3c',
      'EMPTY=\n# OLD_TOKEN=[redacted:OLD_TOKEN]\nSTRIPE=[redacted:STRIPE]',
    ],
    ['.env', 'KEY="line one\nline two"', 'KEY="[redacted:KEY]\n[redacted:KEY]"'],
    [
      '.env',
      'URL=redis://:p%40ss-word@h/0?token=abcdefg&a=b',
      'URL=redis://:[redacted:URL]@h/0?token=[redacted:URL]&a=b',
    ],
    [
      'a.json',
      '{"db":{"password":"a\\u0062cdefg","name":"bookshop-1"}}',
      '{"db":{"password":"[redacted:password]","name":"bookshop-1"}}',
    ],
    [
      'a.ini',
      '[default]\naws_secret_access_key = ab/cd+ef12 ; old\nregion = eu-west-1',
      '[default]\naws_secret_access_key = [redacted:aws_secret_access_key] ; old\nregion = eu-west-1',
    ],
    [
      'a.yml',
      'db:\n  password: swordfish\n  host: db.internal',
      'db:\n  password: [redacted:password]\n  host: db.internal',
    ],
    ['.npmrc', '//r.test/:_authToken=npm_abc123', '//r.test/:_authToken=[redacted:_authToken]'],
    ['.netrc', 'machine h login me password swordfish', 'machine h login me password [redacted:.netrc]'],
    ['master.key', '0123456789abcdef\n', '[redacted:master.key]\n'],
    [
      'k.pem',
      '-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq\n-----END PRIVATE KEY-----',
      '-----BEGIN PRIVATE KEY-----\n[redacted:k.pem]\n-----END PRIVATE KEY-----',
    ],
  ];
  for (const [path, content, expected] of files)
    it(`reads ${path}: ${JSON.stringify(content.slice(0, 30))}`, () => assert.equal(redacted(path, content), expected));

  it('knows a value again when a program has decoded or encoded it', () => {
    const text = 'p@ss"word p%40ss%22word "p@ss\\"word"';
    assert.equal(redacted('.env', 'U=pg://a:p%40ss%22word@h', text), '[redacted:U] [redacted:U] "[redacted:U]"');
  });

  it('finds a password in a file of any encoding, as a tool or a command would show it', async () => {
    const text = 'DB_PASSWORD=café-au-lait\r\n';
    const [marked, legacy] = [`\ufeff${text}`, Buffer.from(text, 'latin1')];
    for (const bytes of [Buffer.from(marked), Buffer.from(marked, 'utf16le'), legacy]) {
      const secrets = new Secrets({} as any);
      await secrets.learnFiles([{ path: '.env', kind: 'file', bytes }]);
      const shown = bytes === legacy ? legacy.toString() : text;
      assert.equal(secrets.redactor.redact(shown), 'DB_PASSWORD=[redacted:DB_PASSWORD]\r\n');
    }
  });

  it('leaves trivial values alone', () => {
    const content =
      'DEBUG=true\nPORT=5432\nNODE_ENV=development\nHOST=127.0.0.1\nDB_PASSWORD=postgres\nDB_NAME=shop_test\n' +
      'API=http://localhost:3000/api\nAUTH_URL=http://localhost:3000\nTOKEN=${OTHER}\nDIR=./var/uploads\n' +
      'AUTH_PROVIDER=google\nSESSION_COOKIE_NAME=session\nPRIVATE_KEY_PATH=./keys/a.pem\n';
    assert.deepEqual(secretsInFile('.env', content), []);
  });
});
