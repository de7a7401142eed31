/** The first of each list, then the second of each, and so on. */
export function interleave<T>(lists: readonly (readonly T[])[]): readonly T[] {
  if (lists.length <= 1) return lists[0] ?? [];
  const result: T[] = [];
  let remaining = lists.filter((list) => list.length > 0);
  for (let depth = 0; remaining.length > 0; depth++) {
    for (const list of remaining) result.push(list[depth] as T);
    remaining = remaining.filter((list) => list.length > depth + 1);
  }
  return result;
}
