import * as z from 'zod';

// Imported before any schema is built. Otherwise zod probes `eval`, which the page's policy forbids, and `navigator`,
// which the extension host logs as an error.
z.config({ jitless: true });
