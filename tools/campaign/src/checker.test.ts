import { encodeBatch, setLeaderEpoch } from '@hedgerow/protocol';
import { Checker, Reading } from './checker.js';
import { Log } from './log.js';

function history(count = 5) {
  const checker = new Checker();
  const log = new Log('orders', 'first-id');
  const send = (to: Log, key: string) => {
    const content = { key, value: Buffer.from(`value of ${key}`), timestamp: 1000 };
    return { content, sent: to.willSend(0, content) };
  };
  const produce = (to: Log, offset: number, key = `${to.generation}/${offset}`) => {
    const { content, sent } = send(to, key);
    checker.acknowledged([sent], offset);
    return { ...content, offset };
  };
  const records = Array.from({ length: count }, (_, offset) => produce(log, offset));
  const recreate = () => {
    log.deleted = true;
    return new Log('orders', 'second-id', log);
  };
  const read = (from: Log) => new Reading(checker, 'group', from);
  const rules = () => checker.violations.map(({ rule }) => rule);
  return { checker, log, records, reading: read(log), send, produce, recreate, read, rules };
}

describe('deliveries', () => {
  it('accepts every record in order, with some delivered again', () => {
    const { reading, records, rules, checker } = history();
    reading.delivered(0, records.slice(0, 3));
    reading.delivered(0, records.slice(1));
    reading.finish();
    expect(rules()).toEqual([]);
    expect(checker.counts).toMatchObject({ acknowledged: 5, delivered: 7 });
  });

  it.each([
    ['a changed value', { value: Buffer.from('other') }, 'altered'],
    ['a changed time', { timestamp: 1001 }, 'altered'],
    ['a key that nobody sent', { key: 'stranger' }, 'invented'],
  ])('catches %s', (_, change, rule) => {
    const { reading, records, rules } = history();
    reading.delivered(0, [{ ...records[0], ...change }]);
    expect(rules()).toEqual([rule]);
  });

  it('catches a record from another partition', () => {
    const { reading, records, rules } = history();
    reading.delivered(1, [records[0]]);
    expect(rules()).toEqual(['invented']);
  });

  it('catches a record at the offset of another', () => {
    const { reading, records, rules } = history();
    reading.delivered(0, [{ ...records[1], offset: 0 }]);
    expect(rules()).toEqual(['misplaced']);
  });

  it('catches a record that is stored twice', () => {
    const { reading, records, rules } = history();
    reading.delivered(0, [...records, { ...records[4], offset: 5 }]);
    expect(rules()).toEqual(['misplaced']);
  });

  it('catches a gap between responses', () => {
    const { reading, records, rules } = history();
    reading.delivered(0, records.slice(0, 2));
    reading.delivered(0, records.slice(3));
    expect(rules()).toEqual(['skipped']);
  });

  it('catches a gap and a swap inside a response, even one that is read again', () => {
    const { reading, records, rules } = history();
    reading.delivered(0, records);
    reading.delivered(0, [records[0], records[2], records[1]]);
    expect(rules()).toEqual(['skipped', 'out-of-order']);
  });

  it('catches a tail that never comes', () => {
    const { reading, records, checker } = history();
    reading.delivered(0, records.slice(0, 3));
    reading.finish();
    expect(checker.violations).toEqual([{ rule: 'missing', detail: 'group on orders-0 never got 3 to 4' }]);
  });
});

describe('batches', () => {
  it.each([
    ['nothing', () => {}, []],
    ['a byte under the CRC', (batch: Buffer) => batch.writeUInt8(9, batch.length - 2), ['altered']],
    ['the leader epoch, which no CRC covers', (batch: Buffer) => setLeaderEpoch(batch, 0, 77), ['altered']],
  ])('judges a second copy in which %s has changed', (_, change, expected) => {
    const { reading, rules } = history();
    const batch = encodeBatch([{ value: Buffer.from('value') }], { timestamp: 1n });
    reading.servedBatch(0, batch);
    change(batch);
    reading.servedBatch(0, batch);
    expect(rules()).toEqual(expected);
  });
});

describe('acknowledgements', () => {
  it('accepts a record whose acknowledgement was lost', () => {
    const { reading, records, send, produce, log, rules } = history();
    const { content } = send(log, 'unanswered');
    reading.delivered(0, [...records, { ...content, offset: 5 }, produce(log, 6)]);
    expect(rules()).toEqual([]);
  });

  it('catches one that disagrees with an earlier delivery', () => {
    const { checker, reading, send, log, rules } = history(0);
    const { content, sent } = send(log, 'early');
    reading.delivered(0, [{ ...content, offset: 0 }]);
    checker.acknowledged([sent], 1);
    expect(rules()).toEqual(['misplaced']);
  });

  it('catches an offset that is given out twice', () => {
    const { produce, log, rules } = history();
    produce(log, 4, 'usurper');
    expect(rules()).toEqual(['out-of-order', 'misplaced']);
  });
});

describe('retention', () => {
  it.each([
    [3, []],
    [4, ['skipped']],
  ])('with records below 3 removed, judges a start at %i', (start, expected) => {
    const { reading, records, log, rules } = history();
    log.partition(0).floor = 3;
    reading.delivered(0, records.slice(start));
    reading.finish();
    expect(rules()).toEqual(expected);
  });

  it.each([
    [2, []],
    [3, ['false-out-of-range', 'commit-jumped']],
  ])('with records below 3 removed, judges a reset from %i', (committed, expected) => {
    const { reading, records, log, rules } = history();
    reading.delivered(0, records.slice(0, committed));
    reading.committed(0, committed);
    log.partition(0).floor = 3;
    reading.outOfRange(0, committed);
    reading.committed(0, -2);
    expect(rules()).toEqual(expected);
  });
});

describe('commits', () => {
  it.each([
    [[-1, 1, 1, 3], []],
    [[4], ['commit-jumped']],
    [[3, 2], ['commit-jumped']],
    [[3, -1], ['commit-jumped']],
  ])('after three deliveries, judges %j', (offsets, expected) => {
    const { reading, records, rules } = history();
    reading.delivered(0, records.slice(0, 3));
    for (const offset of offsets) reading.committed(0, offset);
    expect(rules()).toEqual(expected);
  });
});

describe('a re-created topic', () => {
  it('catches a record of its predecessor', () => {
    const { records, recreate, read, rules } = history();
    read(recreate()).delivered(0, [records[0]]);
    expect(rules()).toEqual(['resurrected']);
  });

  it('accepts an unanswered request that arrived late', () => {
    const { send, log, recreate, read, rules } = history();
    const { content } = send(log, 'late');
    read(recreate()).delivered(0, [{ ...content, offset: 0 }]);
    expect(rules()).toEqual([]);
  });

  it('lets a reader of the deleted topic lose its place, but not get wrong bytes', () => {
    const { reading, recreate, produce, rules } = history();
    const successor = recreate();
    const [, second] = [produce(successor, 0), produce(successor, 1)];
    reading.outOfRange(0, 5);
    reading.delivered(0, [second]);
    reading.finish();
    expect(rules()).toEqual([]);
    reading.delivered(0, [{ ...second, value: Buffer.of(1) }]);
    expect(rules()).toEqual(['altered']);
  });
});

describe('a gap', () => {
  it.each([
    ['nobody has accepted', { start: 0, end: 0 }, ['false-out-of-range', 'skipped']],
    ['is wider than what was accepted', { start: 2, end: 3 }, ['false-out-of-range', 'skipped']],
    ['was accepted', { start: 1, end: 3 }, []],
  ])('that %s', (_, lost, expected) => {
    const { log, reading, records, rules } = history();
    log.partition(0).lost = lost;
    reading.delivered(0, records.slice(0, 1));
    reading.outOfRange(0, 1);
    reading.delivered(0, records.slice(3));
    expect(rules()).toEqual(expected);
  });
});

describe('transactions', () => {
  it.each([
    ['committed', [true], []],
    ['committed', [false], ['skipped']],
    ['aborted', [false], []],
    ['aborted', [true], ['aborted-delivered']],
    [undefined, [false, false], []],
    [undefined, [true, false], ['skipped']],
  ])('judges a record whose outcome is %s and whose readers got it: %j', (outcome, gotIt, expected) => {
    const { checker, log, send, read, rules } = history(0);
    log.transactional = true;
    const [doubtful, later] = [0, 2].map((offset) => {
      const { content, sent } = send(log, `key-${offset}`);
      checker.place(sent, log, offset, 'its producer');
      return { sent, record: { ...content, offset } };
    });
    for (const got of gotIt) read(log).delivered(0, [...(got ? [doubtful.record] : []), later.record]);
    if (outcome) checker.transactionEnded([doubtful.sent], outcome);
    checker.judgeTransactions(log);
    expect(rules()).toEqual(expected);
  });
});
