export { listObjects } from './listing.js';
export * from './object-store.js';
export { openStore, type StoreOptions } from './open-store.js';
