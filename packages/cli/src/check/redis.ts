import { type CheckContext, type Finding, failure } from './finding.js';

export async function checkRedis({ config: { redis }, clock }: CheckContext): Promise<Finding[]> {
  if (!redis) return [];
  const { tryRedis } = await import('@hedgerow/shared-cache');
  try {
    await tryRedis(redis, clock);
    return [{ subject: 'redis', status: 'ok', detail: `${new URL(redis.url).host} answers` }];
  } catch (error) {
    // The other causes come with their remedy.
    const unreachable = /ECONN|ENOTFOUND|EAI_AGAIN|UNREACH|did not finish|closed/;
    return [failure('redis', error, [[unreachable, 'Start Redis, or correct reader.redis.url']])];
  }
}
