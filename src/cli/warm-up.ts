import { defaultHome } from '../harness/store/home';
import { startSpareThread } from '../harness/workspace/worker/client';

// Imported first. A turn's first request waits for the worker thread, which so starts while the CLI itself loads.
if (['run', 'resume', 'task'].includes(process.argv[2] ?? '')) startSpareThread(__dirname, defaultHome(process.env));
