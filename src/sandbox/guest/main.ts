import { isMainThread } from 'node:worker_threads';
import { createHandlers } from './handlers';
import { serveSearches } from './search/worker';
import { serve } from './serve';

// Arguments: the project's root, and a writable folder outside it for the output of commands.
if (isMainThread) {
  const [root, outputFolder] = process.argv.slice(2);
  if (!root || !outputFolder) throw new Error('Usage: guest ROOT OUTPUT_FOLDER');
  // Agents clean up with `pkill node`. The guest's life is tied to its input alone.
  process.title = 'belay-guest';
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => undefined);
  process.stdin.on('end', () => process.exit(0));
  serve(process.stdin, process.stdout, createHandlers(root, outputFolder));
} else {
  serveSearches();
}
