import type { SessionUpdate } from '../../harness/protocol/events';
import { LIVE_OUTPUT_LIMIT, type PanelUpdate } from '../../harness/protocol/panel-messages';

/** What a running turn has shown that is not in the log yet, for a page that starts to watch in the middle. */
export class LiveUpdates {
  private reply: PanelUpdate[] = [];
  private readonly outputs = new Map<string, string>();
  private progress: PanelUpdate[] = [];

  get all(): PanelUpdate[] {
    const outputs = [...this.outputs].map(([callId, text]) => ({ type: 'tool_output' as const, callId, text }));
    return [...this.reply, ...outputs, ...this.progress];
  }

  take(update: SessionUpdate): void {
    if (update.type === 'delta') this.reply.push(update);
    if (update.type === 'progress') this.progress = [update];
    if (update.type === 'tool_output') {
      const { callId, text } = update;
      this.outputs.set(callId, ((this.outputs.get(callId) ?? '') + text).slice(-LIVE_OUTPUT_LIMIT));
    }
    if (update.type !== 'event') return;
    const { event } = update;
    if (['reply', 'retry', 'turn_ended'].includes(event.type)) this.reply = [];
    if (event.type === 'tool_result') this.outputs.delete(event.callId);
    if (event.type === 'turn_ended') {
      this.outputs.clear();
      this.progress = [];
    }
  }
}
