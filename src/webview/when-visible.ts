const waiting = new WeakMap<Element, () => void>();
const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    observer.unobserve(target);
    waiting.get(target)?.();
  }
});

/** Calls `act` once, when the element first comes into view. Returns a function that cancels that. */
export function whenVisible(element: Element, act: () => void): () => void {
  waiting.set(element, act);
  observer.observe(element);
  return () => observer.unobserve(element);
}
