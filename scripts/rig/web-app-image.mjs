import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { exclusively } from './cache.mjs';
import { docker, privateDockerHost } from './engine.mjs';

/** `base` plus Flask and psycopg2, for a sandbox. As a service, the same image runs PostgreSQL. */
export function webAppImage(dockerHost, base) {
  const folder = fileURLToPath(new URL('web-app/', import.meta.url));
  const recipe = ['Dockerfile', 'start-postgres.sh'].map((name) => readFileSync(folder + name, 'utf8'));
  const hash = createHash('sha256').update([base, ...recipe].join('\0'));
  const image = `belay-test-web-app:${hash.digest('hex').slice(0, 8)}`;
  return exclusively('belay-test-web-app', async () => {
    if (await docker(dockerHost, 'images', '--quiet', image)) return image;
    console.error(`Making the image ${image} from Debian's packages (once)`);
    // The private engine has no bridge.
    const network = dockerHost === privateDockerHost() ? ['--network', 'host'] : [];
    await docker(dockerHost, 'build', ...network, '--force-rm', '--build-arg', `BASE=${base}`, '--tag', image, folder);
    return image;
  });
}
