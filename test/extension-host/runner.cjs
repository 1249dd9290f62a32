const { appendFileSync, renameSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { format } = require('node:util');
const { Mocha } = require('mocha');

/** VS Code calls this inside the extension host, whose console nobody sees: output and counts go to files. */
exports.run = async function run() {
  const folder = process.env.BELAY_TEST_REPORT_FOLDER;
  const print = (...parts) => appendFileSync(join(folder, 'output.txt'), `${format(...parts)}\n`);
  let counts = { passed: 0, failed: 1 };
  try {
    Mocha.reporters.Base.consoleLog = print;
    const mocha = new Mocha({ timeout: 120_000, forbidOnly: true, forbidPending: true, color: false });
    mocha.addFile(process.env.BELAY_TEST_BUNDLE);
    counts = await new Promise((resolve) => {
      const runner = mocha.run((failed) => resolve({ passed: runner.stats.passes, failed }));
    });
  } catch (error) {
    print(error);
  }
  writeFileSync(join(folder, 'counts.partial'), JSON.stringify(counts));
  renameSync(join(folder, 'counts.partial'), join(folder, 'counts.json'));
};
