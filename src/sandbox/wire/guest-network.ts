import type { SandboxNetwork } from '../sandbox';
import type { Channel } from './channel';
import * as replies from './replies';

export function guestNetwork(channel: Channel): SandboxNetwork {
  return {
    gone: channel.gone,
    async open({ certificates, onConnection, onPorts }) {
      channel.tunnels.onTunnel = onConnection;
      channel.onPorts = onPorts;
      await channel.call('openNetwork', {}, { reply: replies.nothing, body: [Buffer.from(certificates)] });
    },
    async forward(endpoints) {
      const { value } = await channel.call('forward', { endpoints }, { reply: replies.forwardReply });
      return endpoints.filter((_, index) => value.includes(index));
    },
    connect: (port) => channel.tunnels.connect({ host: 'localhost', port }),
    async holdTimeouts(hold) {
      channel.holdsTimeouts = hold;
      await channel.call('holdTimeouts', { hold }, { reply: replies.nothing });
    },
  };
}
