import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '@hedgerow/testkit/services';
import type { FaultRule, SlowStore } from '@hedgerow/testkit/slow-store';
import type { Random } from '../random.js';
import type { Fault } from './fault.js';

const FIRST_VICTIM_MS = 3000;

function storeFault(name: string, begin: (store: SlowStore, random: Random) => Promise<void>): Fault {
  return {
    name: `store: ${name}`,
    strikes: 'requests',
    needs: 'store',
    takesMs: 600,
    async inject({ rig: { store }, random }) {
      if (!store) return 0;
      const { faults: before } = await store.counters();
      const struck = async (): Promise<number> => (await store.counters()).faults - before;
      await begin(store, random);
      // It waits for its first victim: while the index is frozen, say, nobody reaches the store.
      await eventually(async () => (await struck()) > 0, FIRST_VICTIM_MS).catch(() => {});
      await sleep(random.between(200, 700));
      await Promise.all([store.clearFaults(), store.endOutage()]);
      return struck();
    },
  };
}

/** At the lower rates hedges and retries hide the fault; at 1 they meet it too. */
function ruleFault(name: string, rule: (random: Random) => FaultRule): Fault {
  return storeFault(name, (store, random) =>
    store.inject({ ...rule(random), rate: random.pick([0.3, 0.6, 1]) }),
  );
}

function lying(fault: Fault): Fault {
  return {
    ...fault,
    inject(scene) {
      scene.stage.checker.storeHasLied = true;
      return fault.inject(scene);
    },
  };
}

export const STORE_FAULTS: readonly Fault[] = [
  ruleFault('stall', (random) => ({ kind: random.pick(['stall', 'stall-body']), at: random.share() })),
  ruleFault('reset', (random) => ({ kind: 'reset', at: random.share() < 0.5 ? random.share() : undefined })),
  ruleFault('short body', (random) => ({
    kind: 'short-body',
    at: random.share(),
    declared: random.share() < 0.5,
  })),
  // Mostly near the start, where a batch has fields that its CRC does not cover.
  lying(
    ruleFault('flipped byte', (random) => ({
      kind: 'flip-byte',
      at: random.pick([0, 0.002, 0.004, random.share()]),
    })),
  ),
  lying(
    ruleFault('wrong range', (random) => ({
      kind: random.pick(['wrong-range', 'wrong-bytes', 'whole-object']),
    })),
  ),
  ...([404, 403, 503] as const).map((status) =>
    ruleFault(String(status), () => ({ kind: 'status', status })),
  ),
  ruleFault('failed upload', (random) => ({
    method: 'PUT',
    ...random.pick<FaultRule>([{ kind: 'reset' }, { kind: 'status', status: 500 }]),
  })),
  storeFault('outage', (store, random) => store.startOutage(random.pick(['refuse', 'hang', 503]))),
];
