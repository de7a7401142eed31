import {
  ApiVersions,
  decodeRequest,
  decodeResponse,
  ErrorCode,
  encodeRequest,
  encodeResponse,
  errorName,
  Fetch,
  Metadata,
  Produce,
  ProtocolError,
  produceAcks,
  readRequestHeader,
  ZERO_UUID,
} from './index.js';
import { APIS, mutate, sample, seeded, unframed, versionsOf } from './testing/samples.js';

const header = (apiVersion) => ({ apiVersion, correlationId: 7, clientId: 'c' });
const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const fetched = (partition) => ({
  responses: [{ topic: 't', partitions: [{ partitionIndex: 0, highWatermark: 0n, ...partition }] }],
});

describe.each(APIS)('$name', (api) => {
  it('decodes what it encoded, in every version', () => {
    const random = seeded(api.key);
    for (const version of versionsOf(api)) {
      for (let i = 0; i < 5; i++) {
        const request = sample(api.request, version, random);
        const response = sample(api.response, version, random);
        const slices = encodeRequest(api, header(version), request);
        expect(slices[0].readInt32BE()).toBe(unframed(slices).length);
        expect(decodeRequest(api, unframed(slices))).toEqual(request);
        expect(decodeResponse(api, version, unframed(encodeResponse(api, version, 7, response)))).toEqual(
          response,
        );
      }
    }
  });

  it('meets damaged frames with ProtocolError and nothing else', () => {
    const random = seeded(1000 + api.key);
    const failures = new Set();
    for (const version of versionsOf(api)) {
      const request = unframed(encodeRequest(api, header(version), sample(api.request, version, random)));
      const response = unframed(encodeResponse(api, version, 7, sample(api.response, version, random)));
      const attempts = [
        () => decodeRequest(api, mutate(request, random)),
        () => decodeResponse(api, version, mutate(response, random)),
        ...(api === Produce ? [() => produceAcks(mutate(request, random))] : []),
      ];
      for (let i = 0; i < Number(process.env.FUZZ_ROUNDS ?? 40); i++) {
        for (const attempt of attempts) {
          try {
            attempt();
          } catch (error) {
            failures.add(error instanceof ProtocolError ? 'ProtocolError' : error);
          }
        }
      }
    }
    expect([...failures]).toEqual(['ProtocolError']);
  });
});

it('lays out a flexible request as the protocol guide does', () => {
  const topics = [{ topicId: '00112233-4455-6677-8899-aabbccddeeff', name: null }];
  expect(Buffer.concat(encodeRequest(Metadata, header(12), { topics }))).toEqual(
    hex('00000022 0003 000c 00000007 0001 63 00  02 00112233445566778899aabbccddeeff 00 00  01 00 00'),
  );
});

it('reads the header of an API that it does not know', () => {
  expect(readRequestHeader(hex('03e7 0063 00000005 ffff 1234'))).toEqual({
    apiKey: 999,
    apiVersion: 99,
    correlationId: 5,
    clientId: null,
  });
});

it('gives fields that a version lacks their defaults', () => {
  const frame = unframed(
    encodeRequest(Metadata, header(1), { topics: [{ name: 't' }], allowAutoTopicCreation: false }),
  );
  expect(decodeRequest(Metadata, frame)).toMatchObject({
    topics: [{ name: 't', topicId: ZERO_UUID }],
    allowAutoTopicCreation: true,
  });
});

it('gives the ApiVersions response a plain header, and reads a refusal as version 0', () => {
  expect(unframed(encodeResponse(ApiVersions, 3, 7, { apiKeys: [] }))).toEqual(
    hex('00000007 0000 01 00000000 00'),
  );
  const refusal = {
    errorCode: ErrorCode.UNSUPPORTED_VERSION,
    apiKeys: [{ apiKey: 18, minVersion: 0, maxVersion: 2 }],
  };
  expect(decodeResponse(ApiVersions, 4, unframed(encodeResponse(ApiVersions, 0, 7, refusal)))).toMatchObject(
    refusal,
  );
});

it('keeps unknown tagged fields, in order among the known ones', () => {
  const frame = hex('00000007 0000 01 00000000  03  01 08 0000000000000005  09 02 abcd  c801 00');
  const body = decodeResponse(ApiVersions, 3, frame);
  expect(body.finalizedFeaturesEpoch).toBe(5n);
  expect(unframed(encodeResponse(ApiVersions, 3, 7, body))).toEqual(frame);
});

it('leaves out a tagged struct that equals its default', () => {
  const encode = (partition) => unframed(encodeResponse(Fetch, 12, 7, fetched(partition)));
  expect(encode({ currentLeader: { leaderId: -1 } })).toEqual(encode({}));
  expect(encode({ currentLeader: { leaderId: 1 } })).not.toEqual(encode({}));
});

it('passes records through without a copy in either direction', () => {
  const records = [Buffer.from('one'), Buffer.from('two')];
  const slices = encodeResponse(Fetch, 11, 7, fetched({ records }));
  expect(slices.filter((slice) => records.includes(slice))).toHaveLength(2);
  const frame = unframed(slices);
  const [decoded] = decodeResponse(Fetch, 11, frame).responses[0].partitions[0].records;
  frame.write('TWO', frame.length - 3);
  expect(decoded.toString()).toBe('oneTWO');
});

it('writes missing records as empty, and reads null as empty', () => {
  const frame = unframed(encodeResponse(Fetch, 11, 7, fetched({ errorCode: 56 })));
  expect(frame.readInt32BE(frame.length - 4)).toBe(0);
  frame.writeInt32BE(-1, frame.length - 4);
  expect(decodeResponse(Fetch, 11, frame).responses[0].partitions[0].records).toEqual([]);
});

it('round-trips a fetch of 5,000 partitions, unless the elements are capped lower', () => {
  const partitions = Array.from({ length: 2500 }, (_, partition) => ({
    partition,
    fetchOffset: 2n ** 53n + 1n,
    partitionMaxBytes: 1,
  }));
  const topics = [{ partitions }, { partitions }];
  const frame = unframed(encodeRequest(Fetch, header(17), { maxWaitMs: 0, minBytes: 0, topics }));
  expect(decodeRequest(Fetch, frame, { maxElements: 5002 }).topics[1].partitions[2499]).toMatchObject(
    partitions[2499],
  );
  expect(() => decodeRequest(Fetch, frame, { maxElements: 5001 })).toThrow('more than 5001 list elements');
});

it('refuses values that the wire cannot hold', () => {
  expect(() => encodeRequest(Metadata, header(0), { topics: null })).toThrow('topics cannot be null');
  expect(() => encodeRequest(Metadata, header(1), { topics: [{ name: 'x'.repeat(40_000) }] })).toThrow(
    'too long',
  );
  expect(() =>
    encodeRequest(Metadata, header(12), { topics: [{ name: '', topicId: 'z'.repeat(36) }] }),
  ).toThrow('not a UUID');
  expect(() => encodeRequest(Metadata, header(14), { topics: [] })).toThrow('outside 0 to 13');
});

it.each(versionsOf(Produce))('peeks at acks in Produce version %i', (version) => {
  const body = { transactionalId: 'tx', acks: -1, timeoutMs: 1, topicData: [] };
  expect(produceAcks(unframed(encodeRequest(Produce, header(version), body)))).toBe(-1);
});

it('names error codes', () => {
  expect([errorName(56), errorName(9999)]).toEqual(['KAFKA_STORAGE_ERROR', 'error 9999']);
});
