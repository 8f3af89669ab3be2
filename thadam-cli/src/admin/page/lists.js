// Sums and groups. Browsers from before 2024 have no `Map.groupBy`.

/** @type {<T>(items: T[], valueOf: (item: T) => number) => number} */
export function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

/** @type {<T>(items: T[], keyOf: (item: T) => string) => Map<string, [T, ...T[]]>} */
export function groups(items, keyOf) {
  const all = new Map();
  for (const item of items) all.set(keyOf(item), [...(all.get(keyOf(item)) ?? []), item]);
  return all;
}
