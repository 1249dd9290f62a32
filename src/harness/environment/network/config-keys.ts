import * as z from 'zod';
import { configKey } from '../../store/config/config-files';
import { isHostRule } from './host-rules';

export const networkKeys = {
  allowHosts: configKey(
    'both',
    z
      .array(z.string().refine(isHostRule, 'expected HOST, HOST:PORT or *.DOMAIN, with no scheme or path'))
      .default([])
      .describe('Hosts that the sandbox may reach, as HOST, HOST:PORT or *.DOMAIN.'),
  ),
  forward: configKey(
    'project',
    z
      .array(z.int().min(1).max(65535))
      .default([])
      .describe('Ports on your own loopback that the sandbox reaches on its own.'),
  ),
};
