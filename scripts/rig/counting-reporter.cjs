const { writeFileSync } = require('node:fs');
const { Mocha } = require('mocha');

/** Mocha's usual report, plus a file with the counts, for `npm test` to add up, and each test file's time. */
module.exports = class CountingReporter extends Mocha.reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    const milliseconds = {};
    runner.on('pass', ({ file, duration }) => (milliseconds[file] = (milliseconds[file] ?? 0) + duration));
    runner.once('end', () => {
      const { passes, failures } = runner.stats;
      writeFileSync(process.env.BELAY_TEST_COUNTS, JSON.stringify({ passed: passes, failed: failures, milliseconds }));
    });
  }
};
