const { writeFileSync } = require('node:fs');
const { Mocha } = require('mocha');

/** Mocha's usual report, plus the counts in a file, for `npm test` to add up. */
module.exports = class CountingReporter extends Mocha.reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    runner.once('end', () => {
      const { passes, failures } = runner.stats;
      writeFileSync(process.env.BELAY_TEST_COUNTS, JSON.stringify({ passed: passes, failed: failures }));
    });
  }
};
