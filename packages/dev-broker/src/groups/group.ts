import { randomUUID } from 'node:crypto';
import {
  ErrorCode,
  type JoinGroup,
  type RequestOf,
  type ResponseInputOf,
  type SyncGroup,
} from '@hedgerow/protocol';
import type { Cancel, Clock } from '@hedgerow/runtime';

export type JoinRequest = RequestOf<typeof JoinGroup>;
export type JoinResponse = ResponseInputOf<typeof JoinGroup>;
type SyncResponse = ResponseInputOf<typeof SyncGroup>;
export type Identity = Readonly<{ memberId: string; groupInstanceId: string | null }>;
export type Client = Readonly<{ clientId: string; clientHost: string }>;

type Member = Identity &
  Client & {
    subscription: JoinRequest;
    assignment: Buffer;
    /** Set while the member waits for the others. Its session cannot expire meanwhile. */
    answerJoin?: (response: JoinResponse) => void;
    answerSync?: (response: SyncResponse) => void;
    cancelSession?: Cancel;
  };

const NO_BYTES = Buffer.alloc(0);
const MAX_MEMBERS = 1000;

export function refuseJoin(errorCode: number, memberId: string): JoinResponse {
  return { errorCode, memberId, protocolName: '', leader: '', members: [] };
}

export function refuseSync(errorCode: number): SyncResponse {
  return { errorCode, assignment: NO_BYTES };
}

function metadataFor({ subscription }: Member, protocolName: string): Buffer | undefined {
  return subscription.protocols.find(({ name }) => name === protocolName)?.metadata;
}

/** One group under the classic protocol: all members join, the leader assigns, all members sync. */
export class Group {
  state: 'Empty' | 'PreparingRebalance' | 'CompletingRebalance' | 'Stable' = 'Empty';
  protocolType = '';
  protocolName = '';
  #generationId = 0;
  #cancelPhase: Cancel | undefined;
  /** In order of arrival. The first is the leader. */
  readonly #members = new Map<string, Member>();
  readonly #clock: Clock;
  readonly #onEmpty: () => void;

  constructor(clock: Clock, onEmpty: () => void) {
    this.#clock = clock;
    this.#onEmpty = onEmpty;
  }

  async join(request: JoinRequest, client: Client, disconnected: AbortSignal): Promise<JoinResponse> {
    const isNew = request.memberId === '';
    const previous = this.#find(request);
    const refusal =
      (isNew ? ErrorCode.NONE : this.#checkIdentity(request)) || this.#checkFit(request, previous);
    if (refusal) return refuseJoin(refusal, request.memberId);

    if (previous && isNew) this.#remove(previous, ErrorCode.FENCED_INSTANCE_ID);
    else if (previous) this.#dismiss(previous, ErrorCode.REBALANCE_IN_PROGRESS);
    const member: Member = {
      ...client,
      memberId: request.memberId || `${client.clientId.slice(0, 255)}-${randomUUID()}`,
      groupInstanceId: request.groupInstanceId,
      subscription: request,
      assignment: NO_BYTES,
    };
    this.#members.set(member.memberId, member);
    this.protocolType = request.protocolType;
    // A newcomer that hangs up never learns its id, so it would hold partitions until its session expired.
    const abandon = (): void => this.#expel([member]);
    if (isNew) disconnected.addEventListener('abort', abandon);
    const response = await new Promise<JoinResponse>((resolve) => {
      member.answerJoin = resolve;
      this.#rebalance();
    });
    disconnected.removeEventListener('abort', abandon);
    return response;
  }

  async sync(request: RequestOf<typeof SyncGroup>): Promise<SyncResponse> {
    const refusal = this.heartbeat(request, request.generationId);
    const member = this.#find(request);
    if (refusal || !member) return refuseSync(refusal);
    if (this.state === 'Stable') return this.#assignmentOf(member);
    return new Promise((resolve) => {
      this.#dismiss(member, ErrorCode.REBALANCE_IN_PROGRESS);
      member.answerSync = resolve;
      if (member === this.#leader()) this.#completeSync(request.assignments);
    });
  }

  heartbeat(identity: Identity, generationId: number): number {
    const refusal = this.#touch(identity, generationId);
    return (
      refusal || (this.state === 'PreparingRebalance' ? ErrorCode.REBALANCE_IN_PROGRESS : ErrorCode.NONE)
    );
  }

  /** Members may commit while a rebalance is being prepared: that is when they give up their partitions. */
  checkCommit(identity: Identity, generationId: number): number {
    const refusal = this.#touch(identity, generationId);
    return (
      refusal || (this.state === 'CompletingRebalance' ? ErrorCode.REBALANCE_IN_PROGRESS : ErrorCode.NONE)
    );
  }

  /** An administrator removes a static member by its instance id alone. */
  leave(identity: Identity): number {
    const member = this.#find(identity);
    if (!member) return ErrorCode.UNKNOWN_MEMBER_ID;
    if (identity.memberId !== '' && identity.memberId !== member.memberId)
      return ErrorCode.FENCED_INSTANCE_ID;
    this.#expel([member]);
    return ErrorCode.NONE;
  }

  describeMembers(): (Identity & Client & { memberMetadata: Buffer; memberAssignment: Buffer })[] {
    return [...this.#members.values()].map((member) => ({
      ...member,
      memberMetadata: metadataFor(member, this.protocolName) ?? NO_BYTES,
      memberAssignment: member.assignment,
    }));
  }

  close(): void {
    this.#cancelPhase?.();
    for (const member of this.#members.values()) this.#remove(member, ErrorCode.COORDINATOR_NOT_AVAILABLE);
  }

  #leader(): Member | undefined {
    return this.#members.values().next().value;
  }

  #find({ memberId, groupInstanceId }: Identity): Member | undefined {
    if (groupInstanceId === null) return this.#members.get(memberId);
    return [...this.#members.values()].find((member) => member.groupInstanceId === groupInstanceId);
  }

  #checkIdentity(identity: Identity): number {
    const member = this.#find(identity);
    if (!member) return ErrorCode.UNKNOWN_MEMBER_ID;
    return member.memberId === identity.memberId ? ErrorCode.NONE : ErrorCode.FENCED_INSTANCE_ID;
  }

  #checkFit({ protocolType, protocols }: JoinRequest, previous: Member | undefined): number {
    const others = [...this.#members.values()].filter((member) => member !== previous);
    if (others.length >= MAX_MEMBERS) return ErrorCode.GROUP_MAX_SIZE_REACHED;
    const fits =
      (others.length === 0 || protocolType === this.protocolType) &&
      protocols.some(({ name }) => others.every((other) => metadataFor(other, name)));
    return fits ? ErrorCode.NONE : ErrorCode.INCONSISTENT_GROUP_PROTOCOL;
  }

  #touch(identity: Identity, generationId: number): number {
    const refusal = this.#checkIdentity(identity);
    const member = this.#find(identity);
    if (refusal || !member) return refusal;
    if (generationId !== this.#generationId) return ErrorCode.ILLEGAL_GENERATION;
    if (!member.answerJoin && !member.answerSync) this.#restartSession(member);
    return ErrorCode.NONE;
  }

  #restartSession(member: Member): void {
    member.cancelSession?.();
    member.cancelSession = this.#clock.after(member.subscription.sessionTimeoutMs, () =>
      this.#expel([member]),
    );
  }

  /** Stops the member's session timer and refuses whatever it is waiting for. */
  #dismiss(member: Member, errorCode: number): void {
    member.cancelSession?.();
    member.answerJoin?.(refuseJoin(errorCode, member.memberId));
    member.answerSync?.(refuseSync(errorCode));
    member.answerJoin = undefined;
    member.answerSync = undefined;
  }

  #remove(member: Member, errorCode: number): void {
    this.#dismiss(member, errorCode);
    this.#members.delete(member.memberId);
  }

  #expel(members: readonly Member[]): void {
    for (const member of members) this.#remove(member, ErrorCode.UNKNOWN_MEMBER_ID);
    this.#rebalance();
  }

  /** Members that have not done their part by the longest rebalance timeout are expelled. */
  #startPhase(state: Group['state'], isLate: (member: Member) => boolean): void {
    this.state = state;
    this.#cancelPhase?.();
    const timeouts = [...this.#members.values()].map(({ subscription }) =>
      subscription.rebalanceTimeoutMs < 0 ? subscription.sessionTimeoutMs : subscription.rebalanceTimeoutMs,
    );
    this.#cancelPhase = this.#clock.after(Math.max(...timeouts), () =>
      this.#expel([...this.#members.values()].filter(isLate)),
    );
  }

  #rebalance(): void {
    const leader = this.#leader();
    if (!leader) {
      this.#cancelPhase?.();
      this.state = 'Empty';
      this.#onEmpty();
      return;
    }
    const members = [...this.#members.values()];
    if (this.state !== 'PreparingRebalance') {
      this.#startPhase('PreparingRebalance', (member) => !member.answerJoin);
      for (const member of members.filter(({ answerSync }) => answerSync)) {
        this.#dismiss(member, ErrorCode.REBALANCE_IN_PROGRESS);
        this.#restartSession(member);
      }
    }
    if (members.every(({ answerJoin }) => answerJoin)) this.#completeJoin(leader, members);
  }

  #completeJoin(leader: Member, members: readonly Member[]): void {
    const shared = leader.subscription.protocols.find(({ name }) =>
      members.every((m) => metadataFor(m, name)),
    );
    this.protocolName = shared?.name ?? '';
    this.#generationId++;
    this.#startPhase('CompletingRebalance', (member) => !member.answerSync);
    const roster = this.describeMembers().map((member) => ({ ...member, metadata: member.memberMetadata }));
    for (const member of members) {
      member.answerJoin?.({
        generationId: this.#generationId,
        protocolType: this.protocolType,
        protocolName: this.protocolName,
        leader: leader.memberId,
        memberId: member.memberId,
        members: member === leader ? roster : [],
      });
      member.answerJoin = undefined;
      this.#restartSession(member);
    }
  }

  #completeSync(assignments: RequestOf<typeof SyncGroup>['assignments']): void {
    this.#cancelPhase?.();
    this.state = 'Stable';
    for (const { memberId, assignment } of assignments) {
      const member = this.#members.get(memberId);
      if (member) member.assignment = assignment;
    }
    for (const member of this.#members.values()) {
      if (!member.answerSync) continue;
      member.answerSync(this.#assignmentOf(member));
      member.answerSync = undefined;
      this.#restartSession(member);
    }
  }

  #assignmentOf({ assignment }: Member): SyncResponse {
    return { protocolType: this.protocolType, protocolName: this.protocolName, assignment };
  }
}
