import { locate } from './locate.js';

const gap = (startOffset, endOffset) => ({ startOffset, endOffset });
const INKLESS = {
  logStartOffset: 10n,
  highWatermark: 100n,
  disklessStartOffset: 0n,
  remoteLogStartOffset: null,
  archived: false,
  openGaps: [],
  acceptedUntil: 0n,
  withheld: false,
  revision: 0,
};
const ARCHIVE = { ...INKLESS, archived: true };
const EMPTY = { ...INKLESS, logStartOffset: 0n, highWatermark: 0n };
const GAPPED = { ...ARCHIVE, openGaps: [gap(40n, 60n)] };
const WITHHELD = { ...ARCHIVE, withheld: true };
const refusesBelow = (start) => ({ broker: { refuses: true, start } });

function describeLocation({ at, reason, until, from }, offset) {
  const bound = until < 2n ** 63n ? `until ${until}` : from > offset ? `from ${from}` : undefined;
  return [at, reason, bound].filter(Boolean).join(' ');
}

// biome-ignore format: a table
it.each([
  ['an offset that the index holds', INKLESS, 50, {}, 'store'],
  ['the end of an Inkless log', INKLESS, 100, {}, 'store'],
  ['a client without the right', INKLESS, 50, { mayRead: false }, 'broker denied'],
  ['a client without the right, refused', ARCHIVE, 50, { mayRead: false, ...refusesBelow(200n) }, 'broker denied'],
  ['a partition that the index lacks', null, 0, {}, 'broker not_indexed'],
  ['an index that is down', undefined, 0, {}, 'broker index'],
  ['an offset before the start', INKLESS, 9, {}, 'broker below_start'],
  ['an offset from before a switch to diskless', { ...INKLESS, disklessStartOffset: 60n }, 59, {}, 'broker below_start'],
  ['an offset that is tiered', { ...INKLESS, remoteLogStartOffset: 60n }, 59, {}, 'broker below_start'],
  ['an offset past the end', INKLESS, 101, {}, 'broker beyond_end'],
  ['a row of zeros', EMPTY, 0, {}, 'broker not_indexed'],
  ['a row of zeros that the broker calls empty', EMPTY, 0, { broker: { end: 0n } }, 'store'],
  ['the end of a frozen replica’s log', INKLESS, 100, { broker: { end: 120n } }, 'broker index_behind'],
  ['the middle of a frozen replica’s log', INKLESS, 50, { broker: { end: 120n } }, 'store'],
  ['a failing store', INKLESS, 50, { unreadable: 'store' }, 'broker store'],
  ['the end of an archive', ARCHIVE, 100, {}, 'broker beyond_end'],
  ['an archive at a broker that does not lead', ARCHIVE, 50, { broker: { elsewhere: true } }, 'broker not_leader'],
  ['a withheld archive', WITHHELD, 50, {}, 'broker withheld'],
  ['the records before a gap', GAPPED, 39, {}, 'store until 40'],
  ['a gap', GAPPED, 40, {}, 'broker gap'],
  ['the records after a gap', GAPPED, 60, {}, 'store'],
  ['what only the archive has of a log that was cut back', ARCHIVE, 29, { broker: { start: 30n, end: 70n } }, 'store until 30'],
  ['what both may have of a log that was cut back', ARCHIVE, 30, { broker: { start: 30n, end: 70n } }, 'broker diverged'],

  ['refused, and in no index', null, 5, refusesBelow(200n), 'out_of_range'],
  ['refused, of a selected topic that the index lacks', null, 5, { expected: true, ...refusesBelow(200n) }, 'wait unknown_topic'],
  ['refused, past the end of a selected topic that the index lacks', null, 900, { expected: true, ...refusesBelow(200n) }, 'out_of_range'],
  ['refused in an outage, and perhaps in the index', undefined, 5, { expected: true, ...refusesBelow(200n) }, 'wait index'],
  ['refused in an outage, and surely not in the index', undefined, 5, refusesBelow(200n), 'out_of_range'],
  ['refused, and before the start', ARCHIVE, 9, refusesBelow(200n), 'out_of_range'],
  ['refused, and past an Inkless log’s end', INKLESS, 101, refusesBelow(), 'out_of_range'],
  ['refused, and in the index after all', ARCHIVE, 50, refusesBelow(200n), 'store'],
  ['refused, and damaged in the store', ARCHIVE, 50, { unreadable: 'corrupt', ...refusesBelow(200n) }, 'wait corrupt'],
  ['refused, and unreadable in Inkless’s store', INKLESS, 50, { unreadable: 'store', ...refusesBelow() }, 'wait store'],
  ['refused by a broker that hides its start', ARCHIVE, 100, refusesBelow(), 'wait broker'],
  ['refused, and past the broker’s end', ARCHIVE, 900, refusesBelow(200n), 'out_of_range'],
  ['refused, past the end of a log that was cut back', ARCHIVE, 50, refusesBelow(20n), 'out_of_range'],
  ['refused, in a recorded gap', GAPPED, 45, refusesBelow(200n), 'wait gap'],
  ['refused, in a gap that is not recorded yet', ARCHIVE, 100, refusesBelow(200n), 'wait gap'],
  ['refused, in a gap that is partly accepted', { ...ARCHIVE, acceptedUntil: 150n }, 100, refusesBelow(200n), 'wait gap'],
  ['refused, in an accepted gap', { ...ARCHIVE, acceptedUntil: 200n }, 100, refusesBelow(200n), 'broker beyond_end from 200'],
  ['refused, in an open gap before an accepted one', { ...GAPPED, acceptedUntil: 200n }, 45, refusesBelow(200n), 'wait gap'],
  ['refused, and withheld', WITHHELD, 50, refusesBelow(200n), 'wait withheld'],
  ['refused, withheld and given up', { ...WITHHELD, acceptedUntil: 200n }, 50, refusesBelow(200n), 'out_of_range'],
])('locates %s', (_, log, at, facts, expected) => {
  const offset = BigInt(at);
  const usual = { offset, mayRead: true, log, inkless: !log?.archived, expected: false, unreadable: null, broker: {} };
  expect(describeLocation(locate({ ...usual, ...facts }), offset)).toBe(expected);
});
