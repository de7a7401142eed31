import { type Properties, startRedis } from '@hedgerow/testkit/services';
import { Misses } from '../client/misses.js';
import { Tail } from '../client/tail.js';
import { BASELINE, DEFAULTS, STAY_HOT } from '../contenders.js';
import type { Measurement } from '../measurement.js';
import type { Reader, Rig } from '../rig.js';
import { atLeast, atMost, cpuToSpare, noted, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { times } from '../stats.js';

async function withRedis(rig: Rig): Promise<Properties> {
  rig.progress('starting Redis');
  const redis = await startRedis({ local: true });
  rig.onClose(() => redis.kill());
  return { 'reader.redis.url': redis.url };
}

export const fleet: Scenario = {
  name: 'fleet',
  title: 'Four readers with Redis, `standard`',
  method:
    'Sixteen consumers tail a topic of 16 partitions, spread evenly over the readers. A 1 MiB object is committed every 100 ms.',
  async run(rig) {
    const settings = await withRedis(rig);
    const four = await Promise.all(times(4, (index) => rig.startReader(`reader ${index + 1}`, settings)));
    const one = [await rig.startReader('alone', DEFAULTS)];
    const tailing = { topics: 1, partitions: 16, consumers: 16, commits: rig.size(50, 8), intervalMs: 100 };
    const turn = async (readers: Reader[], round: number): Promise<Measurement> => {
      await rig.useProfile('standard', round);
      const tail = await Tail.open(
        rig.loader,
        readers.map(({ port }) => port),
        tailing,
      );
      return rig.measure(readers, () => tail.run());
    };
    const results = await rig.interleave('tail', { one, four }, rig.size(2, 1), turn);
    return [
      atMost(
        'GETs, four readers over one without Redis',
        ratio(results.four.gets, results.one.gets, ''),
        1.2,
      ),
      noted('Commit to delivery p50, four over one', ratio(results.four.p50, results.one.p50, ' ms')),
    ];
  },
};

export const redisHit: Scenario = {
  name: 'redis-hit',
  title: 'A Redis hit against a `standard` GET',
  method:
    'Whole fetches of 1 MiB from a 1.2 MiB hot object, 120 a second. One reader is unhedged and has no Redis. The other ' +
    'finds each object in Redis, where a third has just put it.',
  async run(rig) {
    const settings = { ...STAY_HOT, ...(await withRedis(rig)), 'reader.redis.ttl.ms': 10_000 };
    const [rounds, fetches] = rig.size([4, 300], [1, 40]);
    const misses = await Misses.load(rig.loader, (rounds + 1) * fetches);
    const { filler, ...readers } = await rig.startReaders({
      GET: { ...BASELINE, ...STAY_HOT },
      'Redis hit': settings,
      filler: settings,
    });
    const turn = async (reader: Reader, round: number, count = fetches): Promise<Measurement> => {
      await rig.useProfile('instant');
      if (reader === readers['Redis hit']) await misses.sample(filler.port, { consumers: 2, fetches: count });
      await rig.useProfile('standard', round);
      return rig.measure([reader], () =>
        misses.sample(reader.port, { consumers: 12, intervalMs: 100, fetches: count }),
      );
    };
    rig.progress('warming up');
    for (const reader of Object.values(readers)) await turn(reader, -1, fetches / 2);
    const { GET: get, 'Redis hit': hit } = await rig.interleave('fetch', readers, rounds, turn);
    return [
      atLeast('p99, GET over Redis hit', ratio(get.p99, hit.p99, ' ms'), 3),
      noted('Intended hits that went to the store, and are counted', `${hit.gets} of ${hit.samples}`),
      cpuToSpare({ get, hit }),
    ];
  },
};
