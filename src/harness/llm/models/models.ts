import type { Purpose } from '../../protocol/cost';
import { parseModel } from '../../protocol/providers';
import type { Settings } from '../../protocol/settings';
import { openProvider } from '../providers/open-provider';
import type { KeySource, Provider } from '../providers/provider';
import type { Breaker } from './breaker';
import type { ModelConfig } from './config-keys';

export interface Model {
  /** `provider/id` */
  name: string;
  provider: Provider;
  breaker: Breaker;
}

/** For each role, the models that may still serve it in this turn, the preferred one first. */
export type FallbackChain = (role: Purpose) => Promise<Model[]>;

type Choice = ModelConfig['fallback'][number];

/** A session's providers. They are kept from turn to turn, because each remembers which options its server refuses. */
export class Models {
  private readonly opened = new Map<string, { key: string | undefined; provider: Provider }>();

  constructor(
    private readonly keys: KeySource,
    private readonly breakerOf: (server: string) => Breaker,
  ) {}

  async open(settings: Settings): Promise<Model> {
    const { id } = parseModel(settings.model).provider;
    const key = await this.keys.get(id);
    const identity = JSON.stringify(settings);
    let known = this.opened.get(identity);
    if (!known || known.key !== key) {
      known = { key, provider: await openProvider(settings, this.keys) };
      this.opened.set(identity, known);
    }
    return { name: settings.model, provider: known.provider, breaker: this.breakerOf(`${id} ${settings.baseUrl}`) };
  }

  /** Opens a role's models when it is first used. A fallback with no key is reported then, not in an outage. */
  fallbackChain(settings: Settings, { roles, fallback }: ModelConfig): FallbackChain {
    for (const { provider } of this.opened.values()) provider.forgetWindow?.();
    const lines = new Map<Purpose, Promise<Model[]>>();
    return (role) => {
      const first = role !== 'main' ? roles[role] : settings.mode === 'plan' ? roles.plan : undefined;
      const all = [first ? withChoice(settings, first) : settings, ...fallback.map((one) => withChoice(settings, one))];
      const place = ({ model, baseUrl }: Settings): string => `${model} ${baseUrl}`;
      const distinct = all.filter((one, index) => all.findIndex((other) => place(other) === place(one)) === index);
      const line = lines.get(role) ?? Promise.all(distinct.map((one) => this.open(one)));
      lines.set(role, line);
      return line;
    };
  }
}

/** A base URL carries over only within a provider: another one's key must not go to it. */
function withChoice(settings: Settings, choice: Choice): Settings {
  const sameProvider = parseModel(choice.model).provider === parseModel(settings.model).provider;
  const { baseUrl, idleSeconds } = settings;
  return { idleSeconds, baseUrl: sameProvider ? baseUrl : undefined, ...choice };
}
