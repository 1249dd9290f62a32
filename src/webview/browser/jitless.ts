import * as z from 'zod';

// The page's policy forbids `eval`, which zod would otherwise try when the first schema is built.
z.config({ jitless: true });
