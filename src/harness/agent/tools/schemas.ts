import * as z from 'zod';

/** Text that is handed to the operating system, where a NUL would end it early. */
export const systemText = z.string().refine((text) => !text.includes('\0'), 'must not hold a NUL character');

export const filePath = systemText.min(1);
