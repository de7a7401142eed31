// Development tools and tests talk to loopback only: no metadata probes, telemetry or update checks.
Object.assign(process.env, {
  AWS_EC2_METADATA_DISABLED: 'true',
  METADATA_SERVER_DETECTION: 'none',
  TURBO_TELEMETRY_DISABLED: '1',
  DO_NOT_TRACK: '1',
  MINIO_UPDATE: 'off',
  KAFKAJS_NO_PARTITIONER_WARNING: '1',
});
