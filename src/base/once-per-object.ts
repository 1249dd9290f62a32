/** Keeps each result for as long as its object lives. */
export function oncePerObject<Key extends object, Result>(workOut: (key: Key) => Result): (key: Key) => Result {
  const known = new WeakMap<Key, Result>();
  return (key) => {
    let result = known.get(key);
    if (result === undefined) known.set(key, (result = workOut(key)));
    return result;
  };
}
