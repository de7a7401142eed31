import { withWire } from '../clients/wire.js';
import { PARTITIONS } from '../log.js';
import { expireOnBroker } from '../rig.js';
import type { Fault } from './fault.js';

export const DATA_FAULTS: readonly Fault[] = [
  {
    name: 'data: retention',
    strikes: 'records',
    takesMs: 1000,
    async inject({ stage, workload: { live }, random }) {
      const partition = random.pick(PARTITIONS);
      const known = live.partition(partition);
      const removed = random.between(0, known.end - known.floor);
      known.floor += removed;
      await withWire(stage.nextPort(), (wire) => wire.deleteRecords(live.topic, partition, known.floor));
      return removed;
    },
  },
  {
    // The checker is not told: the archive must go on serving these records.
    name: 'data: retention on the broker',
    strikes: 'partitions',
    needs: 'archive',
    takesMs: 1000,
    inject: async ({ rig: { archive }, workload }) => {
      let partitions = 0;
      for (const log of [workload.live, workload.transacted]) {
        if (archive && log) partitions += await expireOnBroker(archive, log);
      }
      return partitions;
    },
  },
  {
    name: 'data: topic re-created',
    strikes: 'records',
    takesMs: 3000,
    async inject({ workload }) {
      const { reborn } = workload;
      await workload.recreateTopic();
      return PARTITIONS.reduce((sum, partition) => sum + reborn.partition(partition).end, 0);
    },
  },
];
