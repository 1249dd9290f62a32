import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { TraceMessage } from '../../trace-messages';
import { listen, post } from './host';
import { Inspector } from './inspector';
import { Steps } from './steps';

export function TracePage(): VNode {
  const [message, setMessage] = useState<TraceMessage>();
  useEffect(() => {
    const stop = listen(setMessage);
    post({ type: 'ready' });
    return stop;
  }, []);

  if (message?.type !== 'trace') {
    return (
      <main class="welcome">
        <h1>Trace</h1>
        <p role="status">{message?.text ?? 'Reading the session…'}</p>
      </main>
    );
  }
  const { sessionId, steps, inspection } = message.trace;
  return (
    <div class="trace" key={sessionId}>
      <Steps steps={steps} shown={inspection.step} />
      <Inspector sessionId={sessionId} inspection={inspection} />
    </div>
  );
}
