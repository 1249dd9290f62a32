// Preloaded into a process and its worker threads. Each change to a file under KILL_UNDER, or to an open file, has a
// point before it and one after it. At point number KILL_AT the process dies as by `kill -9`.
const fs = require('node:fs');

const { KILL_AT, KILL_UNDER, KILL_COUNTER } = process.env;
const { openSync, writeSync, fstatSync } = fs;
// The threads share no memory, so they count in a file's length.
const counter = openSync(KILL_COUNTER, 'a');

function point() {
  writeSync(counter, '.');
  if (fstatSync(counter).size === Number(KILL_AT)) process.kill(process.pid, 'SIGKILL');
}

let inside = false;
for (const verb of [
  'open',
  'writeFile',
  'appendFile',
  'rename',
  'unlink',
  'rmdir',
  'mkdir',
  'symlink',
  'chmod',
  'fchmod',
]) {
  const real = fs[`${verb}Sync`];
  fs[`${verb}Sync`] = (...args) => {
    const target = verb === 'symlink' ? args[1] : args[0];
    const reads = verb === 'open' && (args[1] ?? 'r') === 'r';
    if (inside || reads || !(typeof target === 'number' || String(target).startsWith(KILL_UNDER))) return real(...args);
    point();
    inside = true;
    try {
      return real(...args);
    } finally {
      inside = false;
      point();
    }
  };
}
