import { int16, int32, int64, list, string, struct } from '../schema/fields.js';

export const errorCode = int16.default(0);
export const throttleTimeMs = int32.default(0);
export const optionalString = string.nullable().default(null);
export const epoch = int32.default(-1);
export const offset = int64.default(-1n);
/** A bit for each ACL operation. The default means that they were not asked for. */
export const authorizedOperations = int32.default(-(2 ** 31));
export const currentLeader = struct({ leaderId: int32.default(-1), leaderEpoch: epoch });
export const nodeEndpoints = list({ nodeId: int32, host: string, port: int32, rack: optionalString });

/** The `isolationLevel` that hides open and aborted transactions. */
export const READ_COMMITTED = 1;

/** The `resourceType` of a topic in DescribeConfigs. */
export const TOPIC_RESOURCE = 2;

export const MAX_TOPIC_NAME_LENGTH = 249;
