export { Archiver } from './archive/archiver.js';
export { archiverAccess } from './archive/broker-session.js';
export { Cluster } from './archive/cluster.js';
export type { ArchiverSettings } from './archive/context.js';
export {
  acceptance,
  editArchives,
  gapBefore,
  idOf,
  isPlaceholder,
  openGapsOf,
  resumeOffset,
  trimArchive,
  trimming,
} from './archive/edits.js';
export { measureLag } from './archive/lag.js';
export { offsetAtTime } from './archive/offset-at-time.js';
export { progressOf, type TopicProgress } from './archive/progress.js';
export { ProgressGroup } from './archive/progress-group.js';
export { HEARTBEAT_MS } from './archive/reporter.js';
export { Roster } from './archive/roster.js';
export { surveyTopics } from './archive/selection.js';
export { Bucket } from './bucket/bucket.js';
export { DamageError } from './bucket/damage.js';
export { ArchiveRefusal } from './bucket/documents.js';
export type { Journal } from './bucket/journal.js';
export { type LoadedArchive, loadArchive, reindex } from './bucket/load-archive.js';
export {
  type JournalDependencies,
  openJournal,
  requireCurrentIndex,
  requireMarker,
  requireNoOtherArchive,
} from './bucket/open-journal.js';
export type { WriterDependencies } from './dependencies.js';
export { Janitor } from './janitor.js';
export { type AppendResult, ProduceWriter } from './produce-writer.js';
export type { Recovery } from './recovery/recover.js';
export { dueMerges } from './upkeep/due-merges.js';
export { Merger } from './upkeep/merger.js';
export { type Flaw, verifyArchive } from './upkeep/verify.js';
