import * as z from 'zod';

// Import this before any schema is built. Otherwise zod probes `eval`, which the webview's content security policy
// forbids, and `navigator`, which the extension host logs as an error.
z.config({ jitless: true });
