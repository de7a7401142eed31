import { ErrorCode } from '@hedgerow/protocol';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { Group } from './group.js';

const SESSION_MS = 1000;
const REBALANCE_MS = 5000;

function setUp() {
  const clock = new ManualClock();
  const onEmpty = jest.fn();
  const group = new Group(clock, onEmpty);
  const identity = ({ memberId = '', groupInstanceId = null }) => ({ memberId, groupInstanceId });
  const join = (member = {}, names = ['range'], signal = new AbortController().signal) => {
    const protocols = names.map((name) => ({ name, metadata: Buffer.from(name) }));
    const request = {
      ...identity(member),
      protocolType: 'consumer',
      protocols,
      sessionTimeoutMs: SESSION_MS,
      rebalanceTimeoutMs: REBALANCE_MS,
    };
    return group.join(request, { clientId: 'c', clientHost: 'h' }, signal);
  };
  const sync = (member, assignments = []) =>
    group.sync({ ...identity(member), generationId: member.generationId, assignments });
  const heartbeat = (member) => group.heartbeat(identity(member), member.generationId);
  const commit = (member) => group.checkCommit(identity(member), member.generationId);
  const pair = async () => {
    const first = await join();
    const [follower, leader] = await Promise.all([join(), join(first)]);
    return { leader, follower };
  };
  const heartbeatFor = async (member, ms) => {
    for (let passed = 0; passed < ms; passed += 500) {
      heartbeat(member);
      await clock.advance(500);
    }
  };
  return { clock, onEmpty, group, join, sync, heartbeat, commit, pair, heartbeatFor };
}

it("shows the members to the leader alone, and gives each the leader's assignment", async () => {
  const { pair, sync } = setUp();
  const { leader, follower } = await pair();
  expect([leader.members.length, follower.members.length, follower.leader]).toEqual([2, 0, leader.memberId]);
  const assignments = [leader, follower].map(({ memberId }) => ({
    memberId,
    assignment: Buffer.from(memberId),
  }));
  const synced = await Promise.all([sync(follower), sync(leader, assignments)]);
  expect(synced.map(({ assignment }) => assignment.toString())).toEqual([follower.memberId, leader.memberId]);
});

it('picks a protocol that all support, and refuses a member with none in common', async () => {
  const { join } = setUp();
  const first = await join({}, ['sticky', 'range']);
  expect((await join({}, ['other'])).errorCode).toBe(ErrorCode.INCONSISTENT_GROUP_PROTOCOL);
  const [second] = await Promise.all([join({}, ['range']), join(first, ['sticky', 'range'])]);
  expect(second.protocolName).toBe('range');
});

it('expels a silent member when its session ends, and at last leaves no timer', async () => {
  const { clock, onEmpty, pair, sync, heartbeat, join } = setUp();
  const { leader, follower } = await pair();
  await sync(leader);
  await clock.advance(SESSION_MS - 1);
  expect(heartbeat(follower)).toBe(ErrorCode.NONE);
  await clock.advance(1);
  expect([heartbeat(follower), heartbeat(leader)]).toEqual([
    ErrorCode.REBALANCE_IN_PROGRESS,
    ErrorCode.UNKNOWN_MEMBER_ID,
  ]);
  expect((await join(follower)).leader).toBe(follower.memberId);
  await clock.advance(SESSION_MS);
  expect([onEmpty.mock.calls.length, clock.pendingTimers]).toEqual([1, 0]);
});

it('keeps a waiting member past its session, and drops one that never rejoins', async () => {
  const { join, sync, heartbeatFor } = setUp();
  const stubborn = await join();
  await sync(stubborn);
  const waiting = join();
  await heartbeatFor(stubborn, REBALANCE_MS);
  const { members, memberId } = await waiting;
  expect(members).toMatchObject([{ memberId }]);
});

it('drops a leader that never assigns', async () => {
  const { pair, sync, heartbeat, heartbeatFor } = setUp();
  const { leader, follower } = await pair();
  const waiting = sync(follower);
  await heartbeatFor(leader, REBALANCE_MS);
  expect([(await waiting).errorCode, heartbeat(leader)]).toEqual([
    ErrorCode.REBALANCE_IN_PROGRESS,
    ErrorCode.UNKNOWN_MEMBER_ID,
  ]);
});

it('takes commits until a rebalance completes, and none from the old generation', async () => {
  const { join, sync, commit } = setUp();
  const old = await join();
  await sync(old);
  void join();
  expect(commit(old)).toBe(ErrorCode.NONE);
  const current = await join(old);
  expect([commit(old), commit(current)]).toEqual([
    ErrorCode.ILLEGAL_GENERATION,
    ErrorCode.REBALANCE_IN_PROGRESS,
  ]);
});

it('forgets a newcomer that hangs up before it has an id', async () => {
  const { join } = setUp();
  const first = await join();
  const connection = new AbortController();
  void join({}, ['range'], connection.signal);
  connection.abort();
  expect((await join(first)).members).toHaveLength(1);
});

it('replaces a restarted static member at once, and fences the old one', async () => {
  const { join, heartbeat } = setUp();
  const instance = { groupInstanceId: 'a' };
  const old = await join(instance);
  expect((await join(instance)).members).toHaveLength(1);
  expect(heartbeat({ ...old, ...instance })).toBe(ErrorCode.FENCED_INSTANCE_ID);
});

it('answers those who wait when it closes', async () => {
  const { clock, group, join } = setUp();
  await join();
  const waiting = join();
  group.close();
  expect([(await waiting).errorCode, clock.pendingTimers]).toEqual([ErrorCode.COORDINATOR_NOT_AVAILABLE, 0]);
});
