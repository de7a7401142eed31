export type { Consumer } from './consumer.js';
export { FetchPlanner, type FetchPlannerOptions } from './fetch-planner.js';
export { interleave } from './interleave.js';
export { hedgeSlotsFor } from './lane.js';
export type { Held, Lease } from './lease.js';
export { type Path, type PlannedRead, type PlanPolicy, planReads, type Span } from './plan.js';
export type { BlockId, SharedTier } from './shared-tier.js';
export { StoreModel } from './store-model.js';
export type { Track } from './track.js';
