import { PROVIDERS } from '../../src/harness/protocol/providers';

/** The environment variables that a user may set, with their meanings. */
export const VARIABLES: [names: string[], meaning: string][] = [
  [['BELAY_HOME'], 'The store, which also holds your config. By default `~/.belay`.'],
  [
    ['BELAY_MODEL', 'BELAY_BASE_URL', 'BELAY_IMAGE', 'BELAY_SANDBOX'],
    'In the terminal, defaults for [the flags](cli.md) of those names.',
  ],
  [['BELAY_RUNTIME_IMAGE'], 'The image that [lends its Node](sandbox.md#what-an-image-needs), like `runtimeImage`.'],
  [
    ['BELAY_SETUP_SERVERS'],
    'In the editor, the servers that [set-up](getting-started.md#connect-a-model) contacts in place of the presets: `ollama=http://gpu:11434/v1,…`, or `none`.',
  ],
  [
    ['BELAY_TELEMETRY'],
    '`on`, `content` or `off`: whether turns go to your [OpenTelemetry collector](integrations.md#opentelemetry). It wins over `telemetry`.',
  ],
  ...PROVIDERS.flatMap(({ id, keyVariable }): [string[], string][] =>
    keyVariable ? [[[keyVariable], `The key for \`${id}/\` models.`]] : [],
  ),
  [
    ['DOCKER_HOST', 'DOCKER_CONTEXT', 'DOCKER_CONFIG', 'DOCKER_CERT_PATH', 'DOCKER_TLS', 'DOCKER_TLS_VERIFY'],
    'Choose [the engine](sandbox.md#engines), and how to reach it.',
  ],
  [
    ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY', 'NODE_EXTRA_CA_CERTS', 'SSL_CERT_FILE'],
    'A [company proxy](sandbox.md#behind-a-company-proxy) and its certificates.',
  ],
  [['NO_COLOR'], 'Turns colour off in the terminal.'],
];
