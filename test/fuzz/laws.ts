import { cacheLaws } from './caches';
import { commandOutputLaws } from './command-output';
import { dockerStreamLaws } from './docker-stream';
import { frontMatterLaws } from './front-matter';
import { guestLaws } from './guest';
import type { Law } from './law';
import { logLaws } from './log';
import { modelStreamLaws } from './model-streams';
import { patchLaws } from './patches';
import { projectFileLaws } from './project-files';
import { proxyLaws } from './proxy';

export const LAWS: Law[] = [
  ...guestLaws,
  ...dockerStreamLaws,
  ...logLaws,
  ...cacheLaws,
  ...patchLaws,
  ...proxyLaws,
  ...frontMatterLaws,
  ...modelStreamLaws,
  ...projectFileLaws,
  ...commandOutputLaws,
];
