const waiting = new WeakMap<Element, () => void>();
const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    observer.unobserve(target);
    waiting.get(target)?.();
  }
});

/** Acts once, after the element has first been painted in view. Returns the function that calls it off. */
export function whenVisible(element: Element, act: () => void): () => void {
  waiting.set(element, act);
  observer.observe(element);
  return () => observer.unobserve(element);
}
