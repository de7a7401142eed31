import { createHash } from 'node:crypto';
import { defaultPlannerSettings, defaultReaderSettings } from '@hedgerow/config';
import { FetchPlanner } from '@hedgerow/fetch-planner';
import { Reader } from '@hedgerow/reader';
import { MemoryBudget, sleep } from '@hedgerow/runtime';
import { ManualClock, RecordingTelemetry } from '@hedgerow/testkit/fakes';
import { serveInMemory } from '../../testing/in-memory.js';
import { Cluster } from './cluster.js';
import { ModelBroker } from './model-broker.js';
import { ModelConsumer } from './model-consumer.js';
import { ModelIndex, ModelStore } from './model-storage.js';
import { Violation } from './oracle.js';

const FAULTS = [
  'indexDown',
  'indexSlow',
  'storeDown',
  'storeFaulty',
  'forget',
  'revoke',
  'recreate',
  'trim',
  'merge',
  'lose',
];
const LONGEST_CALM_MS = 30_000;

function seeded(seed) {
  let state = Math.imul(seed, 0x9e3779b1);
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  };
  const below = (bound) => Math.floor(next() * bound);
  return { next, below, chance: (share) => next() < share, pick: (items) => items[below(items.length)] };
}

function buildWorld(seed, faults) {
  const random = seeded(seed);
  const clock = new ManualClock();
  const cluster = new Cluster({ clock, random, isInkless: random.chance(0.4) });
  const isCrowded = random.chance(0.06);
  cluster.createTopic('stored', isCrowded ? 24 : 1 + random.below(4), true);
  if (random.chance(0.6)) cluster.createTopic('plain', 1 + random.below(2), false);
  const logs = cluster.topics.flatMap((topic) => topic.logs);
  for (let count = random.below(60); count > 0; count--) {
    cluster.produce(random.pick(logs), true);
    if (random.chance(0.3)) cluster.commit(cluster.topics[0].logs, true);
  }
  if (!cluster.isInkless) for (const log of cluster.topics[0].logs) cluster.expire(log);

  const memory = new MemoryBudget(random.pick(isCrowded ? [256] : [256, 1024, 65_536]) * 1024);
  const telemetry = new RecordingTelemetry();
  const index = new ModelIndex(cluster);
  const store = new ModelStore(cluster, random.pick([[3], [3, 20, 60], [20, 300], [300]]));
  const broker = new ModelBroker(cluster);
  const settings = { ...defaultPlannerSettings, hot: { ...defaultPlannerSettings.hot, blockBytes: 32_768 } };
  const planner = new FetchPlanner({
    settings,
    sources: { hot: store, cold: store },
    memory,
    clock,
    random: random.next,
  });
  const reader = new Reader({
    settings: { ...defaultReaderSettings, pollIntervalMs: 40 },
    index,
    planner,
    clock,
  });
  const isStored = (name) => name === 'stored';
  const server = serveInMemory({
    reader,
    memory,
    clock,
    telemetry,
    archive: cluster.isInkless ? null : { selects: isStored, mayHold: isStored },
    acceptAtBroker: (socket, user) => broker.accept(socket, user),
    limits: { maxPartitionsPerRequest: 32 },
    latencyMs: 0.5,
  });
  const history = createHash('sha256');
  return {
    ...server,
    ...{ random, clock, cluster, memory, index, store, broker, planner, reader, history, isCrowded },
    faults: new Set(faults ?? FAULTS.filter(() => random.chance(0.3))),
    isCalm: false,
    batchCount: 0,
    note(event) {
      const line = `${clock.now()} ${event}\n`;
      history.update(line);
      if (process.env.HEDGEROW_SEEDS === '1') process.stdout.write(line);
    },
    get hasEvicted() {
      return telemetry.sum('hedgerow.sessions.evicted') > 0 || isCrowded;
    },
  };
}

/** Does one of the things that happen to a cluster: mostly ordinary work, and now and then one of the seed's faults. */
function stir({ random, cluster, index, store, broker, faults, clock, isCalm, note }, users) {
  const topic = random.pick(cluster.liveTopics);
  const log = random.pick(topic.logs);
  const isArchived = topic.isIndexed && !cluster.isInkless;
  const key = `${random.pick(users)} ${topic.name}`;
  const actions = {
    produce: () => cluster.produce(log),
    archive: () => isArchived && cluster.commit(topic.logs, random.chance(0.5)),
    expire: () => isArchived && cluster.expire(log),
    indexDown: () => Object.assign(index, { isDown: !index.isDown }),
    indexSlow: () => Object.assign(index, { latencyMs: random.pick([1, 60, 250]) }),
    storeDown: () => Object.assign(store, { isDown: !store.isDown }),
    storeFaulty: () => Object.assign(store, { isFaulty: !store.isFaulty }),
    forget: () => broker.sessions.clear(),
    revoke: () => cluster.revocations.has(key) || cluster.revocations.set(key, clock.now()),
    recreate: () => random.chance(0.3) && cluster.recreate(topic),
    trim: () => cluster.trim(log),
    merge: () => isArchived && cluster.merge(log),
    lose: () => isArchived && (random.chance(0.7) ? cluster.lose(log) : cluster.acceptGaps(log)),
  };
  const isFault = !isCalm && faults.size > 0 && random.chance(0.25);
  const action = random.pick(isFault ? [...faults] : ['produce', 'produce', 'produce', 'archive', 'expire']);
  actions[action]();
  note(
    `${action} ${topic.name}-${log.partition}: broker ${log.brokerStart}-${log.end}, index ${log.indexStart}-${log.indexEnd}`,
  );
}

function calm(world) {
  const { index, store, cluster } = world;
  index.isDown = store.isDown = store.isFaulty = false;
  index.latencyMs = Math.min(index.latencyMs, 10);
  cluster.revocations.clear();
  for (const { logs } of cluster.topics) for (const log of logs) cluster.acceptGaps(log);
  world.isCalm = true;
  return new Map(cluster.liveTopics.flatMap(({ logs }) => logs.map((log) => [log, log.end])));
}

/**
 * One history: consumers read through a storm of faults, and then through calm until they have caught up. It throws a
 * `Violation`, or gives a digest of every answer and its time.
 */
export async function simulate(seed, chosenFaults) {
  const world = buildWorld(seed, chosenFaults);
  const { clock, random, cluster, memory, faults } = world;
  const users = Array.from(
    { length: world.isCrowded ? 5 : 1 + random.below(3) },
    (_, index) => `consumer-${index}`,
  );
  const consumers = users.map((user) => new ModelConsumer(world, user));
  world.note(
    JSON.stringify([
      cluster.isInkless,
      memory.limitBytes,
      [...faults],
      consumers.map(({ habits }) => habits),
    ]),
  );
  let isDone = false;
  let failure = null;
  const fail = (error) => {
    failure ??= error;
  };
  const stirring = async () => {
    while (!isDone) await sleep(clock, random.pick([10, 60, 200])).then(() => stir(world, users));
  };
  for (const running of [stirring(), ...consumers.map((consumer) => consumer.run(() => isDone))])
    running.catch(fail);
  const runUntil = async (isOver) => {
    while (!failure && !isOver()) await clock.advance(250);
  };

  const stormMs = faults.has('revoke') || faults.has('recreate') ? 7500 : 3000;
  await runUntil(() => clock.now() >= stormMs);
  const ends = calm(world);
  const hasCaughtUp = (place) => {
    const log = cluster.find({ name: place.name }).logs[place.partition];
    return (cluster.nextBatch(log, place.offset)?.base ?? log.end) >= ends.get(log);
  };
  await runUntil(
    () =>
      clock.now() >= stormMs + LONGEST_CALM_MS || consumers.every(({ places }) => places.every(hasCaughtUp)),
  );
  isDone = true;
  if (failure) throw failure;

  await clock.advance(120_000);
  const left = { bytes: memory.usedBytes, timers: clock.pendingTimers, connections: world.connections.size };
  if (Object.values(left).some((count) => count !== 0))
    throw new Violation(`Memory: left over: ${JSON.stringify(left)}`);
  const complaints = world.logs.filter(({ cause }) => cause === 'internal');
  if (failure || complaints.length > 0)
    throw failure ?? new Violation(`Dropped: ${JSON.stringify(complaints)}`);
  return { digest: world.history.digest('hex'), batchCount: world.batchCount };
}
