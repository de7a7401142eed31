import type { ListedObject, ListQuery, ObjectStore } from './object-store.js';

const MAX_KEYS_PER_PAGE = 1000;

/** Walks every page of a listing. `signalForPage` lets each request have a deadline of its own. */
export async function* listObjects(
  store: Pick<ObjectStore, 'list'>,
  query: ListQuery,
  signalForPage: () => AbortSignal,
): AsyncGenerator<ListedObject> {
  let { page } = query;
  do {
    const { objects, nextPage } = await store.list({ ...query, page }, signalForPage());
    yield* objects;
    page = nextPage;
  } while (page !== undefined);
}

export function pageSize({ maxKeys = MAX_KEYS_PER_PAGE }: ListQuery): number {
  return Math.min(maxKeys, MAX_KEYS_PER_PAGE);
}

/** The stores' order. JavaScript's own, by UTF-16 units, differs beyond the basic plane. */
export function compareKeys(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

/** Some services start at a key rather than after it, some can't skip at all, and some take only some prefixes. */
export function keptBy({ prefix, startAfter }: ListQuery): (object: ListedObject) => boolean {
  return ({ key }) => key.startsWith(prefix) && (!startAfter || compareKeys(key, startAfter) > 0);
}
