import { ErrorCode, Heartbeat, JoinGroup, LeaveGroup, SyncGroup } from '@hedgerow/protocol';
import type { Clock } from '@hedgerow/runtime';
import { type Call, type Route, route } from '../routes.js';
import {
  Group,
  type Identity,
  type JoinRequest,
  type JoinResponse,
  refuseJoin,
  refuseSync,
} from './group.js';

/** Kafka's lower bound is 6 s. Tests are quicker with less. */
const MIN_SESSION_TIMEOUT_MS = 100;
const MAX_SESSION_TIMEOUT_MS = 30 * 60_000;

/** Keeps the groups that have members. Membership lives in memory: after a restart, clients join again. */
export class Coordinator {
  readonly #groups = new Map<string, Group>();
  readonly #clock: Clock;
  #closed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get groups(): ReadonlyMap<string, Group> {
    return this.#groups;
  }

  routes(): Route[] {
    const unknown = ErrorCode.UNKNOWN_MEMBER_ID;
    return [
      route(JoinGroup, (request, call) => this.#join(request, call)),
      route(SyncGroup, (request) => this.#groups.get(request.groupId)?.sync(request) ?? refuseSync(unknown)),
      route(Heartbeat, (request) => ({
        errorCode: this.#groups.get(request.groupId)?.heartbeat(request, request.generationId) ?? unknown,
      })),
      route(LeaveGroup, ({ groupId, memberId, members }, { header }) => {
        const leave = (identity: Identity): number => this.#groups.get(groupId)?.leave(identity) ?? unknown;
        if (header.apiVersion < 3) return { errorCode: leave({ memberId, groupInstanceId: null }) };
        return { members: members.map((member) => ({ ...member, errorCode: leave(member) })) };
      }),
    ];
  }

  /** A negative generation comes from outside the group, and is accepted only while it has no members. */
  checkCommit(groupId: string, identity: Identity, generationId: number): number {
    const group = this.#groups.get(groupId);
    if (group) return group.checkCommit(identity, generationId);
    return generationId < 0 ? ErrorCode.NONE : ErrorCode.UNKNOWN_MEMBER_ID;
  }

  close(): void {
    this.#closed = true;
    for (const group of this.#groups.values()) group.close();
    this.#groups.clear();
  }

  #join(
    request: JoinRequest,
    { header, clientHost, disconnected }: Call,
  ): JoinResponse | Promise<JoinResponse> {
    const { groupId, memberId, sessionTimeoutMs } = request;
    if (this.#closed) return refuseJoin(ErrorCode.COORDINATOR_NOT_AVAILABLE, memberId);
    if (groupId === '') return refuseJoin(ErrorCode.INVALID_GROUP_ID, memberId);
    if (sessionTimeoutMs < MIN_SESSION_TIMEOUT_MS || sessionTimeoutMs > MAX_SESSION_TIMEOUT_MS) {
      return refuseJoin(ErrorCode.INVALID_SESSION_TIMEOUT, memberId);
    }
    const group = this.#groups.get(groupId) ?? new Group(this.#clock, () => this.#groups.delete(groupId));
    const response = group.join(request, { clientId: header.clientId ?? '', clientHost }, disconnected);
    if (group.state !== 'Empty') this.#groups.set(groupId, group);
    return response;
  }
}
