import type { Files } from '../../../support/folders';

const INSTRUCTION = 'Write the words of words.txt to sorted.txt, in order.';
const WORDS = 'pear\napple\n';
const SOLUTION = 'sort words.txt > sorted.txt\n';

export const harborTask = (image: string): Files => ({
  'task.toml':
    'version = "1.0"\n[metadata]\ntags = ["text"]\n[agent]\ntimeout_sec = 90.0\n[verifier]\ntimeout_sec = 45.0\n[environment]\ngpus = 0\n[environment.env]\n',
  'instruction.md': `${INSTRUCTION}\n`,
  'environment/Dockerfile': `FROM ${image}\nWORKDIR /app\nCOPY words.txt .\n`,
  'environment/words.txt': WORDS,
  'tests/expected.txt': 'apple\npear\n',
  'tests/test.sh':
    'if cmp sorted.txt /tests/expected.txt; then echo 1; else echo 0; fi | tail -n 1 > /logs/verifier/reward.txt\n',
  'solution/solve.sh': SOLUTION,
});

/** The test image has no pytest, so the script prints the summary itself. Like many, it ends well either way. */
export const originalTask = (image: string): Files => ({
  'task.yaml': `# A comment\ninstruction: |-\n  ${INSTRUCTION}\ntags: [text]\nparser_name: pytest\nmax_agent_timeout_sec: 90.0\nmax_test_timeout_sec: 45.0\n`,
  Dockerfile: `FROM ${image}\nWORKDIR /srv\nWORKDIR words\nCOPY words.txt .\n`,
  'docker-compose.yaml': 'services:\n  client:\n    build:\n      dockerfile: Dockerfile\n    image: ${IMAGE_NAME}\n',
  'words.txt': WORDS,
  'tests/expected.txt': 'apple\npear\n',
  'run-tests.sh': [
    'echo "===== short test summary info ====="',
    'echo "PASSED test_outputs.py::test_words"',
    'if cmp -s sorted.txt "$TEST_DIR/expected.txt"; then result=PASSED; else result=FAILED; fi',
    'echo "$result test_outputs.py::test_order"\n',
  ].join('\n'),
  'solution.sh': SOLUTION,
});
