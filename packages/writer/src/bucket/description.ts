import type { ArchivedPartition, ArchivedRow, ArchiveState, UploadedObject } from '@hedgerow/control-plane';
import { baseOffset, forEachBatch, leaderEpoch } from '@hedgerow/protocol';
import type { Bucket } from './bucket.js';
import { DamageError } from './damage.js';
import { decodeDocument, encodeDocument } from './documents.js';

const MAGIC = 'HDGR';
/** The description's length, then the magic. */
const FOOTER_BYTES = 8;
const FIRST_READ_BYTES = 16 * 1024;

type EpochStart = Readonly<{ leaderEpoch: number; startOffset: bigint }>;
/** `cuts` tells the logs before and after a divergence apart. Only a merge knows the optional facts. */
type DescribedSection = ArchivedPartition &
  Pick<ArchiveState, 'cuts'> &
  Partial<Pick<ArchiveState, 'logStartOffset' | 'setAsideFrom'>> &
  Readonly<{ rows: readonly ArchivedRow[] }>;

export type Description = Readonly<{
  archiveId: string;
  sections: readonly (DescribedSection & Readonly<{ epochs: readonly EpochStart[] }>)[];
}>;

/** `slices` hold whole batches, and are the rows' bytes in order. */
export type FilledSection = DescribedSection & Readonly<{ slices: readonly Buffer[] }>;

function epochsIn(slices: readonly Buffer[]): EpochStart[] {
  const epochs: EpochStart[] = [];
  for (const slice of slices) {
    forEachBatch(slice, (at) => {
      if (epochs.at(-1)?.leaderEpoch === leaderEpoch(slice, at)) return;
      epochs.push({ leaderEpoch: leaderEpoch(slice, at), startOffset: baseOffset(slice, at) });
    });
  }
  return epochs;
}

/** An object's bytes: the batches, then their description. */
export function objectParts(archiveId: string, filled: readonly FilledSection[]): Buffer[] {
  const sections = filled.map(({ clusterId, topicId, topicName, partition, rows, slices, ...state }) => ({
    ...{ clusterId, topicId, topicName, partition, rows },
    ...{ cuts: state.cuts, logStartOffset: state.logStartOffset, setAsideFrom: state.setAsideFrom },
    epochs: epochsIn(slices),
  }));
  const description = encodeDocument({ archiveId, sections } satisfies Description);
  const footer = Buffer.alloc(FOOTER_BYTES);
  footer.write(MAGIC, footer.writeUInt32BE(description.length), 'latin1');
  return [...filled.flatMap(({ slices }) => slices), description, footer];
}

export async function readDescription(bucket: Bucket, { key, size }: UploadedObject): Promise<Description> {
  if (size < FOOTER_BYTES) throw new DamageError('The object is too short to have a description');
  const tailOf = (bytes: number): Promise<Buffer> =>
    bucket.read(key, { start: Math.max(0, size - bytes), end: size });
  let tail = await tailOf(FIRST_READ_BYTES);
  const length = tail.readUInt32BE(tail.length - FOOTER_BYTES) + FOOTER_BYTES;
  if (tail.toString('latin1', tail.length - MAGIC.length) !== MAGIC || length > size) {
    throw new DamageError('The object does not end with a description');
  }
  if (length > tail.length) tail = await tailOf(length);
  return decodeDocument(tail.subarray(-length, -FOOTER_BYTES), "The object's description");
}
