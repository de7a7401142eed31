import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { encodeRequest, Fetch } from '@hedgerow/protocol';
import { systemClock } from '@hedgerow/runtime';
import { FETCH_VERSION, fetchRequest, openSocket, PATIENCE_MS, withWire } from '../clients/wire.js';
import { PARTITIONS } from '../log.js';
import type { Fault, Scene } from './fault.js';

const MIB = 2 ** 20;

function fetchFrame(
  topic: string,
  offsetOf: (partition: number) => number,
  maxBytes: number,
  maxWaitMs?: number,
): Buffer {
  const offsets = new Map(PARTITIONS.map((partition) => [partition, offsetOf(partition)]));
  const header = { apiVersion: FETCH_VERSION, correlationId: 1, clientId: 'rude' };
  return Buffer.concat(encodeRequest(Fetch, header, fetchRequest(topic, offsets, maxBytes, maxWaitMs)));
}

/** `misbehave` is given only a socket that has connected, which none does while the reader restarts. */
function clientFault(
  name: string,
  takesMs: number,
  misbehave: (socket: Socket, scene: Scene) => Promise<void>,
): Fault {
  return {
    name: `client: ${name}`,
    strikes: 'connections',
    takesMs,
    async inject(scene) {
      const { stage, backlog } = scene;
      const [port] = await withWire(stage.nextPort(), (wire) => wire.leadersOf(backlog.topic)).catch(
        () => [],
      );
      if (port === undefined) return 0;
      const socket = openSocket(port);
      await new Promise((resolve) => socket.once('connect', resolve).once('close', resolve));
      if (socket.destroyed) return 0;
      await misbehave(socket, scene).finally(() => socket.destroy());
      return 1;
    },
  };
}

/** A socket that is not read learns of a hang-up only by writing. */
async function writeUntilDropped(socket: Socket, { stage }: Scene, next: () => Buffer): Promise<void> {
  const giveUpAt = systemClock.now() + PATIENCE_MS;
  while (socket.writable && systemClock.now() < giveUpAt) {
    socket.write(next());
    await sleep(100);
  }
  if (socket.writable) stage.checker.fail('not-disconnected', 'the reader kept a stalled client');
}

export const CLIENT_FAULTS: readonly Fault[] = [
  clientFault('never reads', 5000, (socket, scene) => {
    const frame = fetchFrame(scene.backlog.topic, () => 0, MIB);
    return writeUntilDropped(socket, scene, () => Buffer.concat([frame, frame, frame, frame]));
  }),

  clientFault('trickles a frame', 2500, (socket, scene) => {
    const start = fetchFrame(scene.backlog.topic, () => 0, MIB).subarray(0, 12);
    // The reader reserves memory for the larger.
    start.writeInt32BE(scene.random.pick([4096, 16 * MIB]));
    socket.resume().write(start);
    return writeUntilDropped(socket, scene, () => Buffer.of(0));
  }),

  clientFault('pipelines without end', 1000, async (socket, { backlog, random }) => {
    const frames = Array.from({ length: 1000 }, () =>
      fetchFrame(backlog.topic, (partition) => random.between(0, backlog.partition(partition).end), 1),
    );
    const burst = Buffer.concat(frames);
    const fill = (): void => {
      while (socket.writable && socket.write(burst));
    };
    socket.resume().on('drain', fill);
    fill();
    await sleep(random.between(300, 900));
    socket.resetAndDestroy();
  }),

  clientFault('vanishes in mid-fetch', 400, async (socket, { backlog, random }) => {
    const atEnd = (partition: number): number => backlog.partition(partition).end;
    const [reading, waiting] = [
      fetchFrame(backlog.topic, () => 0, MIB),
      fetchFrame(backlog.topic, atEnd, MIB, 300_000),
    ];
    socket.write(random.pick([reading, waiting]));
    await sleep(random.between(0, 150));
    if (random.share() < 0.5) socket.resetAndDestroy();
  }),
];
