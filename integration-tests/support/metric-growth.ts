import type { Hedgerow } from '@hedgerow/testkit/services';

export type Growth = (name: string, labels?: Record<string, string>) => Promise<number>;

/** Tells how much a counter has grown since this call, over all the given processes. */
export async function watchGrowth(...processes: Hedgerow[]): Promise<Growth> {
  const scrape = () => Promise.all(processes.map((process) => process.metrics()));
  const before = await scrape();
  return async (name, labels) =>
    (await scrape()).reduce(
      (sum, now, index) => sum + now.sum(name, labels) - before[index].sum(name, labels),
      0,
    );
}
