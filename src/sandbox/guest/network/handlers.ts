import { keepUsable } from '../files';
import type { Call, Handlers } from '../serve';
import { addVariables } from '../shell/environment';
import { holdTimeouts } from './held-timeout';
import { Listeners } from './listeners';
import { watchPorts } from './open-ports';
import { proxyVariables, trustVariables } from './variables';

export function networkHandlers(outputFolder: string): Pick<Handlers, 'openNetwork' | 'forward' | 'holdTimeouts'> {
  let listeners: Listeners | undefined;
  const listenersOf = ({ tunnels }: Call): Listeners => (listeners ??= new Listeners(tunnels));

  return {
    async openNetwork(_params, call) {
      addVariables(proxyVariables(await listenersOf(call).openProxy()));
      if (call.body.length > 0) addVariables(trustVariables(call.body.toString(), keepUsable(outputFolder)));
      watchPorts(() => listenersOf(call).ports, call.reportPorts);
      return {};
    },
    forward: async ({ endpoints }, call) => ({ value: await listenersOf(call).forward(endpoints) }),
    holdTimeouts({ hold }) {
      holdTimeouts(hold);
      return {};
    },
  };
}
