import { setImmediate } from 'node:timers/promises';
import { DeadlineError } from '@hedgerow/runtime';
import type { BatchIndex, BatchRow, PartitionId } from './batch-index.js';
import type { Layout } from './read-statements.js';
import { bigintOf, bigintOrNull, type Database, type Row } from './sql/database.js';
import { Slots } from './sql/slots.js';
import { HAS_INKLESS_TIME_INDEX, INKLESS_TIME_INDEX, OWN_TIME_INDEX, SLICE } from './time-statements.js';

/** Most lookups end in their first slice. */
const FIRST_SLICE_ROWS = 64;
/** About a millisecond of SQLite, which runs on the event loop. */
const SLICE_ROWS = 2048;
const SHARE_OF_CONNECTIONS = 1 / 4;
/** Clients give a request 30 s. */
const LOOKUP_TIMEOUT_MS = 20_000;
const LOOKUP = 'A lookup by time';

/** `match` is the lowest last offset among the rows that qualify. */
type Slice = Readonly<{ isFull: boolean; lastOffset: bigint; greatestTime: bigint; match: bigint | null }>;

type Source = Readonly<{
  database: Database;
  owner: Layout['owner'];
  index: Pick<BatchIndex, 'findBatches'>;
  slots: Slots;
}>;

/** One lookup: a series of short queries, each of which queues behind those of the other lookups. */
class Lookup {
  readonly #giveUpAt: number;

  constructor(
    private readonly source: Source,
    private readonly id: PartitionId,
  ) {
    this.#giveUpAt = source.database.clock.now() + LOOKUP_TIMEOUT_MS;
  }

  async firstReaching(time: bigint, fromOffset: bigint): Promise<BatchRow | null> {
    const offset = await this.#findOffset(time, fromOffset);
    if (offset === null) return null;
    const query = { ...this.id, offset, maxBytes: 1, maxRows: 1 };
    const row = (await this.#inTurn(() => this.source.index.findBatches([query])))[0]?.rows[0];
    if (!row) return null;
    // Retention may have dropped the match since it was found.
    return row.maxTimestamp >= time ? row : this.firstReaching(time, row.lastOffset + 1n);
  }

  async latestInTime(fromOffset: bigint): Promise<BatchRow | null> {
    // An index knows the greatest time of the whole partition, but that row may lie below `fromOffset`.
    const ceiling = await this.#ceiling();
    const atCeiling = ceiling === null ? null : await this.firstReaching(ceiling, fromOffset);
    if (atCeiling) return atCeiling;

    let best: Readonly<{ time: bigint; from: bigint }> | undefined;
    for (let from = fromOffset; ;) {
      const slice = await this.#slice(SLICE, from, 0n, SLICE_ROWS);
      if (slice && (!best || slice.greatestTime > best.time)) best = { time: slice.greatestTime, from };
      if (!slice?.isFull) return best ? this.firstReaching(best.time, best.from) : null;
      from = slice.lastOffset + 1n;
    }
  }

  async #ceiling(): Promise<bigint | null> {
    const isOwn = this.source.owner === 'hedgerow';
    if (!isOwn && !(await this.#hasInklessTimeIndex())) return null;
    const { ceiling } = isOwn ? OWN_TIME_INDEX : INKLESS_TIME_INDEX;
    const [row] = await this.#query(ceiling, [this.id.topicId, this.id.partition]);
    return bigintOrNull(row?.[0] ?? null);
  }

  /**
   * Times need not rise with offsets, so Inkless's index by time proves a match to be the first only when all
   * later times have been seen. That is quick for a recent time, as the walk by offset is for an old one: take
   * a step of each, until one of them ends.
   */
  async #findOffset(time: bigint, fromOffset: bigint): Promise<bigint | null> {
    const byOffset = this.source.owner === 'hedgerow' ? OWN_TIME_INDEX.slice : SLICE;
    let timeFrom = (await this.#hasInklessTimeIndex()) ? time : null;
    let earliest: bigint | null = null;
    for (let from = fromOffset, rows = FIRST_SLICE_ROWS; ; rows = SLICE_ROWS) {
      const slice = await this.#slice(byOffset, from, time, rows);
      if (!slice?.isFull || slice.match !== null) return slice?.match ?? null;
      from = slice.lastOffset + 1n;
      if (timeFrom === null) continue;

      const later = await this.#slice(INKLESS_TIME_INDEX.slice, from, timeFrom, SLICE_ROWS);
      if (later?.match != null && (earliest === null || later.match < earliest)) earliest = later.match;
      if (!later?.isFull) return earliest;
      // A whole slice of equal times can't be stepped over.
      timeFrom = later.greatestTime > timeFrom ? later.greatestTime : null;
    }
  }

  /** Asked each time, since the broker may be upgraded while we run. */
  async #hasInklessTimeIndex(): Promise<boolean> {
    return this.source.owner === 'inkless' && (await this.#query(HAS_INKLESS_TIME_INDEX, [])).length > 0;
  }

  async #slice(sql: string, from: bigint, time: bigint, rows: number): Promise<Slice | null> {
    const [row = []] = await this.#query(sql, [this.id.topicId, this.id.partition, from, time, rows]);
    const [count, lastOffset, greatestTime, match] = row;
    if (Number(count) === 0) return null;
    return {
      isFull: Number(count) === rows,
      lastOffset: bigintOf(lastOffset),
      greatestTime: bigintOf(greatestTime),
      match: bigintOrNull(match),
    };
  }

  #query(sql: string, parameters: Row): Promise<Row[]> {
    return this.#inTurn(() => this.source.database.query(sql, parameters));
  }

  async #inTurn<T>(step: () => Promise<T>): Promise<T> {
    const leftMs = Math.ceil(this.#giveUpAt - this.source.database.clock.now());
    if (leftMs <= 0) throw new DeadlineError(LOOKUP, LOOKUP_TIMEOUT_MS);
    return this.source.slots.run(leftMs, async () => {
      await setImmediate(); // SQLite answers without ever leaving the thread.
      return step();
    });
  }
}

/** Finds rows by time, on a small share of the connections, so that no search can hold up a fetch. */
export class TimeLookups {
  readonly #source: Source;

  constructor(source: Omit<Source, 'slots'>) {
    const share = Math.max(1, Math.floor(source.database.maxConnections * SHARE_OF_CONNECTIONS));
    this.#source = {
      ...source,
      slots: new Slots(share, `${LOOKUP}, queued behind others,`, source.database.clock),
    };
  }

  firstReaching(id: PartitionId, time: bigint, fromOffset: bigint): Promise<BatchRow | null> {
    return new Lookup(this.#source, id).firstReaching(time, fromOffset);
  }

  latestInTime(id: PartitionId, fromOffset: bigint): Promise<BatchRow | null> {
    return new Lookup(this.#source, id).latestInTime(fromOffset);
  }
}
