export type { WriterDependencies } from './dependencies.js';
export { Janitor } from './janitor.js';
export { type AppendResult, ProduceWriter } from './produce-writer.js';
