const { writeFileSync } = require('node:fs');
const { Mocha } = require('mocha');

/** Mocha's usual report, plus a file with the passes and failures, for `npm test` to sum up, and each test file's time. */
module.exports = class CountingReporter extends Mocha.reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    const milliseconds = {};
    runner.on('pass', ({ file, duration }) => (milliseconds[file] = (milliseconds[file] ?? 0) + duration));
    const failures = [];
    runner.on('fail', (test, error) => {
      const place = /test\/[\w/.-]+:\d+/.exec(error.stack)?.[0] ?? '';
      failures.push(`${test.fullTitle()} ${place}: ${String(error.message).replace(/\s+/g, ' ').slice(0, 300)}`);
    });
    runner.once('end', () => {
      const { passes: passed, failures: failed } = runner.stats;
      writeFileSync(process.env.BELAY_TEST_COUNTS, JSON.stringify({ passed, failed, failures, milliseconds }));
    });
  }
};
