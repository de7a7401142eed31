import type { GroupOffset } from '@hedgerow/control-plane';
import {
  ErrorCode,
  OffsetCommit,
  OffsetFetch,
  type RequestOf,
  type ResponseInputOf,
} from '@hedgerow/protocol';
import type { BrokerContext } from '../context.js';
import { mapInTurn, type Route, route } from '../routes.js';
import type { Coordinator } from './coordinator.js';

const MAX_METADATA_LENGTH = 4096;
const FIRST_FETCH_OF_GROUPS = 8;

async function commit(
  { catalog, index }: BrokerContext,
  coordinator: Coordinator,
  request: RequestOf<typeof OffsetCommit>,
): Promise<ResponseInputOf<typeof OffsetCommit>> {
  const known = await catalog.load();
  const refusal = coordinator.checkCommit(request.groupId, request, request.generationIdOrMemberEpoch);
  const offsets: GroupOffset[] = [];
  const topics = request.topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map(
      ({ partitionIndex, committedOffset, committedLeaderEpoch, committedMetadata }) => {
        const id = refusal || known.locate({ name }, partitionIndex);
        if (typeof id === 'number') return { partitionIndex, errorCode: id };
        if ((committedMetadata?.length ?? 0) > MAX_METADATA_LENGTH)
          return { partitionIndex, errorCode: ErrorCode.OFFSET_METADATA_TOO_LARGE };
        offsets.push({
          ...id,
          offset: committedOffset,
          leaderEpoch: committedLeaderEpoch,
          metadata: committedMetadata,
        });
        return { partitionIndex };
      },
    ),
  }));
  if (offsets.length > 0) await index.commitGroupOffsets(request.groupId, offsets);
  return { topics };
}

async function fetchOffsets(
  { catalog, index }: BrokerContext,
  request: Pick<RequestOf<typeof OffsetFetch>, 'groupId' | 'topics'>,
): Promise<NonNullable<ResponseInputOf<typeof OffsetFetch>['groups']>[number]> {
  const known = await catalog.load();
  const stored = new Map<string, Map<number, GroupOffset>>();
  for (const offset of await index.readGroupOffsets(request.groupId)) {
    const topic = known.find({ name: null, topicId: offset.topicId });
    if (topic) stored.set(topic.name, (stored.get(topic.name) ?? new Map()).set(offset.partition, offset));
  }
  const asked =
    request.topics ?? [...stored].map(([name, offsets]) => ({ name, partitionIndexes: [...offsets.keys()] }));
  // Repeats are answered once: each could otherwise turn 4 bytes of request into 4 KiB of metadata.
  const distinct = new Map<string, Set<number>>();
  for (const { name, partitionIndexes } of asked) {
    const partitions = distinct.get(name) ?? new Set();
    for (const partition of partitionIndexes) partitions.add(partition);
    distinct.set(name, partitions);
  }
  const topics = [...distinct].map(([name, partitions]) => ({
    name,
    partitions: [...partitions].map((partitionIndex) => {
      const found = stored.get(name)?.get(partitionIndex);
      return {
        partitionIndex,
        committedOffset: found?.offset ?? -1n,
        committedLeaderEpoch: found?.leaderEpoch,
        metadata: found?.metadata ?? '',
      };
    }),
  }));
  return { groupId: request.groupId, topics };
}

export function groupOffsetRoutes(context: BrokerContext, coordinator: Coordinator): Route[] {
  return [
    route(OffsetCommit, (request) => commit(context, coordinator, request)),
    route(OffsetFetch, async (request, { header }) => {
      if (header.apiVersion < FIRST_FETCH_OF_GROUPS) return fetchOffsets(context, request);
      const distinct = new Map(request.groups.map((group) => [group.groupId, group]));
      return { groups: await mapInTurn(distinct.values(), (group) => fetchOffsets(context, group)) };
    }),
  ];
}
