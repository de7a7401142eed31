export { openSharedCache, type SharedCache, type SharedCacheOptions } from './shared-cache.js';
