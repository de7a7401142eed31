import type { OwnIndex } from '@hedgerow/control-plane';
import type { Clock, Logger, MemoryBudget } from '@hedgerow/runtime';
import type { ObjectStore } from '@hedgerow/storage';

/** The caller opens and closes the index and the store. */
export type WriterDependencies = Readonly<{
  index: OwnIndex;
  store: ObjectStore;
  budget: MemoryBudget;
  clock: Clock;
  logger: Logger;
  /** With no `/` at either end. May be empty. */
  objectKeyPrefix: string;
}>;
