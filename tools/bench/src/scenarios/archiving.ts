import { run } from '@hedgerow/testkit/services';
import { catchUp } from '../client/catch-up.js';
import type { Build } from '../contenders.js';
import { ratio, speed } from '../figures.js';
import type { Measurement } from '../measurement.js';
import { programCommand } from '../programs/run.js';
import { atLeast, noLower } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB } from '../stats.js';
import { newArchive, untilStored } from './archives.js';
import { brokerBacklog } from './clients.js';

/** The default of `reader.archive.flush.bytes`. Less than this waits for `reader.archive.flush.ms`. */
const OBJECT_BYTES = 32 * MIB;

export function archiving(tls: boolean): Scenario {
  return {
    name: tls ? 'archiving-tls' : 'archiving-plain',
    title: `Archiving${tls ? ', TLS' : ''}`,
    method:
      'A new archiver takes 1 GiB in 32 partitions from Kafka. It is timed from its first health check until all but the ' +
      'last object, which waits for its timer, is committed. The ceilings are the minimal client reading the topic, and a ' +
      'program that only uploads as much, each alone on the machine.',
    seconds: tls ? 30 : 26,
    tls,
    async run(rig) {
      const backlog = await brokerBacklog(rig);
      const archive = (build: Build) => async (round: number) => {
        await rig.emptyStore();
        await rig.useProfile('standard', round);
        const archiver = await rig.startArchiver(
          build,
          (await newArchive(rig, backlog.name, build)).settings,
        );
        const bytes = backlog.bytes - OBJECT_BYTES;
        const turn = await rig.measure([archiver], async () => {
          await untilStored(archiver, bytes);
          return { bytes, latenciesMs: [] };
        });
        await rig.processes.stop(archiver);
        return turn;
      };
      const { current, release } = await rig.takeTurns(
        { current: archive('current'), release: archive('release') },
        { rounds: 2, profile: 'standard' },
        (turn, round): Promise<Measurement> => turn(round),
      );

      await rig.emptyStore();
      const once = { rounds: 1, profile: 'standard' } as const;
      const reading = await rig.race({ ceiling: rig.broker }, { ...once, label: 'reading' }, (broker) =>
        catchUp(broker, backlog),
      );
      const upload = programCommand('write-store.ts', {
        properties: rig.store.properties,
        bytes: backlog.bytes,
      });
      const writing = await rig.takeTurns({ ceiling: upload }, { ...once, label: 'writing' }, (command) =>
        rig.measure([], async () => ({
          ...JSON.parse(await run({ ...command, env: rig.env })),
          latenciesMs: [],
        })),
      );
      const [read, written] = [speed(reading.ceiling), speed(writing.ceiling)];
      rig.report(
        atLeast(
          'Speed over the slower of reading and writing',
          ratio(speed(current), read.value < written.value ? read : written),
          0.7,
        ),
        noLower('Speed over the release’s', speed(current), speed(release)),
      );
    },
  };
}
