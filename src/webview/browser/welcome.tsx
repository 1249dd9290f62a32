import type { ComponentChildren, VNode } from 'preact';
import { post } from './host';

/** The panel before the first message. `children` is whatever must be settled first. */
export function Welcome({ children }: { children: ComponentChildren }): VNode {
  return (
    <main class="welcome">
      <svg class="logo" viewBox="0 0 24 24" aria-hidden="true">
        <path d="M7.2 9.2V7.5a5 5 0 0 1 5-5h.6a5.2 5.2 0 0 1 5.2 5.6l-.8 9.5a4.2 4.2 0 0 1-8.3.5l-.4-1.9" />
        <path d="m8.5 16.2 2.3-6.7" />
      </svg>
      <h1>Give Belay a task</h1>
      <p>It works in a container, on a copy of your project. Your files change only when you accept.</p>
      {children || (
        <button class="link" onClick={() => post({ type: 'action', action: 'open_session' })}>
          Open an earlier session
        </button>
      )}
    </main>
  );
}
