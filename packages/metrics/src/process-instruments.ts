import { counter, gauge, total } from './instrument-table.js';

export const processInstruments = {
  memory: gauge({
    name: 'hedgerow.memory.bytes',
    unit: 'By',
    description:
      'The configured limit; the budget, which is less while the process nears the limit plus 200 MiB; how much of it is reserved; the resident size',
    labels: { kind: 'limit, budget, used, resident' },
  }),
  memoryWaiters: gauge({ name: 'hedgerow.memory.waiters', description: 'Requests waiting for memory' }),
  cpu: total({ name: 'hedgerow.cpu.time', unit: 's', description: 'CPU time that the process has used' }),
  reloads: counter({
    name: 'hedgerow.config.reloads',
    description: 'Reloads on SIGHUP',
    labels: { outcome: 'applied, rejected' },
  }),
};
