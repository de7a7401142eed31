import type { LimitSettings } from '@hedgerow/config';
import { MemoryBudget } from '@hedgerow/runtime';
import { BrokerWatermarks } from './broker-watermarks.js';
import type { ServerContext } from './context.js';
import { partitionRoomFor } from './partition-gate.js';

type Derived = 'watermarks' | 'frameRoom' | 'partitionRoom' | 'grantsRevokedAt';

const FRAME_SHARE = 1 / 4;

export function createContext(given: Omit<ServerContext, Derived>): ServerContext {
  return {
    ...given,
    watermarks: new BrokerWatermarks(given.clock),
    frameRoom: new MemoryBudget(given.memory.limitBytes * FRAME_SHARE),
    partitionRoom: new MemoryBudget(partitionRoomFor(given.limits)),
    grantsRevokedAt: Number.NEGATIVE_INFINITY,
  };
}

export function resizeContext(context: ServerContext, limits: LimitSettings): void {
  context.limits = limits;
  context.frameRoom.resize(context.memory.limitBytes * FRAME_SHARE);
  context.partitionRoom.resize(partitionRoomFor(limits));
}
