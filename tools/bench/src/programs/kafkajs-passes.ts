// Reads a backlog again and again with kafkajs, checking every record's offset.
import kafkajs from 'kafkajs';
import { LOOPBACK } from '../client/connection.js';
import type { Backlog } from '../data/loader.js';
import { sum } from '../stats.js';
import type { Passes } from './run.js';

const job: { port: number; backlog: Backlog; seconds: number } = JSON.parse(process.argv[2] ?? '');
const { name: topic, endOffsets } = job.backlog;
const consumer = new kafkajs.Kafka({
  brokers: [`${LOOPBACK}:${job.port}`],
  logLevel: kafkajs.logLevel.NOTHING,
}).consumer({ groupId: `bench-${process.pid}` });
const positions = endOffsets.map(() => 0);
let passes = -1;
let startedAt = 0;

await consumer.subscribe({ topic, fromBeginning: true });
await consumer.run({
  autoCommit: false,
  async eachBatch({ batch: { partition, messages } }) {
    let expected = positions[partition] ?? 0;
    for (const { offset } of messages) {
      if (Number(offset) === expected++) continue;
      console.error(`${topic}-${partition} gave offset ${offset} where ${expected - 1} was due`);
      process.exit(1);
    }
    positions[partition] = expected;
    if (sum(positions) < sum(endOffsets)) return;
    if (++passes === 0) startedAt = performance.now();
    const seconds = (performance.now() - startedAt) / 1000;
    if (seconds >= job.seconds) {
      console.log(JSON.stringify({ passes, seconds } satisfies Passes));
      process.exit();
    }
    positions.fill(0);
    for (const each of positions.keys()) consumer.seek({ topic, partition: each, offset: '0' });
  },
});
