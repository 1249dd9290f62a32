const running = new Set<{ pause(): void; resume(): void }>();
let held = false;

/** Like `setTimeout`, but its clock stands still while the user is being asked. Gives the function that cancels it. */
export function heldTimeout(onTimeout: () => void, milliseconds: number): () => void {
  let remaining = milliseconds;
  let since = 0;
  let timer: NodeJS.Timeout | undefined;
  const clock = {
    pause(): void {
      clearTimeout(timer);
      remaining -= performance.now() - since;
    },
    resume(): void {
      since = performance.now();
      timer = setTimeout(onTimeout, Math.max(remaining, 0));
    },
  };
  running.add(clock);
  if (!held) clock.resume();
  return () => {
    clearTimeout(timer);
    running.delete(clock);
  };
}

export function holdTimeouts(hold: boolean): void {
  if (hold === held) return;
  held = hold;
  for (const clock of running) clock[hold ? 'pause' : 'resume']();
}
