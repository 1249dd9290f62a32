import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import fc from 'fast-check';
import { withoutForeignLiterals } from '../../../../src/base/text/foreign-literals';
import { redactCredentials } from '../../../../src/harness/workspace/secrets/detector';
import { redactNote } from '../../../../src/harness/workspace/secrets/find-secrets';
import { Redactor } from '../../../../src/harness/workspace/secrets/redactor';
import { addProviderKey, evidenceIn, holdsProviderKey } from '../../../../src/harness/workspace/secrets/secret-files';

const TOKEN = `ghp_${'a1B2'.repeat(9)}`;
const KEY = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
const RANDOM = 'q7Lx2VbR9mKd0TzHw4Ne7aQ';
const manifest = (kind: string, data: string) => `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: db\n${data}\n`;

const notebook = (...lines: string[]) =>
  JSON.stringify({ nbformat: 4, cells: [{ cell_type: 'code', source: lines.map((line) => `${line}\n`) }] }, null, 1);

type Files = Record<string, string>;

const ALWAYS: Files = {
  ...Object.fromEntries(
    ['.env', 'a/.ENV', '.env copy', '.env~', '.dev.vars', 'id_ed25519', 'a/.aws/credentials', 'kubeconfig']
      .concat('terraform.tfstate', 'terraform.tfstate.backup', 'config/master.key', 'config/credentials/production.key')
      .map((path) => [path, 'anything']),
  ),
  'a/.ENV.local': 'DB_PASSWORD=hunter\n',
  '.env-prod': `A=${RANDOM}\n`,
  '.env.staging': 'DATABASE_URL=postgres://app:s3cr3t-pw-1@db/app\n',
  '.env.live': 'ADMIN_PASSWORD="!open sesame"\n',
  'web/.env.js': `module.exports={apiKey:'${RANDOM}'};\n`,
  'latest/key.pem': KEY,
  'locales/it/key.pem': KEY,
  '.envrc': 'export DB_PASSWORD=correct-horse\n',
  'prod.env': 'STRIPE_SECRET=abc123def456\n',
  'terraform.tfvars': 'region = "eu-west-1"\ndb_password = "tr0ub4dor&3"\n',
  'envs/test/terraform.tfvars': 'api_token = "tr0ub4dor&3"\n',
  'AuthKey_AB12.p8': KEY,
  'tls/server.whatever': KEY,
  'account.json': JSON.stringify({ type: 'service_account', key: KEY }),
  'k8s/db.yaml': `${manifest('Service', '')}---\n${manifest('Secret', 'data:\n  login: aHVudGVyMg==')}`,
  'k8s/flow.yml': manifest('"Secret"', 'stringData: { login: hunter }'),
  'k8s/db.json': JSON.stringify({ kind: 'Secret', data: { login: 'aHVudGVyMg==' } }),
  'cluster.conf': 'users:\n- user:\n    client-key-data: LS0tLS1CRUdJTg==\n',
  '.npmrc': '//registry.invalid/:_authToken=abc\n',
  'config/secrets.yml': 'production:\n  secret_key_base: correct-horse\n',
  'notes.txt': `the token is ${TOKEN}\n`,
  '.env.example': `GITHUB_TOKEN=${TOKEN}\n`,
};
const UNLESS_TRACKED: Files = {
  'api/.envrc': 'use flake\nexport TOKEN=$(pass show api)\n',
  'dev.tfvars': 'region = "eu-west-1"\nstate_key = "prod/terraform.tfstate"\n',
  'go.env': 'GOTOOLCHAIN=auto\n',
  '.env.test': 'DB_PASSWORD=postgres\n',
  'testdata/key.pem': KEY,
  'Api.Tests/certs/dev.pfx': '\0',
  'test/fixtures/.env': 'TOKEN=abc123def456\n',
  'src/client.js': `const token = '${TOKEN}';\n`,
  'tls_test.go': `const key = \`${KEY}\`\n`,
  'config/database.yml': 'production:\n  password: s3cr3t-pw-1\n',
  'local.settings.json': '{"Values":{"Db":"postgres://app:s3cr3t-pw-1@db/app"}}',
  'prod.env.bak': 'A=1\n',
  'token.txt': 'abc123def456\n',
  '.streamlit/secrets.toml': 'db = "abc123def456"\n',
  'settings.xml': '<server><password>correct-horse-battery</password></server>',
  'wp-config.php': "<?php define('DB_PASSWORD', 'abc123def456');",
  '.env.js': 'module.exports={a:1}\n',
  '.env.development': 'VITE_API=http://localhost:3000\nVITE_TITLE=My little shop\n',
  '.env.production': `NEXT_PUBLIC_URL=https://shop.example/v2\nNEXT_PUBLIC_SITE_ID=${RANDOM}\n`,
  ...Object.fromEntries(
    ['src/integrationTest/resources', 'src/testFixtures', 'app/src/androidTest', 'src/it', 't', 'ShopUITests'].flatMap(
      (folder) => [
        [`${folder}/key.pem`, KEY],
        [`${folder}/client.p12`, '\0'],
      ],
    ),
  ),
  'config.local.js': `module.exports={apiKey:'${RANDOM}'};\n`,
  'db.go': `password := "${RANDOM}"\n`,
  'client.ts': `const apiKey: string = '${RANDOM}';\n`,
  'app.py': `os.environ["API_TOKEN"] = "${RANDOM}"\n`,
  'wifi.ino': `const char password[] = "${RANDOM}";\n`,
  'arduino_secrets.h': `#define SECRET_PASS "${RANDOM}"\n`,
  'web.config': `<add key="ApiKey" value="${RANDOM}" />`,
  'Keys.plist': `<key>ApiKey</key>\n\t<string>${RANDOM}</string>\n`,
  'k8s/app.yaml': manifest('Deployment', `env:\n  - name: DB_PASSWORD\n    value: ${RANDOM}`),
  'dev.postman_environment.json': JSON.stringify({ values: [{ key: 'api_key', value: RANDOM }] }),
  'prod.postman_environment.json': JSON.stringify({ values: [{ key: 'token', value: RANDOM }] }, null, '\t'),
  'secrets/db_password.txt': `${RANDOM}\n`,
  'api_key.txt': RANDOM.replace(/\d/g, 'j'),
  'env.list': `DB_PASSWORD=${RANDOM}\n`,
  'req.http': `GET https://api.example.test/\nAuthorization: Bearer ${RANDOM}\n`,
  'letters.http': 'GET https://api.example.test/\nAuthorization: Bearer kqzvBwhtrmXpdlsnJgfcyaeu\n',
  'raw.http': `GET https://api.example.test/\nAuthorization: ${RANDOM}\n`,
  'scheme.hurl': `GET https://api.example.test/\nAuthorization: SSWS ${RANDOM}\n`,
  'key.http': `GET https://api.example.test/\nX-Api-Key: ${RANDOM}\n`,
  'cookie.http': `GET https://api.example.test/\nCookie: theme=dark; sid=${RANDOM}\n`,
  'login.bru': `auth:bearer {\n  token: ${RANDOM}\n}\n`,
  'fetch.sh': `curl -u admin:${RANDOM} https://api.example.test/\n`,
  'headers.py': `headers["Authorization"] = f"Bearer ${RANDOM}"\n`,
  'letters.py': 'api_key = "kQZvbWHtrMXpdLSnjGFcyaEU"\n',
  'explore.ipynb': notebook('import os', `api_key = "${RANDOM}"`),
  'magic.ipynb': notebook(`%env API_TOKEN=${RANDOM}`),
  'plots.ipynb': JSON.stringify([{ 'image/png': 'A'.repeat(1_100_000) }, `token = "${RANDOM}"`]),
  'explore.html': `<span class="n">api_key</span> <span class="o">=</span> <span class="s2">&quot;${RANDOM}&quot;</span>`,
  'app.js.map': JSON.stringify({ sourcesContent: [`const apiKey = "${RANDOM}";\n`] }),
  'steps.json': JSON.stringify({ script: `login(password="${RANDOM}")` }),
  'deploy.ps1': `$password = "${RANDOM}"\n`,
  'login.ps1': '$password = ConvertTo-SecureString "Summer2024!" -AsPlainText\n',
  'setenv.bat': `set API_TOKEN=${RANDOM}\n`,
  'setenv.sh': 'export API_TOKEN=abc123def456\n',
};
const NEVER: Files = {
  'web/.env.example': `API_KEY=abc123def456\nGITHUB_TOKEN=ghp_${'x'.repeat(36)}\n`,
  '.env.prod.template': 'A=\n',
  'example.env': 'A=\n',
  'terraform.tfvars.example': 'db_password = "tr0ub4dor&3"\n',
  'id_rsa.pub': 'ssh-rsa AAAA',
  'cert.pem': '-----BEGIN CERTIFICATE-----\n',
  'web/.npmrc': '_authToken=${TOKEN}\n',
  '.env/bin/python': '',
  'src/env.ts': 'export const password = process.env.DB_PASSWORD2;\n',
  'src/.env.d.ts': 'export {}\ninterface Env {\n  API_TOKEN: string;\n}\n',
  'src/lexer.js': `const token = 'Utf8StringLiteralExpression', cache_key = 'user-profile-v2-2024';\n`,
  'src/login.test.js': `const password = '${RANDOM}';\n`,
  'api.http': 'GET https://api.example.test/\nAuthorization: Bearer {{token}}\n',
  'guide.http':
    'GET https://api.example.test/\nAuthorization: Bearer yourPersonalAccessToken\nCookie: theme=solarized-dark-2\n',
  'src/http.js': 'const headers = { Authorization: buildAuthorizationHeader, Cookie: cookies.join() };\n',
  'plain.ipynb': notebook('api_key = os.environ["API_KEY"]', 'token = tokenizer.eos_token', 'password = "changeme"'),
  'k8s/web.yaml': manifest(
    'Deployment',
    'env:\n  - name: DB_PASSWORD\n    valueFrom:\n      secretKeyRef: { name: db }',
  ),
  'src/secrets.py': 'token = load_token2(path)\n',
  'src/pem.js': `const HEADER = '${KEY.split('\n')[0]}';\n`,
  'README.md': 'Connect to postgres://app:s3cr3t-pw-1@db.example.net/app\n',
  'locales/nl/credentials.json': '{"password": "Wachtwoord"}',
  'compose.yml': 'environment:\n  POSTGRES_PASSWORD: postgres\n  API_TOKEN: ${API_TOKEN}\n',
  'chart/secret.yaml': manifest('Secret', 'data:\n  password: {{ .Values.password | b64enc }}'),
  'sops/secret.yaml': manifest('Secret', 'data:\n  password: ENC[AES256_GCM,data:abc123]'),
  'k8s/external-secret.yaml': manifest('ExternalSecret', 'spec:\n  data:\n  - secretKey: db-password'),
  'package-lock.json': '{"js-token": "4.0.0-beta1"}',
};

const SAVED_AS: Record<string, (text: string) => Buffer> = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a BOM and CRLF': (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`),
  'UTF-16': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
};

describe('the detector of secrets', () => {
  for (const [name, saved] of Object.entries(SAVED_AS)) {
    it(`tells secrets from source, templates and fixtures, saved as ${name}`, () => {
      const withheld = (isTracked: boolean) =>
        Object.entries({ ...ALWAYS, ...UNLESS_TRACKED, ...NEVER })
          .filter(([path, text]) => evidenceIn({ path, bytes: saved(text), isTracked }))
          .map(([path]) => path);
      assert.deepEqual(withheld(true), Object.keys(ALWAYS));
      assert.deepEqual(withheld(false), Object.keys({ ...ALWAYS, ...UNLESS_TRACKED }));
    });
  }

  it('reads a file that is one endless word, and finds a token at its end', () => {
    const bytes = Buffer.from(`${'a'.repeat(20_000_000)} ${TOKEN}`);
    assert.equal(evidenceIn({ path: 'data.txt', bytes, isTracked: true }), 'token');
  });

  it('redacts any token of the known forms wherever it stands, and changes nothing twice', () => {
    const letters = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ';
    const random = (length: number, alphabet = `${letters}0123456789`) =>
      fc.noBias(fc.string({ unit: fc.constantFrom(...alphabet), minLength: length, maxLength: length }));
    const forms: [prefix: string, rest: fc.Arbitrary<string>][] = [
      ['ghp_', random(36)],
      ['glpat-', random(20)],
      ['npm_', random(36)],
      ['hf_', random(34, letters)],
      ['sk_live_', random(24)],
      ['shpat_', random(32)],
      ['dckr_pat_', random(27)],
      ['xoxb-12345-', random(24)],
      ['sk-ant-oat01-', random(90)],
      ['AIza', random(35)],
      ['aws_secret_access_key = ', random(40)],
      ['mongodb+srv://app:1a', random(12).map((password) => `${password}@db.example.net/app`)],
    ];
    const cases = fc.oneof(...forms.map(([prefix, rest]) => rest.map((value) => [prefix, value])));
    const edge = fc.constantFrom('', ' ', '"', '\n', '\\n', `${'filler text '.repeat(50)}`);
    const law = fc.property(edge, cases, fc.constantFrom('', ' ', '"', '\n'), (before, [prefix, value], after) => {
      const redacted = redactCredentials(before + prefix! + value! + after);
      assert.ok(!redacted.includes(value!.slice(0, 12)), redacted);
      assert.equal(redactCredentials(redacted), redacted);
    });
    fc.assert(law, { seed: 1, numRuns: 1000 });
  });

  it('redacts a token that a comment asks secretlint to pass over, and leaves ordinary text alone', () => {
    assert.match(redactCredentials(`${TOKEN} // secretlint-disable-line`), /^\[redacted:github-key-\w{6}\] /);
    const plain = `npm_package_config_build_output_folder_x postgres://app:s3cr3t-pw-1@localhost/app ${'0a1b'.repeat(10)}`;
    assert.equal(redactCredentials(plain), plain);
  });

  it("finds a provider's key in any encoding, but takes a local server's word for no key", () => {
    const key = 'made-up-key-7f3a91c2d4e8';
    for (const each of [key, 'not-needed']) addProviderKey(each);
    const wide = Buffer.from(`x${key}x`, 'utf16le');
    const inBase64 = ['', 'a', 'ab'].map((start) => Buffer.from(Buffer.from(`${start}${key}\n`).toString('base64')));
    for (const bytes of [Buffer.from(`\0${key}`), wide, Buffer.from(wide).swap16(), ...inBase64])
      assert.ok(holdsProviderKey(bytes));
    assert.ok(!holdsProviderKey(Buffer.from(`not-needed ${key.slice(0, -1)}`)));
  });

  it("blanks the strings in a diagnostic's types that come from another file", () => {
    const blanked = (message: string) => withoutForeignLiterals(message, () => `let a: number = key ?? 'own';`);
    assert.equal(
      blanked(`Type '"own" | { k: "it's hush"; }' isn't assignable to type 'number'.`),
      `Type '"own" | { k: "…"; }' isn't assignable to type 'number'.`,
    );
    assert.equal(blanked(`"Literal['hush', 'own']" is not "int"`), `"Literal['…', 'own']" is not "int"`);
  });

  it('hides a password that a note gives in prose, and keeps notes about passwords', () => {
    const notes = ['The staging password is %', 'Log in as admin with password %.', 'The password for the DB is `%`'];
    for (const note of [...notes, 'Passphrase for the key: %', 'The API token was changed to % on Monday'])
      assert.equal(redactNote(note.replace('%', 'hunter22'), new Redactor()), note.replace('%', '[redacted:secret]'));
    assert.equal(redactNote('The password is swordfish', new Redactor()), 'The password is [redacted:secret]');
    const plain = ['The password is hashed', 'The password is in 1Password', 'The token is read from CI_TOKEN_2'];
    for (const note of [...plain, 'Password reset is tested in test/auth2.ts', 'The token format is base64'])
      assert.equal(redactNote(note, new Redactor()), note);
  });
});
