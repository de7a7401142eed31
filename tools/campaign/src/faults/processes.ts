import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { ErrorCode, OffsetCommit } from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import { eventually, type Service } from '@hedgerow/testkit/services';
import type { Checker } from '../checker.js';
import { PATIENCE_MS, withWire } from '../clients/wire.js';
import { processesOf, type Rig, scrape } from '../rig.js';
import type { Fault, Scene } from './fault.js';
import { GAP_FAULT } from './gap.js';

export function checkAlive(rig: Rig, checker: Checker): void {
  for (const [name, { pid }] of processesOf(rig)) {
    if (!existsSync(`/proc/${pid}`)) checker.fail('died', `the ${name} ended by itself`);
  }
}

/** By how much `count` rises while `during` runs. */
async function riseOf(
  count: () => number | Promise<number>,
  during: () => Promise<unknown>,
): Promise<number> {
  const before = await count();
  await during();
  return (await count()) - before;
}

type Upset = (service: Service, scene: Scene) => Promise<void>;

const kill: Upset = async (service, { rig, stage }) => {
  checkAlive(rig, stage.checker);
  await service.kill();
  await service.restart();
};

/** A failing store stops an archiver's start, and one that hides the archive stops a reader's. A supervisor tries again. */
const killAndSupervise =
  (excusedWhen: RegExp): Upset =>
  async (service, { rig, stage }) => {
    checkAlive(rig, stage.checker);
    await service.kill();
    const isExcused = (error: unknown): false => {
      if (!excusedWhen.test(reasonOf(error))) stage.checker.fail('died', reasonOf(error));
      return false;
    };
    await eventually(() => service.restart().then(() => true, isExcused), PATIENCE_MS);
  };

/**
 * After a kill, Kafka 4.1 now and then loads its group coordinator without its log, and then fails every group until
 * the next restart. That is no fault of the reader's, so the coordinator is tried at the broker itself.
 */
const killBroker: Upset = async (service, scene) => {
  const port = scene.rig.archive?.kafka.broker().port ?? 0;
  const topics = [{ name: scene.backlog.topic, partitions: [{ partitionIndex: 0, committedOffset: 0n }] }];
  const from = service.output().length;
  const isBroken = (): boolean => service.output().includes('is out of sync with the underlying log', from);
  await kill(service, scene);
  await eventually(async () => {
    const reply = await withWire(port, async (wire) =>
      wire.ask(OffsetCommit, 7, { groupId: 'probe', topics }, await wire.coordinatorOf('probe')),
    );
    return reply.topics[0]?.partitions[0]?.errorCode === ErrorCode.NONE || isBroken();
  }, PATIENCE_MS);
  if (isBroken()) await killBroker(service, scene);
};

const restart: Upset = async (service, { rig, stage, random }) => {
  checkAlive(rig, stage.checker);
  await service.stop();
  await sleep(random.between(100, 600));
  await service.restart();
};

const freezeFor =
  (leastMs: number, mostMs: number): Upset =>
  async (service, { random }) => {
    await service.freeze();
    await sleep(random.between(leastMs, mostMs));
    await service.thaw();
  };

/** For PostgreSQL and Redis, whose faults show in a counter of the reader's. */
function upsetting(part: 'postgres' | 'redis', upset: Upset): Pick<Fault, 'needs' | 'strikes' | 'inject'> {
  const [strikes, metric, outcome] =
    part === 'postgres'
      ? ['failed index queries', 'hedgerow_index_duration_seconds_count', 'failed']
      : ['failed lookups', 'hedgerow_shared_cache_lookups_total', 'unavailable'];
  return {
    needs: part,
    strikes,
    async inject(scene) {
      const {
        readers: [reader],
        [part]: service,
      } = scene.rig;
      const count = async (): Promise<number> => (await scrape(reader)).sum(metric, { outcome });
      return service ? riseOf(count, () => upset(service, scene)) : 0;
    },
  };
}

function killing(name: string, upset: Upset): Pick<Fault, 'name' | 'strikes' | 'inject'> {
  return {
    name: `${name}: kill -9`,
    strikes: 'processes',
    async inject(scene) {
      const victims = processesOf(scene.rig).filter(([each]) => each.startsWith(name));
      await upset(scene.random.pick(victims)[1], scene);
      return 1;
    },
  };
}

export const PROCESS_FAULTS: readonly Fault[] = [
  { name: 'PostgreSQL: restart', takesMs: 1500, ...upsetting('postgres', restart) },
  { name: 'PostgreSQL: freeze', takesMs: 2800, ...upsetting('postgres', freezeFor(2000, 3200)) },
  { name: 'Redis: restart', takesMs: 1000, ...upsetting('redis', restart) },
  { name: 'Redis: freeze', takesMs: 1200, ...upsetting('redis', freezeFor(500, 1500)) },
  { ...killing('reader', killAndSupervise(/is not in the store/)), takesMs: 2500, hidesLeaks: true },
  {
    ...killing('archiver', killAndSupervise(/store|S3|bucket/)),
    takesMs: 1500,
    needs: 'archive',
    hidesLeaks: true,
  },
  GAP_FAULT,
  { ...killing('broker', killBroker), takesMs: 15_000, needs: 'archive' },
  {
    name: 'disk: full',
    strikes: 'failed sends',
    needs: 'disk',
    takesMs: 1500,
    inject: ({
      rig: {
        disk,
        readers: [reader],
      },
      workload,
      random,
    }) =>
      riseOf(
        () => workload.failedSends,
        async () => {
          await disk?.fill(reader.pid);
          await sleep(random.between(600, 1400));
          await disk?.free(reader.pid);
        },
      ),
  },
];
