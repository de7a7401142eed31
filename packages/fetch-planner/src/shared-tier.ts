import type { ByteRange } from '@hedgerow/storage';

export type BlockId = Readonly<{ objectKey: string; range: ByteRange }>;

/**
 * A cache of hot blocks that several readers share. It is only ever an accelerator: no method rejects, and
 * any failure is a miss.
 */
export interface SharedTier {
  /**
   * Resolves with the block's verified bytes, in order, or with `null` when the caller should read the store.
   * While another reader holds the block's lease it waits for that reader, for at most `patienceMs`. On a
   * miss it takes the lease, so the caller must then call `publish` or `abandon`.
   */
  lookup(block: BlockId, patienceMs: number, signal: AbortSignal): Promise<readonly Uint8Array[] | null>;
  /** Frees what `lookup` gave, once it has been copied. */
  free(parts: readonly Uint8Array[]): void;
  /** Copies `bytes` before it returns, since the caller goes on to change them, and ends the lease. */
  publish(block: BlockId, bytes: Uint8Array): void;
  /** Ends the lease, if this reader holds it, with nothing stored. */
  abandon(block: BlockId): void;
  /** Removes a block whose bytes turned out to be damaged. */
  discard(block: BlockId): void;
}
