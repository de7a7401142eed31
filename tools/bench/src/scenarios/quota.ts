import { randomUUID } from 'node:crypto';
import { runKafkaTool } from '@hedgerow/testkit/services';
import { catchUp } from '../client/catch-up.js';
import { LOOPBACK, type Server } from '../client/connection.js';
import { CURRENT } from '../contenders.js';
import type { Backlog } from '../data/backlog.js';
import { BUSY_TOPIC } from '../data/layouts.js';
import { type Figure, mean, ratio, speed } from '../figures.js';
import type { Measurement } from '../measurement.js';
import type { Rig } from '../rig.js';
import { atLeast, between, noted } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB, sum } from '../stats.js';
import { brokerBacklog, javaOf } from './clients.js';

/** A new client id that has this quota. */
async function throttledClientId(rig: Rig, bytesPerSecond: number): Promise<string> {
  const clientId = randomUUID();
  await runKafkaTool(
    'org.apache.kafka.tools.ConfigCommand',
    `--bootstrap-server=${LOOPBACK}:${rig.broker.port}`,
    '--alter',
    `--add-config=consumer_byte_rate=${bytesPerSecond}`,
    `--client=${clientId}`,
  );
  return clientId;
}

/** Until told to stop, a neighbour catches up on each reader in turn, meeting the same delays on both. */
async function neighbourTurns(
  rig: Rig,
  readers: readonly Server[],
  isOver: () => boolean,
): Promise<Measurement[][]> {
  const turns = readers.map((): Measurement[] => []);
  for (let round = 0; !isOver(); round++) {
    rig.progress(`neighbours, round ${round + 1}`);
    const backlog = await rig.loader.addTopic({ layout: BUSY_TOPIC, mib: rig.size(1024, 128), age: 'cold' });
    const order = [...readers.entries()];
    const measured: [number, Measurement][] = [];
    for (const [place, reader] of round % 2 === 0 ? order : order.reverse()) {
      await rig.useProfile('standard', round);
      measured.push([place, await rig.measure([reader], () => catchUp(reader, backlog))]);
    }
    if (!isOver()) for (const [place, turn] of measured) turns[place]?.push(turn);
  }
  return turns;
}

export const quota: Scenario = {
  name: 'quota',
  title: 'A client with a quota',
  method:
    'Two Java consumers, each with a consumer_byte_rate of 8 MiB/s, read 32 partitions for a minute: one from Kafka, and ' +
    'one from the store through a reader. Meanwhile a minimal client with no quota reads 1 GiB flat out, in turn through ' +
    'that reader and through one that has nobody else.',
  seconds: 68,
  async run(rig) {
    const java = await javaOf(rig);
    const [seconds, quotaMib] = rig.size([60, 8], [12, 4]);
    const onBroker = await brokerBacklog(rig);
    const inStore = await rig.loader.addTopic({ layout: BUSY_TOPIC, mib: onBroker.bytes / MIB, age: 'cold' });
    // One each, so that neither is slowed by what the other has read.
    const [servedId, directId] = [
      await throttledClientId(rig, quotaMib * MIB),
      await throttledClientId(rig, quotaMib * MIB),
    ];
    const throttled = async (
      server: Server,
      { name, endOffsets, bytes }: Backlog,
      clientId: string,
    ): Promise<Figure> => {
      const settings = { 'client.id': clientId };
      const all = sum(endOffsets);
      const reading = await java.read(server, {
        topic: name,
        partitions: endOffsets.length,
        records: all,
        seconds,
        settings,
      });
      return mean([(bytes * reading.records) / all / MIB / reading.seconds], ' MiB/s');
    };
    await rig.useProfile('standard');
    const [shared, alone] = [await rig.startReader(CURRENT), await rig.startReader(CURRENT)];
    let isOver = false;
    const [served, direct, [beside = [], undisturbed = []]] = await Promise.all([
      throttled(shared, inStore, servedId).finally(() => {
        isOver = true;
      }),
      throttled(rig.broker, onBroker, directId),
      neighbourTurns(rig, [shared, alone], () => isOver),
    ]);
    rig.turns.set('neighbour beside it', beside).set('neighbour alone', undisturbed);
    rig.report(
      between('Its rate over what Kafka gives it', ratio(served, direct), 0.85, 1.15),
      noted('Its rate over its quota', ratio(served, mean([quotaMib], ' MiB/s'))),
      atLeast('A neighbour’s speed over its speed alone', ratio(speed(beside), speed(undisturbed)), 0.95),
    );
  },
};
