import { ErrorCode, Fetch, KafkaConnection, totalBytes } from '@hedgerow/protocol';
import { sleep } from '@hedgerow/runtime';
import { groupByTopic } from '../../group-by-topic.js';
import { batchesOf, checkError, checkProgress, checkRecords, checkResponse, Violation } from './oracle.js';

const TIMEOUT_MS = 30_000;

/** A client with random habits, which shows every answer to the oracle. */
export class ModelConsumer {
  #connection = null;
  /** What the reader has been told in this session, by place. */
  #session = null;
  #backoffMs = 0;

  constructor(world, user) {
    const { random, cluster } = world;
    Object.assign(this, { world, user });
    this.habits = {
      version: random.pick([11, 11, 12, 17, 17]),
      usesSession: random.chance(0.6),
      maxWaitMs: random.pick([0, 80, 200, 500, 500, 2000]),
      minBytes: random.pick([0, 1, 1, 1, 1, 3000]),
      maxBytes: random.pick([1, 5000, 2 ** 20, 2 ** 20]),
      partitionMaxBytes: random.pick([1, 2000, 2 ** 20, 2 ** 20]),
      pausesMs: random.pick([[0], [0, 20], [0, 300], [100, 100, 2500], [0, 0, 0, 0, 0, 7000]]),
      bytesPerMs: random.pick([Infinity, Infinity, 200]),
      leavesOut: random.pick([0, 0, 0.3]),
      seeks: random.pick([0, 0, 0.05]),
      hangsUp: random.pick([0, 0, 0.1]),
    };
    const share = random.pick([0.5, 1]);
    this.places = cluster.liveTopics
      .flatMap(({ name, id, logs }) =>
        logs.map(({ partition }) => ({ name, topicId: id, partition, offset: 0n, followed: null })),
      )
      .filter((_, index) => index === 0 || random.chance(share));
  }

  async run(isDone) {
    const { clock, random } = this.world;
    while (!isDone()) {
      this.#backoffMs = 0;
      await this.#fetch();
      await sleep(clock, this.#backoffMs + random.pick(this.habits.pausesMs));
    }
    this.#hangUp();
  }

  async #fetch() {
    const { world, habits, user } = this;
    const { clock, random, cluster } = world;
    if (!world.isCalm && random.chance(habits.seeks)) {
      const place = random.pick(this.places);
      const { end } = cluster.find({ name: place.name }).logs[place.partition];
      place.offset = BigInt(random.below(Number(end) + 3));
      if (place.offset > end) place.pastEnd = place.offset;
    }
    const some = this.places.filter(() => !random.chance(habits.leavesOut));
    const named = some.length > 0 ? some : this.places;
    const request = this.#requestFor(named);
    const sentAt = clock.now();
    const cancel =
      !world.isCalm &&
      random.chance(habits.hangsUp) &&
      clock.after(random.pick([1, 20, habits.maxWaitMs]), () => this.#hangUp());
    const reply = await this.#connect()
      .request(Fetch, habits.version, request, TIMEOUT_MS)
      .catch((error) => {
        if (this.#connection)
          throw new Violation(`Dropped: ${user}: ${error.message} ${JSON.stringify(world.logs)}`);
      });
    if (cancel) cancel();
    if (!reply) return;

    const { errorCode, sessionId, responses } = reply.body;
    if (errorCode === ErrorCode.FETCH_SESSION_ID_NOT_FOUND && world.hasEvicted) {
      this.#session = null;
      return;
    }
    if (errorCode || sessionId > 0 !== habits.usesSession)
      throw new Violation(`Session: ${user} got ${errorCode} and id ${sessionId}`);
    if (this.#session) Object.assign(this.#session, { id: sessionId, epoch: this.#session.epoch + 1 });
    const answers = responses.flatMap(({ topic, topicId, partitions }) =>
      partitions.map((answer) => ({
        ...answer,
        place: named.find(
          (each) =>
            (each.name === topic || each.topicId === topicId) && each.partition === answer.partitionIndex,
        ),
        batches: totalBytes(answer.records) > 0 ? batchesOf(answer.records) : [],
      })),
    );
    const told = answers.map(
      ({ place, errorCode, batches }) =>
        `${place?.name}-${place?.partition}@${place?.offset}:${errorCode ? `error ${errorCode}` : batches.length}`,
    );
    world.note(`${user} asked at ${sentAt}: ${told.join(' ')}`);
    const isListed =
      answers.every(({ place }) => place) && (request.sessionEpoch > 0 || answers.length === named.length);
    if (!isListed)
      throw new Violation(`Session: ${user} was answered for other partitions than it asked for`);
    const answeredAt = clock.now() - (reply.frame.length + 4) / habits.bytesPerMs;
    checkResponse(world, request, answers, answeredAt - sentAt);
    for (const place of named) checkProgress(world, user, place, this.places.length);
    for (const { place, errorCode, batches } of answers) {
      if (errorCode) this.#meet(place, errorCode);
      else checkRecords(world, user, place, batches, answeredAt);
      world.batchCount += batches.length;
      // As Java does, so that the next response starts with another partition.
      if (batches.length > 0) this.places.push(...this.places.splice(this.places.indexOf(place), 1));
    }
  }

  #meet(place, errorCode) {
    checkError(this.world, this.user, place, errorCode);
    this.#backoffMs = 100;
    if (errorCode !== ErrorCode.OFFSET_OUT_OF_RANGE && errorCode !== ErrorCode.UNKNOWN_TOPIC_ID) return;
    const topic = this.world.cluster.find({ name: place.name });
    Object.assign(place, {
      topicId: topic.id,
      offset: topic.logs[place.partition].indexStart,
      followed: null,
      starving: null,
    });
  }

  #requestFor(named) {
    const { version, usesSession, maxWaitMs, minBytes, maxBytes, partitionMaxBytes } = this.habits;
    if (usesSession) this.#session ??= { id: 0, epoch: 0, told: new Map() };
    const { id = 0, epoch = -1, told = new Map() } = this.#session ?? {};
    const topicOf = ({ name, topicId }) => (version < 13 ? { topic: name } : { topicId });
    const keyOf = (place) => `${Object.values(topicOf(place))} ${place.partition}`;
    const nest = (places, entryOf) =>
      groupByTopic(places, (place) => (version < 13 ? place.name : place.topicId), entryOf).map(
        ([key, partitions]) => ({ ...topicOf({ name: key, topicId: key }), partitions }),
      );
    const wanted = new Map(named.map((place) => [keyOf(place), { ...place }]));
    const changed = [...wanted]
      .filter(([key, { offset }]) => told.get(key)?.offset !== offset)
      .map(([, place]) => place);
    const forgotten = [...told].filter(([key]) => !wanted.has(key)).map(([, place]) => place);
    if (this.#session) this.#session.told = wanted;
    return {
      maxWaitMs,
      minBytes,
      maxBytes,
      sessionId: id,
      sessionEpoch: epoch,
      topics: nest(changed, ({ partition, offset }) => ({
        partition,
        fetchOffset: offset,
        partitionMaxBytes,
      })),
      forgottenTopicsData: nest(forgotten, ({ partition }) => partition),
    };
  }

  #connect() {
    if (!this.#connection) {
      const socket = this.world.connect(this.user);
      socket.peer.bytesPerMs = this.habits.bytesPerMs;
      this.#connection = new KafkaConnection(socket, { clock: this.world.clock });
    }
    return this.#connection;
  }

  #hangUp() {
    const connection = this.#connection;
    this.#connection = this.#session = null;
    connection?.destroy();
    // Nobody can tell a new connection that a name has changed its meaning.
    for (const place of this.places) place.followed = null;
  }
}
