export { listObjects } from './listing.js';
export * from './object-store.js';
export { openStore } from './open-store.js';
export type { StoreOptions } from './store-options.js';
