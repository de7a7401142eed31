import { EVERY_OFFSET, type Gap, gapsWithout, joinGaps } from '@hedgerow/control-plane';
import type { LogEvidence } from './evidence.js';

const without = (gaps: readonly Gap[], others: readonly Gap[]): readonly Gap[] =>
  others.reduce((rest, { startOffset, endOffset }) => gapsWithout(rest, startOffset, endOffset), gaps);

/** Tells which of a log's offsets that no row holds are gaps, and which of those were accepted. */
export class Holes {
  constructor(private readonly log: LogEvidence) {}

  /** Below its end, the base shows every loss. Any other hole there is one that the broker's log had too. */
  get #mayBeLost(): readonly Gap[] {
    const { base, vanished } = this.log;
    const beyond = { startOffset: base?.nextOffset ?? 0n, endOffset: EVERY_OFFSET, accepted: false };
    return [...(base?.gaps ?? []), ...vanished, beyond];
  }

  /** The gaps in a hole of the log as it was after `cuts` cuts. The base says nothing of a later one. */
  gapsIn(startOffset: bigint, endOffset: bigint, cuts: number): Gap[] {
    if (startOffset >= endOffset) return [];
    const hole = [{ startOffset, endOffset, accepted: true }];
    return this.#marked(cuts === this.log.base?.cuts ? without(hole, without(hole, this.#mayBeLost)) : hole);
  }

  /** As `gapsIn`, after the last row. They have no breaks, since the archiver resumes at the first break. */
  gapsAtEnd(startOffset: bigint, endOffset: bigint, cuts: number): Gap[] {
    const [first] = this.gapsIn(startOffset, endOffset, cuts);
    return first ? this.#marked([{ startOffset: first.startOffset, endOffset, accepted: true }]) : [];
  }

  /** Opens whatever of `lost` nobody accepted. */
  #marked(lost: readonly Gap[]): Gap[] {
    const { gaps, setAsideFrom } = this.log;
    const accepted = gaps.filter((gap) => gap.accepted);
    const open = setAsideFrom === null ? without(lost, accepted) : [];
    return joinGaps([...without(lost, open), ...open.map((gap) => ({ ...gap, accepted: false }))]);
  }
}
