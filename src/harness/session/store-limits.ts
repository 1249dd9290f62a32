import * as z from 'zod';
import { configKey } from '../store/config/key';

export const housekeepingKeys = {
  storeLimitGb: configKey(
    'user',
    z.number().positive().default(20).describe('No turn starts while the store is larger than this.'),
  ),
  idleMinutes: configKey(
    'user',
    z.number().positive().max(10_080).default(30).describe('A sandbox stops when nothing has used it for this long.'),
  ),
};
