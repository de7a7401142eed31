import { ErrorCode, OffsetTime, ZERO_UUID } from '@hedgerow/protocol';
import { serveRequests } from '../../testing/scripted-broker.js';

const READ = 1 << 3;

/** Answers from the cluster's truth as Kafka would: long polls, byte limits, rights, and fetch sessions (KIP-227). */
export class ModelBroker {
  sessions = new Map();
  #lastSessionId = 0;

  constructor(cluster) {
    this.cluster = cluster;
  }

  accept(socket, user) {
    void serveRequests(socket, ({ api, body }) => this[api](body, user));
  }

  Metadata({ topics }, user) {
    const described = topics.map(({ name, topicId }) => {
      const topic = this.cluster.find({ name, topicId });
      if (!topic) {
        const errorCode =
          topicId === ZERO_UUID ? ErrorCode.UNKNOWN_TOPIC_OR_PARTITION : ErrorCode.UNKNOWN_TOPIC_ID;
        return { errorCode, name, topicId, partitions: [] };
      }
      return {
        name: topic.name,
        topicId: topic.id,
        topicAuthorizedOperations: this.#mayRead(user, topic) ? READ : 0,
        partitions: topic.logs.map(({ partition }) => ({
          partitionIndex: partition,
          leaderId: 1,
          replicaNodes: [],
          isrNodes: [],
        })),
      };
    });
    return { brokers: [], topics: described };
  }

  ListOffsets({ topics }) {
    const listed = topics.map(({ name, partitions }) => ({
      name,
      partitions: partitions.map(({ partitionIndex, timestamp }) => {
        const { end, brokerStart } = this.cluster.find({ name }).logs[partitionIndex];
        return { partitionIndex, offset: timestamp === OffsetTime.latest ? end : brokerStart };
      }),
    }));
    return { topics: listed };
  }

  async Fetch(request, user) {
    const { sessionId, sessionEpoch } = request;
    const isFull = sessionEpoch <= 0;
    if (isFull) this.sessions.delete(sessionId);
    const session = isFull
      ? { id: sessionEpoch === 0 ? ++this.#lastSessionId : 0, epoch: 0, wants: new Map() }
      : this.sessions.get(sessionId);
    if (!session) return { errorCode: ErrorCode.FETCH_SESSION_ID_NOT_FOUND, responses: [] };
    if (!isFull && sessionEpoch !== session.epoch)
      return { errorCode: ErrorCode.INVALID_FETCH_SESSION_EPOCH, responses: [] };
    session.epoch++;
    if (session.id) this.sessions.set(session.id, session);
    for (const { topic, topicId, partitions } of request.topics) {
      for (const asked of partitions) {
        const key = `${topic}${topicId}${asked.partition}`;
        session.wants.set(key, { ...session.wants.get(key), key, topic, topicId, ...asked });
      }
    }
    for (const { topic, topicId, partitions } of request.forgottenTopicsData) {
      for (const partition of partitions) session.wants.delete(`${topic}${topicId}${partition}`);
    }

    const read = () => this.#read([...session.wants.values()], request.maxBytes, user);
    const isEnough = () => {
      const answers = read();
      const bytes = answers.reduce((sum, { availableBytes = 0 }) => sum + availableBytes, 0);
      return answers.length === 0 || bytes >= request.minBytes || answers.some(({ errorCode }) => errorCode);
    };
    if (request.maxWaitMs > 0 && !isEnough()) await this.#waitFor(isEnough, request.maxWaitMs);

    const responses = read().flatMap(({ want, ...answer }) => {
      const bounds = `${answer.highWatermark} ${answer.logStartOffset}`;
      const hasRecords = answer.records?.length > 0;
      if (!isFull && !hasRecords && !answer.errorCode && bounds === want.reported) return [];
      want.reported = bounds;
      if (hasRecords && session.wants.delete(want.key)) session.wants.set(want.key, want);
      return {
        topic: want.topic,
        topicId: want.topicId,
        partitions: [{ partitionIndex: want.partition, ...answer }],
      };
    });
    return { sessionId: session.id, responses };
  }

  #read(wants, maxBytes, user) {
    let sentBytes = 0;
    return wants.map((want) => {
      const topic = this.cluster.find(want);
      const refuse = (errorCode) => ({ want, errorCode, highWatermark: -1n });
      if (!topic)
        return refuse(want.topic ? ErrorCode.UNKNOWN_TOPIC_OR_PARTITION : ErrorCode.UNKNOWN_TOPIC_ID);
      if (!this.#mayRead(user, topic)) return refuse(ErrorCode.TOPIC_AUTHORIZATION_FAILED);
      const { batches, brokerStart, end } = topic.logs[want.partition];
      if (want.fetchOffset < brokerStart || want.fetchOffset > end)
        return refuse(ErrorCode.OFFSET_OUT_OF_RANGE);
      const records = [];
      let availableBytes = 0;
      for (const { next, bytes } of want.fetchOffset === end ? [] : batches) {
        if (next <= want.fetchOffset) continue;
        availableBytes += bytes.length;
        if (sentBytes > 0 && (availableBytes > want.partitionMaxBytes || sentBytes + bytes.length > maxBytes))
          break;
        records.push(bytes);
        sentBytes += bytes.length;
      }
      return {
        want,
        records,
        availableBytes,
        highWatermark: end,
        lastStableOffset: end,
        logStartOffset: brokerStart,
      };
    });
  }

  #waitFor(isEnough, waitMs) {
    const { clock, watchers } = this.cluster;
    return new Promise((resolve) => {
      const finish = () => {
        cancel();
        watchers.delete(watcher);
        resolve();
      };
      const watcher = () => isEnough() && finish();
      const cancel = clock.after(waitMs, finish);
      watchers.add(watcher);
    });
  }

  #mayRead(user, { name }) {
    return !this.cluster.revocations.has(`${user} ${name}`);
  }
}
