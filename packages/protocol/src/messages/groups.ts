import { defineApi } from '../schema/api.js';
import { array, bool, bytes, int32, list, string } from '../schema/fields.js';
import { authorizedOperations, errorCode, optionalString, throttleTimeMs } from './common.js';

export const JoinGroup = defineApi('JoinGroup', {
  minVersion: 0,
  maxVersion: 9,
  flexibleSince: 6,
  request: {
    groupId: string,
    sessionTimeoutMs: int32,
    rebalanceTimeoutMs: int32.since(1).default(-1),
    memberId: string,
    groupInstanceId: optionalString.since(5),
    protocolType: string,
    protocols: list({ name: string, metadata: bytes }),
    reason: optionalString.since(8),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(2),
    errorCode,
    generationId: int32.default(-1),
    protocolType: optionalString.since(7),
    protocolName: string.nullable(7),
    leader: string,
    skipAssignment: bool.since(9),
    memberId: string,
    members: list({ memberId: string, groupInstanceId: optionalString.since(5), metadata: bytes }),
  },
});

export const SyncGroup = defineApi('SyncGroup', {
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 4,
  request: {
    groupId: string,
    generationId: int32,
    memberId: string,
    groupInstanceId: optionalString.since(3),
    protocolType: optionalString.since(5),
    protocolName: optionalString.since(5),
    assignments: list({ memberId: string, assignment: bytes }),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(1),
    errorCode,
    protocolType: optionalString.since(5),
    protocolName: optionalString.since(5),
    assignment: bytes,
  },
});

export const Heartbeat = defineApi('Heartbeat', {
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 4,
  request: {
    groupId: string,
    generationId: int32,
    memberId: string,
    groupInstanceId: optionalString.since(3),
  },
  response: { throttleTimeMs: throttleTimeMs.since(1), errorCode },
});

export const LeaveGroup = defineApi('LeaveGroup', {
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 4,
  request: {
    groupId: string,
    memberId: string.until(2),
    members: list({
      memberId: string,
      groupInstanceId: optionalString,
      reason: optionalString.since(5),
    }).since(3),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(1),
    errorCode,
    members: list({ memberId: string, groupInstanceId: optionalString, errorCode }).since(3),
  },
});

export const DescribeGroups = defineApi('DescribeGroups', {
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 5,
  request: { groups: array(string), includeAuthorizedOperations: bool.since(3) },
  response: {
    throttleTimeMs: throttleTimeMs.since(1),
    groups: list({
      errorCode,
      groupId: string,
      groupState: string,
      protocolType: string,
      protocolData: string,
      members: list({
        memberId: string,
        groupInstanceId: optionalString.since(4),
        clientId: string,
        clientHost: string,
        memberMetadata: bytes,
        memberAssignment: bytes,
      }),
      authorizedOperations: authorizedOperations.since(3),
    }),
  },
});

export const ListGroups = defineApi('ListGroups', {
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 3,
  request: { statesFilter: array(string).since(4) },
  response: {
    throttleTimeMs: throttleTimeMs.since(1),
    errorCode,
    groups: list({ groupId: string, protocolType: string, groupState: string.since(4) }),
  },
});

export const DeleteGroups = defineApi('DeleteGroups', {
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: { groupsNames: array(string) },
  response: { throttleTimeMs, results: list({ groupId: string, errorCode }) },
});
