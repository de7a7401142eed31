import { catchUp } from '../client/catch-up.js';
import { type Build, bothBuilds, CURRENT, STAY_HOT } from '../contenders.js';
import { BUSY_TOPIC, type Layout, MIXED, uniform } from '../data/layouts.js';
import type { TopicSpec } from '../data/loader.js';
import { cpuPerGib, downloadedPerDelivered, getsPerGib, ratio, speed } from '../figures.js';
import { assertCached, type Measurement } from '../measurement.js';
import type { Rig } from '../rig.js';
import { atLeast, atMost, noLower, noted, type Row } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { GIB, MIB, rounded } from '../stats.js';
import { CLIENT_TITLES, type ClientName, clientNamed, type Reading, WHOLE_TOPIC_MIB } from './clients.js';

type Variant = Readonly<{ client: ClientName; tls?: boolean; seconds: number }>;
type Turns = readonly Measurement[];

const OBJECTS = 'Objects are cold, of 8 MiB, with 256 KiB for each of 32 partitions.';
const SPEED = 'Speed over the release’s';
const GROUP_SIZE = 8;
const MAX_DOWNLOADED_PER_DELIVERED = 1.15;

const nameOf = (work: string, { client, tls }: Variant): string => `${work}-${tls ? 'tls' : client}`;
const titleOf = (work: string, { client, tls }: Variant): string =>
  `${work}, ${CLIENT_TITLES[client]}${tls ? ', TLS' : ''}`;

export function onePartition(variant: Variant): Scenario {
  return {
    ...variant,
    name: nameOf('partition', variant),
    title: titleOf('One partition', variant),
    method: `${OBJECTS} One consumer reads the 80 MiB of one partition. The ceiling is the same client on a reader that has it all cached.`,
    async run(rig) {
      const client = await clientNamed(rig, variant.client);
      const spec = { layout: BUSY_TOPIC, mib: rig.size(80, 20), firstPartitionOnly: true };
      const backlog = await rig.loader.addTopic({ ...spec, age: 'cold' });
      const { current, release } = await rig.race(
        bothBuilds(),
        { rounds: 4, profile: 'standard' },
        (server) => client(server, backlog),
      );
      const ceiling = await fromCache(rig, variant.client, spec, {});
      rig.report(
        atLeast(SPEED, ratio(speed(current), speed(release)), 2.5),
        noted('The same from cache, which needs no GET', ratio(speed(ceiling), speed(release))),
      );
    },
  };
}

const wholeBacklog = (rig: Rig, name: ClientName): TopicSpec => ({
  layout: BUSY_TOPIC,
  mib: rig.size(WHOLE_TOPIC_MIB[name], 128),
  age: 'cold',
});

/** What the client can take: its speed from a reader that was given the memory to cache the whole backlog. */
async function fromCache(
  rig: Rig,
  name: ClientName,
  spec: Omit<TopicSpec, 'age'>,
  reading: Reading,
): Promise<Turns> {
  if (!rig.includes('ceiling')) return [];
  const client = await clientNamed(rig, name);
  const backlog = await rig.loader.addTopic({ ...spec, age: 'hot' });
  const settings = { ...STAY_HOT, 'reader.memory.max.bytes': 4 * GIB };
  return rig.withServer({ build: 'current', settings }, async (ceiling) => {
    await rig.useProfile('instant');
    await catchUp(ceiling, backlog);
    const course = { rounds: 2, profile: 'standard' } as const;
    const turns = await rig.race({ ceiling }, course, (server) => client(server, backlog, reading));
    assertCached(turns.ceiling);
    return turns.ceiling;
  });
}

function speedRow(current: Turns, release: Turns, ceiling: Turns): Row {
  const gain = ratio(speed(current), speed(release));
  const cached = speed(ceiling).value;
  const allowed = (0.9 * cached) / speed(release).value;
  return allowed < 1.7
    ? atLeast(SPEED, gain, allowed, `90% of ${rounded(cached)} MiB/s from cache`)
    : atLeast(SPEED, gain, 1.7);
}

async function raceWhole(rig: Rig, name: ClientName, reading: Reading): Promise<Record<Build, Turns>> {
  const client = await clientNamed(rig, name);
  const backlog = await rig.loader.addTopic(wholeBacklog(rig, name));
  return rig.race(bothBuilds(), { rounds: 2, profile: 'standard' }, (server) =>
    client(server, backlog, reading),
  );
}

export function wholeTopic(variant: Variant): Scenario {
  return {
    ...variant,
    name: nameOf('topic', variant),
    title: titleOf('A whole topic', variant),
    method: `${OBJECTS} One consumer reads ${WHOLE_TOPIC_MIB[variant.client]} MiB. The ceiling is the same client on a reader that has it all cached.`,
    async run(rig) {
      const { current, release } = await raceWhole(rig, variant.client, {});
      rig.report(
        speedRow(
          current,
          release,
          await fromCache(rig, variant.client, wholeBacklog(rig, variant.client), {}),
        ),
      );
    },
  };
}

const wasteRow = (turns: Turns): Row =>
  atMost('Bytes downloaded per byte delivered', downloadedPerDelivered(turns), MAX_DOWNLOADED_PER_DELIVERED);

export function group(variant: Variant): Scenario {
  return {
    ...variant,
    name: nameOf('group', variant),
    title: titleOf('A group of 8', variant),
    method:
      `${OBJECTS} A new group reads ${WHOLE_TOPIC_MIB[variant.client]} MiB, timed from when it has its partitions. ` +
      'The ceiling is the same group on a reader that has it all cached.',
    async run(rig) {
      const reading = { members: GROUP_SIZE };
      const { current, release } = await raceWhole(rig, variant.client, reading);
      const ceiling = await fromCache(rig, variant.client, wholeBacklog(rig, variant.client), reading);
      rig.report(speedRow(current, release, ceiling), wasteRow(current));
    },
  };
}

export const groupWithLargeFetches: Scenario = {
  name: 'group-large',
  title: 'A group of 8, Java, 8 MiB fetches',
  method: `${OBJECTS} A new group reads 1 GiB, with max.partition.fetch.bytes at 8 MiB.`,
  seconds: 18,
  async run(rig) {
    const reading = { members: GROUP_SIZE, settings: { 'max.partition.fetch.bytes': 8 * MIB } };
    const { current, release } = await raceWhole(rig, 'java', reading);
    rig.report(
      wasteRow(current),
      noted('GETs per GiB over the release’s', ratio(getsPerGib(current), getsPerGib(release))),
    );
  },
};

async function raceMinimal(
  rig: Rig,
  spec: Omit<TopicSpec, 'age'>,
  rounds: number,
  label?: string,
): Promise<Record<Build, Turns>> {
  const backlog = await rig.loader.addTopic({ ...spec, mib: spec.mib / rig.size(1, 8), age: 'cold' });
  return rig.race(bothBuilds(), { label, rounds, profile: 'standard' }, (server) => catchUp(server, backlog));
}

export function readerCpu(reads: 'large' | 'small'): Scenario {
  const isSmall = reads === 'small';
  return {
    name: `cpu-${reads}`,
    title: `Cold, ${reads} reads`,
    method:
      'Objects are cold, of 1 to 8 MiB, and mix 16 to 64 of 64 partitions. The minimal client reads ' +
      (isSmall
        ? '256 MiB of one partition, which takes 64 to 256 KiB from each.'
        : '2 GiB of all partitions.'),
    seconds: 14,
    async run(rig) {
      const spec = { layout: MIXED, mib: isSmall ? 256 : 2048, firstPartitionOnly: isSmall };
      const { current, release } = await raceMinimal(rig, spec, 2);
      const share = ratio(cpuPerGib(current), cpuPerGib(release));
      rig.report(atMost('Reader CPU per GiB over the release’s', share, isSmall ? 0.5 : 0.6));
    },
  };
}

const SHAPES: Readonly<Record<string, readonly [Layout, mib: number]>> = {
  '200-byte batches': [{ ...MIXED, batchBytes: 200 }, 384],
  '1 MiB batches': [uniform(16, 8 * MIB, { perObject: 8, batchBytes: MIB }), 512],
  'A topic of one partition': [uniform(1, 4 * MIB), 512],
};

export const shapes: Scenario = {
  name: 'shapes',
  title: 'Other shapes of data',
  method: 'The minimal client reads all partitions of a cold backlog of about 500 MiB.',
  seconds: 20,
  async run(rig) {
    for (const [label, [layout, mib]] of Object.entries(SHAPES)) {
      const { current, release } = await raceMinimal(rig, { layout, mib }, 2, label);
      rig.report(noLower(`${label}: speed over the release’s`, speed(current), speed(release)));
    }
  },
};

export const longBacklog: Scenario = {
  name: 'long-backlog',
  title: 'Ten times the backlog',
  method: `${OBJECTS} The minimal client reads 512 MiB, and on another reader 5 GiB.`,
  seconds: 10,
  async run(rig) {
    const read = async (mib: number): Promise<Turns> => {
      const backlog = await rig.loader.addTopic({ layout: BUSY_TOPIC, mib, age: 'cold' });
      const course = { label: `${mib} MiB`, rounds: 1, profile: 'standard' } as const;
      return (await rig.race({ current: CURRENT }, course, (server) => catchUp(server, backlog))).current;
    };
    const mib = rig.size(512, 64);
    const [short, long] = [await read(mib), await read(10 * mib)];
    rig.report(atLeast('Speed over the short backlog’s', ratio(speed(long), speed(short)), 0.9));
  },
};
