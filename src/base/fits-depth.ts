/** Whether lists and objects nest at most this deep. A value that holds itself never does. */
export function fitsDepth(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return depth > 0 && Object.values(value).every((child) => fitsDepth(child, depth - 1));
}
