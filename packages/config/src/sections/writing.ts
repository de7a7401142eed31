import type { DevSettings, JanitorSettings, ProduceSettings } from '../settings.js';
import type { Values } from '../values.js';

export function produceSettings(values: Values): ProduceSettings {
  return {
    commitIntervalMs: values.get('inkless.produce.commit.interval.ms'),
    bufferMaxBytes: values.get('inkless.produce.buffer.max.bytes'),
    maxUploadAttempts: values.get('inkless.produce.max.upload.attempts'),
    uploadBackoffMs: values.get('inkless.produce.upload.backoff.ms'),
    uploadConcurrency: values.get('inkless.produce.upload.thread.pool.size'),
  };
}

export function janitorSettings(values: Values): JanitorSettings {
  return {
    intervalMs: values.get('inkless.file.cleaner.interval.ms'),
    graceMs: values.get('inkless.file.cleaner.retention.period.ms'),
    maxFilesPerCycle: values.get('inkless.file.cleaner.max.files.per.cycle') || Number.POSITIVE_INFINITY,
    orphanAgeMs: values.get('reader.orphan.age.ms'),
    retentionIntervalMs: values.get('inkless.retention.enforcement.interval.ms'),
  };
}

export function devSettings(values: Values): DevSettings {
  return {
    partitions: values.get('reader.dev.num.partitions'),
    autoCreateTopics: values.get('reader.dev.auto.create.topics.enable'),
    timestampType: values.get('reader.dev.message.timestamp.type'),
    maxBatchBytes: values.get('reader.dev.message.max.bytes'),
  };
}
