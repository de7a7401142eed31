export type DevSettings = Readonly<{
  /** Of topics that are created without a count. */
  partitions: number;
  autoCreateTopics: boolean;
  timestampType: 'CreateTime' | 'LogAppendTime';
  maxBatchBytes: number;
}>;
