import { DeleteGroups, DescribeGroups, ErrorCode, ListGroups } from '@hedgerow/protocol';
import type { ConsumerIndex } from '../context.js';
import { mapInTurn, type Route, route } from '../routes.js';
import type { Coordinator } from './coordinator.js';

/** A group exists while it has members or stored offsets. */
export function groupAdminRoutes(index: ConsumerIndex, coordinator: Coordinator): Route[] {
  const allGroupIds = async (): Promise<Set<string>> =>
    new Set([...(await index.listGroups()), ...coordinator.groups.keys()]);
  const summarize = (groupId: string): { groupId: string; groupState: string; protocolType: string } => {
    const group = coordinator.groups.get(groupId);
    return { groupId, groupState: group?.state ?? 'Empty', protocolType: group?.protocolType ?? 'consumer' };
  };
  return [
    route(ListGroups, async ({ statesFilter }) => {
      const states = new Set(statesFilter.map((state) => state.toLowerCase()));
      const groups = [...(await allGroupIds())].map(summarize);
      return {
        groups: groups.filter(({ groupState }) => states.size === 0 || states.has(groupState.toLowerCase())),
      };
    }),
    route(DescribeGroups, async (request) => {
      const existing = await allGroupIds();
      const groups = [...new Set(request.groups)].map((groupId) => {
        const group = coordinator.groups.get(groupId);
        const summary = existing.has(groupId)
          ? summarize(groupId)
          : { groupId, groupState: 'Dead', protocolType: '' };
        return {
          ...summary,
          protocolData: group?.protocolName ?? '',
          members: group?.describeMembers() ?? [],
        };
      });
      return { groups };
    }),
    route(DeleteGroups, async ({ groupsNames }) => {
      const existing = await allGroupIds();
      const results = await mapInTurn(groupsNames, async (groupId) => {
        if (coordinator.groups.has(groupId)) return { groupId, errorCode: ErrorCode.NON_EMPTY_GROUP };
        if (!existing.has(groupId)) return { groupId, errorCode: ErrorCode.GROUP_ID_NOT_FOUND };
        await index.deleteGroup(groupId);
        return { groupId };
      });
      return { results };
    }),
  ];
}
