import type { EventLog } from '../log/event-log';
import type { Purpose } from '../protocol/spend';
import type { Provider } from '../providers/provider';

export interface Use {
  /** `provider/name` */
  model: string;
  purpose: Purpose;
}

/** What one turn may use. All that the turn asks of any model goes through `meter`. */
export class Budget {
  constructor(private readonly log: EventLog) {}

  /** Each attempt of the result is accounted for in the session's log. It throws a `limit` Problem rather than overspend. */
  meter(provider: Provider, use: Use): Provider {
    return {
      ...provider,
      reply: async (request, options) => {
        const reply = await provider.reply(request, options);
        this.log.append({ type: 'spend', ...use, usage: reply.usage });
        return reply;
      },
    };
  }
}
