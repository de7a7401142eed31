import { randomUUID } from 'node:crypto';
import type {
  ArchiveChange,
  ArchiveIndex,
  JournalEntry,
  JournalHead,
  Section,
} from '@hedgerow/control-plane';
import type { Clock } from '@hedgerow/runtime';
import { nextStep } from '../next-step.js';
import type { Bucket } from './bucket.js';
import { ArchiveRefusal, LostHistory } from './documents.js';
import { checkpointKey, entriesUnder, entryKey, objectKey, positionOf } from './keys.js';

const MAX_READS_AT_ONCE = 128;
/** Entries are pruned after a day, so a head that was the journal's last this recently can't have been pruned. */
const CONFIRMED_FOR_MS = 10 * 60_000;

/** What to record, and what to tell the caller. */
export type Decision<Result> = Readonly<{ changes: readonly ArchiveChange[]; result: Result }>;

export const rowsIn = (entries: readonly JournalEntry[]): number =>
  entries
    .flatMap(({ changes }) => changes)
    .flatMap((change): readonly Section[] => ('sections' in change ? change.sections : []))
    .reduce((count, { rows }) => count + rows.length, 0);

export const lostEntry = (position: number): Error =>
  new LostHistory(`Entry ${position} of the archive's journal`);

/** Whether the store still has the entry that an index applied last. */
export async function holdsHead(bucket: Bucket, { root, position, entryId }: JournalHead): Promise<boolean> {
  const key = position === 0 ? checkpointKey(root, 0) : entryKey(root, position);
  return (await bucket.get<{ id: string }>(key))?.id === entryId;
}

/**
 * An archive's history: numbered entries in the store, each created only if its number is free. That one rule orders
 * all writers, whichever index they use. An entry is committed once it is in the store; the index follows.
 */
export class Journal {
  readonly archiveId: string;
  readonly root: string;
  #lastTurn: Promise<unknown> = Promise.resolve();
  /** When we last saw the journal end, and where. */
  #confirmed = { position: 0, atMs: -Infinity };

  constructor(
    readonly index: ArchiveIndex,
    readonly bucket: Bucket,
    private readonly clock: Clock,
    { archiveId, root }: Pick<JournalHead, 'archiveId' | 'root'>,
  ) {
    this.archiveId = archiveId;
    this.root = root;
  }

  /** A fresh key for an upload, claimed in the index. */
  async claimKey(): Promise<string> {
    const key = objectKey(this.root, randomUUID(), this.#confirmed.position);
    await this.index.claim(key);
    return key;
  }

  /** For a decision that names an upload: once its claim is withdrawn, the janitor may have deleted it. */
  async requireClaim(key: string): Promise<void> {
    const [claim] = await this.index.claims([key]);
    if (!claim || claim.stray) throw new Error('The object cannot be committed: its upload was given up on');
  }

  /** Applies the entries that the index lacks. Resolves with their number. */
  catchUp(onProgress?: (position: number) => void): Promise<number> {
    return this.#inTurn(() => this.#catchUp(onProgress));
  }

  /**
   * `decide` reads the index, and is called again whenever another writer got in first. It is given the position that
   * its entry will have. If this rejects, the entry may still be committed.
   */
  commit<Result>(decide: (position: number) => Promise<Decision<Result>>): Promise<Result> {
    return this.#inTurn(async () => {
      for (;;) {
        const head = await this.head();
        if (!this.#trusts(head)) {
          await this.#catchUp();
          continue;
        }
        const { changes, result } = await decide(head.position + 1);
        if ((await this.head()).position !== head.position) continue;
        if (changes.length > 0 && (await this.#record(head, changes))) return result;
        await this.#catchUp();
        if (changes.length === 0 && (await this.head()).position === head.position) return result;
      }
    });
  }

  /** Reads every entry from there to the index's head. */
  async requireEntriesAfter(position: number): Promise<void> {
    const head = await this.head();
    for (let at = position, count = 1; at < head.position;) {
      const entries = await this.#entriesAfter(at, count);
      at += entries.length;
      if (entries.length < count) throw lostEntry(at + 1);
      count = Math.min(nextStep(count, rowsIn(entries), MAX_READS_AT_ONCE), head.position - at);
    }
  }

  async head(): Promise<JournalHead> {
    const binding = await this.index.binding();
    if (binding.state === 'bound' && binding.head.archiveId === this.archiveId) return binding.head;
    throw new ArchiveRefusal(
      'The index has been emptied or is being rebuilt. Let hedgerow reindex run to its end',
    );
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#lastTurn.then(work);
    this.#lastTurn = result.catch(() => {});
    return result;
  }

  async #record(head: JournalHead, changes: readonly ArchiveChange[]): Promise<boolean> {
    const position = head.position + 1;
    const entry = {
      position,
      id: randomUUID(),
      previousId: head.entryId,
      atMs: this.clock.epochMs(),
      changes,
    };
    const created = await this.bucket.create(entryKey(this.root, position), entry);
    if (!created && (await this.#entry(position))?.id !== entry.id) return false;
    if (!this.#trusts(head)) await this.#requireHead(head);
    await this.index.apply([entry]);
    this.#confirm(position, entry.atMs);
    return true;
  }

  async #catchUp(onProgress?: (position: number) => void): Promise<number> {
    const head = await this.head();
    const wasTrusted = this.#trusts(head);
    if (!wasTrusted) await this.#requireHead(head);
    let { position } = head;
    let reading = this.#entriesAfter(position, 1);
    for (let count = 1; ;) {
      const askedAtMs = this.clock.epochMs();
      const entries = await reading;
      position += entries.length;
      const more = entries.length === count;
      count = nextStep(count, rowsIn(entries), MAX_READS_AT_ONCE);
      if (more) reading = this.#entriesAfter(position, count);
      reading.catch(() => {}); // Awaited in the next round.
      if (entries.length > 0) await this.index.apply(entries);
      onProgress?.(position);
      if (more) continue;
      if (!wasTrusted) await this.#requireNoHole(position);
      this.#confirm(position, askedAtMs);
      return position - head.position;
    }
  }

  /** Up to the first that is missing. */
  async #entriesAfter(position: number, count: number): Promise<JournalEntry[]> {
    const entries = await Promise.all(Array.from({ length: count }, (_, n) => this.#entry(position + 1 + n)));
    const missing = entries.indexOf(null);
    return entries.slice(0, missing < 0 ? count : missing).filter((entry) => entry !== null);
  }

  #entry(position: number): Promise<JournalEntry | null> {
    return this.bucket.get(entryKey(this.root, position));
  }

  /** An index that has gone back was restored from a backup under us. */
  #trusts({ position }: JournalHead): boolean {
    return (
      position >= this.#confirmed.position && this.clock.epochMs() - this.#confirmed.atMs < CONFIRMED_FOR_MS
    );
  }

  #confirm(position: number, atMs: number): void {
    this.#confirmed = { position, atMs };
  }

  /** Pruning goes from the oldest entry up, so while an entry is there, a free number after it was never used. */
  async #requireHead(head: JournalHead): Promise<void> {
    if (await holdsHead(this.bucket, head)) return;
    throw new ArchiveRefusal(
      `The index ends at entry ${head.position} of the archive's journal, which the store no longer has. Run hedgerow reindex`,
    );
  }

  async #requireNoHole(position: number): Promise<void> {
    const later = await this.bucket.keys(entriesUnder(this.root), entryKey(this.root, position));
    if (later.some((key) => positionOf(key) > position) && !(await this.#entry(position + 1)))
      throw lostEntry(position + 1);
  }
}
