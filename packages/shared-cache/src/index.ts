export { openSharedCache, type SharedCache, type SharedCacheOptions } from './shared-cache.js';
export { tryRedis } from './try-redis.js';
