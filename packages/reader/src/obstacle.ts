import type { BatchRow } from '@hedgerow/control-plane';
import type { Held } from '@hedgerow/fetch-planner';
import { StoreError } from '@hedgerow/storage';

/** What ended a partition's data before its rows ran out. A pending row has no `held` if its read has not begun. */
export type Obstacle =
  | Readonly<{ kind: 'pending'; row: BatchRow; held: Held | undefined }>
  | Readonly<{ kind: 'missing' | 'failed' | 'damaged'; row: BatchRow; reason: string }>;

export function unreadObstacle(row: BatchRow, held: Held | undefined): Obstacle {
  const error = held?.error;
  if (!error) return { kind: 'pending', row, held };
  const kind = error instanceof StoreError && error.kind === 'missing' ? 'missing' : 'failed';
  return { kind, row, reason: error.message };
}
