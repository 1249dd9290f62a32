import { Problem } from '../../../base/problem';
import { providerNamed, PROVIDERS } from '../../protocol/providers';

const HOW_TO_WRITE = 'Write it as provider=URL, with commas between several, or as none.';

/**
 * The base URLs, by provider, that set-up may contact when the user has named none: the presets', unless
 * BELAY_SETUP_SERVERS lists others. A provider that is missing here is not contacted.
 */
export function setupServers(env: NodeJS.ProcessEnv): Map<string, string> {
  const list = env.BELAY_SETUP_SERVERS?.trim();
  if (list === undefined) return new Map(PROVIDERS.flatMap(({ id, baseUrl }) => (baseUrl ? [[id, baseUrl]] : [])));
  if (list === '' || list === 'none') return new Map();
  return new Map(
    list.split(',').map((entry) => {
      const [, id, url] = /^(\w+)=(https?:\/\/\S+)$/.exec(entry.trim()) ?? [];
      if (!id || !url) throw new Problem('config', 'BELAY_SETUP_SERVERS is not a list of servers.', HOW_TO_WRITE);
      return [providerNamed(id).id, url];
    }),
  );
}
