import { startPrivateEngine, stopPrivateEngine } from './rig/engine.mjs';

const [command, ...extra] = process.argv.slice(2);
try {
  if (command === 'start' && extra.length === 0) {
    console.log(`DOCKER_HOST=${await startPrivateEngine()}`);
  } else if (command === 'stop' && extra.length === 0) {
    console.log((await stopPrivateEngine()) ? 'Stopped the private engine.' : 'The private engine is not running.');
  } else {
    console.error('Usage: node scripts/engine.mjs start|stop');
    process.exitCode = 2;
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
