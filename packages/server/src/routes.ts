import {
  type Api,
  ApiKey,
  ApiVersions,
  DeleteRecords,
  DescribeCluster,
  DescribeConfigs,
  decodeRequest,
  ErrorCode,
  encodeResponse,
  Fetch,
  FindCoordinator,
  ListOffsets,
  Metadata,
  Produce,
  produceAcks,
  SaslAuthenticate,
  SaslHandshake,
  ShareAcknowledge,
  ShareFetch,
  TOPIC_RESOURCE,
} from '@hedgerow/protocol';
import { answerDeleteRecords } from './answer-delete-records.js';
import { answerListOffsets } from './answer-list-offsets.js';
import { answerFetch } from './fetch/answer-fetch.js';
import { hideInCluster, hideInConfigs, hideInCoordinators, hideInEndpoints } from './hide-addresses.js';
import { gated } from './partition-gate.js';
import { type Handler, relay, relayMetadata, relayRewritten } from './relay.js';
import { decodeReply, OWN_REQUEST_TIMEOUT_MS } from './upstream.js';

export type Route = Readonly<{
  minVersion: number;
  maxVersion: number;
  /** Whether it needs the broker connection to itself, with every earlier request answered. */
  exclusive: boolean;
  handle: Handler;
}>;

const ANY_VERSION = { minVersion: 0, maxVersion: 0x7fff };
const FIRST_PRODUCE_WITH_ENDPOINTS = 10;

/** These carry brokers' addresses past the reader, or are for brokers and controllers alone. */
const HIDDEN =
  /ShareGroupState|Raft|Quorum|^(Broker|Controller|Vote$|Envelope|FetchSnapshot|AlterPartition$|AllocateProducerIds|AssignReplicas|LeaderAndIsr|StopReplica|UpdateMetadata|ControlledShutdown)/;

const relayProduceWithEndpoints = relayRewritten(Produce, hideInEndpoints);

const relayProduce: Handler = (client, header, frame) => {
  if (produceAcks(frame) === 0) return client.upstream.send(frame).then(() => null);
  return (header.apiVersion < FIRST_PRODUCE_WITH_ENDPOINTS ? relay : relayProduceWithEndpoints)(
    client,
    header,
    frame,
  );
};

const relayBrokerConfigs = relayRewritten(DescribeConfigs, hideInConfigs);

/** Tools describe thousands of topics at once, and a topic's settings name no address. */
const relayDescribeConfigs: Handler = (client, header, frame) => {
  const maxElements = 2 * client.server.limits.maxPartitionsPerRequest;
  const { resources } = decodeRequest(DescribeConfigs, frame, { maxElements });
  const topicsOnly = resources.every(({ resourceType }) => resourceType === TOPIC_RESOURCE);
  return (topicsOnly ? relay : relayBrokerConfigs)(client, header, frame);
};

/** Other clients need not wait out their grants for a change that we have seen go by. */
const relayRevoking: Handler = async (client, header, frame) => {
  const response = await relay(client, header, frame);
  client.server.grantsRevokedAt = client.server.clock.now();
  return response;
};

/** Offers what both we and the broker speak. */
const answerApiVersions: Handler = async ({ upstream }, { apiVersion, correlationId }, frame) => {
  if (apiVersion > ApiVersions.maxVersion) {
    const { key: apiKey, minVersion, maxVersion } = ApiVersions;
    const refusal = {
      errorCode: ErrorCode.UNSUPPORTED_VERSION,
      apiKeys: [{ apiKey, minVersion, maxVersion }],
    };
    return { slices: encodeResponse(ApiVersions, 0, correlationId, refusal) };
  }
  const reply = await upstream.forward(frame, OWN_REQUEST_TIMEOUT_MS);
  const response = decodeReply(ApiVersions, apiVersion, reply);
  const apiKeys = response.apiKeys.flatMap((offered) => {
    const { apiKey } = offered;
    const ours = apiKey === ApiKey.ApiVersions ? ApiVersions : ROUTES.get(apiKey);
    if (!ours) return [];
    // librdkafka before 2.11.1 stops compressing unless Produce is offered from version 0.
    const minVersion = apiKey === ApiKey.Produce ? 0 : Math.max(offered.minVersion, ours.minVersion);
    const maxVersion = Math.min(offered.maxVersion, ours.maxVersion);
    return minVersion <= maxVersion ? [{ apiKey, minVersion, maxVersion }] : [];
  });
  const layout = response.errorCode === ErrorCode.UNSUPPORTED_VERSION ? 0 : apiVersion;
  return {
    slices: encodeResponse(ApiVersions, layout, correlationId, { ...response, apiKeys }),
    release: reply.release,
  };
};

function pipelined({ key, minVersion, maxVersion }: Api, handle: Handler): [number, Route] {
  return [key, { minVersion, maxVersion, exclusive: false, handle }];
}

function exclusive({ key, minVersion, maxVersion }: Api, handle: Handler): [number, Route] {
  return [key, { minVersion, maxVersion, exclusive: true, handle }];
}

function undecoded(key: number, handle: Handler): [number, Route] {
  return [key, { ...ANY_VERSION, exclusive: false, handle }];
}

/** Every API that clients are offered. One that we have never heard of might leak an address, so it is not. */
export const ROUTES: ReadonlyMap<number, Route> = new Map([
  ...Object.entries(ApiKey).flatMap(([name, key]) => (HIDDEN.test(name) ? [] : [undecoded(key, relay)])),
  undecoded(ApiKey.ApiVersions, answerApiVersions),
  undecoded(ApiKey.DeleteTopics, relayRevoking),
  undecoded(ApiKey.CreateAcls, relayRevoking),
  undecoded(ApiKey.DeleteAcls, relayRevoking),
  pipelined(Produce, relayProduce),
  pipelined(Metadata, relayMetadata),
  pipelined(FindCoordinator, relayRewritten(FindCoordinator, hideInCoordinators)),
  pipelined(DescribeCluster, relayRewritten(DescribeCluster, hideInCluster)),
  pipelined(DescribeConfigs, relayDescribeConfigs),
  // The broker keeps each record's delivery state (KIP-932), so a share group is never served from the store.
  pipelined(ShareFetch, relayRewritten(ShareFetch, hideInEndpoints)),
  pipelined(ShareAcknowledge, relayRewritten(ShareAcknowledge, hideInEndpoints)),
  exclusive(Fetch, answerFetch),
  exclusive({ ...ListOffsets, minVersion: 1 }, gated(ListOffsets, answerListOffsets)),
  exclusive(DeleteRecords, gated(DeleteRecords, answerDeleteRecords)),
  exclusive(SaslHandshake, ({ sasl }, header, frame) => sasl.handshake(header, frame)),
  exclusive(SaslAuthenticate, ({ sasl }, header, frame) => sasl.authenticate(header, frame)),
]);
