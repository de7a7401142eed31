export { Archiver, type ArchiverSettings } from './archive/archiver.js';
export { Cluster } from './archive/cluster.js';
export type { TopicProgress } from './archive/progress.js';
export type { WriterDependencies } from './dependencies.js';
export { Janitor } from './janitor.js';
export { type AppendResult, ProduceWriter } from './produce-writer.js';
