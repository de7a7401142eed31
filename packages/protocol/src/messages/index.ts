export { CreatePartitions, CreateTopics, DeleteRecords, DeleteTopics, DescribeConfigs } from './admin.js';
export { ApiVersions } from './api-versions.js';
export { DescribeCluster, FindCoordinator, Metadata } from './cluster.js';
export { Fetch } from './fetch.js';
export { OffsetCommit, OffsetFetch } from './group-offsets.js';
export {
  DeleteGroups,
  DescribeGroups,
  Heartbeat,
  JoinGroup,
  LeaveGroup,
  ListGroups,
  SyncGroup,
} from './groups.js';
export { ListOffsets, OffsetForLeaderEpoch } from './offsets.js';
export { InitProducerId, Produce } from './produce.js';
export { SaslAuthenticate, SaslHandshake } from './sasl.js';
