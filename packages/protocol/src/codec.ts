import { ApiKey } from './api-keys.js';
import { ErrorCode } from './error-codes.js';
import { ProtocolError } from './errors.js';
import { Metadata } from './messages/cluster.js';
import { optionalString } from './messages/common.js';
import { Produce } from './messages/produce.js';
import type { Api, RequestInputOf, RequestOf, ResponseInputOf, ResponseOf } from './schema/api.js';
import { type Codec, compileField } from './schema/compile.js';
import { WireReader } from './schema/wire-reader.js';
import { totalBytes, WireWriter } from './schema/wire-writer.js';

// Decoders take a frame without its length prefix. Encoders return slices that begin with it.

export type RequestHeader = Readonly<{
  apiKey: number;
  apiVersion: number;
  correlationId: number;
  clientId: string | null;
}>;

export type DecodeOptions = Readonly<{
  /** Caps the elements of all arrays together, and so the objects that one frame can become. */
  maxElements?: number;
}>;

const DEFAULT_MAX_REQUEST_ELEMENTS = 500_000;
/** Metadata takes about seven elements a partition. */
const DEFAULT_MAX_RESPONSE_ELEMENTS = 10_000_000;

const nullableString = (flexible: boolean): Codec<string | null> =>
  compileField('A string', optionalString.spec, { version: 0, flexible }) as Codec<string | null>;
const plainString = nullableString(false);
const compactString = nullableString(true);

function readHeader(reader: WireReader): RequestHeader {
  return {
    apiKey: reader.int16(),
    apiVersion: reader.int16(),
    correlationId: reader.int32(),
    clientId: plainString.read(reader),
  };
}

function skipHeaderTags(reader: WireReader): void {
  const count = reader.unsignedVarint();
  reader.admit(count);
  for (let i = 0; i < count; i++) {
    reader.unsignedVarint();
    reader.skip(reader.unsignedVarint());
  }
}

/** Moves the reader to the request's body, and returns its version. */
function openRequest(api: Api, reader: WireReader): number {
  const { apiKey, apiVersion } = readHeader(reader);
  if (apiKey !== api.key) throw new ProtocolError(`Expected ${api.name} but got API key ${apiKey}`);
  if (api.codecs(apiVersion).flexible) skipHeaderTags(reader);
  return apiVersion;
}

/** A client reads the ApiVersions response before it knows what the broker speaks, so it has no tags. */
function hasResponseHeaderTags(api: Api, version: number): boolean {
  return api.codecs(version).flexible && api.key !== ApiKey.ApiVersions;
}

function startFrame(): WireWriter {
  const writer = new WireWriter();
  writer.int32(0);
  return writer;
}

function finishFrame(writer: WireWriter): Buffer[] {
  const slices = writer.finish();
  slices[0]?.writeInt32BE(totalBytes(slices) - 4);
  return slices;
}

/** Works for any API and version, declared or not. */
export function readRequestHeader(frame: Buffer): RequestHeader {
  return readHeader(new WireReader(frame));
}

/** Like a broker, it ignores bytes after the last field: some clients send them. */
export function decodeRequest<A extends Api>(api: A, frame: Buffer, options?: DecodeOptions): RequestOf<A> {
  const reader = new WireReader(frame, options?.maxElements ?? DEFAULT_MAX_REQUEST_ELEMENTS);
  return api.codecs(openRequest(api, reader)).request.read(reader) as RequestOf<A>;
}

export function encodeRequest<A extends Api>(
  api: A,
  header: Omit<RequestHeader, 'apiKey'>,
  body: RequestInputOf<A>,
): Buffer[] {
  const { flexible, request } = api.codecs(header.apiVersion);
  const writer = startFrame();
  writer.int16(api.key);
  writer.int16(header.apiVersion);
  writer.int32(header.correlationId);
  plainString.write(writer, header.clientId);
  if (flexible) writer.int8(0);
  request.write(writer, body);
  return finishFrame(writer);
}

export function decodeResponse<A extends Api>(
  api: A,
  version: number,
  frame: Buffer,
  options?: DecodeOptions,
): ResponseOf<A> {
  const reader = new WireReader(frame, options?.maxElements ?? DEFAULT_MAX_RESPONSE_ELEMENTS);
  reader.skip(4);
  if (hasResponseHeaderTags(api, version)) skipHeaderTags(reader);
  // A broker refuses an ApiVersions version in the layout of version 0.
  const refused =
    api.key === ApiKey.ApiVersions &&
    frame.length >= 6 &&
    frame.readInt16BE(4) === ErrorCode.UNSUPPORTED_VERSION;
  return api.codecs(refused ? 0 : version).response.read(reader) as ResponseOf<A>;
}

export function encodeResponse<A extends Api>(
  api: A,
  version: number,
  correlationId: number,
  body: ResponseInputOf<A>,
): Buffer[] {
  const writer = startFrame();
  writer.int32(correlationId);
  if (hasResponseHeaderTags(api, version)) writer.int8(0);
  api.codecs(version).response.write(writer, body);
  return finishFrame(writer);
}

/** The acks of a Produce request, without decoding the rest. With 0, no response follows. */
export function produceAcks(frame: Buffer): number {
  const reader = new WireReader(frame, DEFAULT_MAX_REQUEST_ELEMENTS);
  const version = openRequest(Produce, reader);
  if (version >= Produce.request.transactionalId.spec.since) {
    (version >= Produce.flexibleSince ? compactString : plainString).read(reader);
  }
  return reader.int16();
}

type MetadataBrokers = ResponseOf<typeof Metadata>['brokers'];

/** By version. */
const brokersCodecs: Codec[] = [];

/** Decodes only the brokers of a Metadata response. Its topics, which may be millions of fields, stay bytes. */
export function openMetadataBrokers(
  version: number,
  frame: Buffer,
): Readonly<{ brokers: MetadataBrokers; encodeWith: (brokers: MetadataBrokers) => Buffer[] }> {
  const { throttleTimeMs, brokers: field } = Metadata.response;
  const { flexible } = Metadata.codecs(version);
  const codec = brokersCodecs[version] ?? compileField('brokers', field.spec, { version, flexible });
  brokersCodecs[version] = codec;
  const reader = new WireReader(frame, DEFAULT_MAX_REQUEST_ELEMENTS);
  reader.skip(4);
  if (flexible) skipHeaderTags(reader);
  if (version >= throttleTimeMs.spec.since) reader.int32();
  const before = frame.subarray(0, reader.position);
  const brokers = codec.read(reader) as MetadataBrokers;
  const after = frame.subarray(reader.position);
  const encodeWith = (others: MetadataBrokers): Buffer[] => {
    const writer = startFrame();
    writer.slice(before);
    codec.write(writer, others);
    writer.slice(after);
    return finishFrame(writer);
  };
  return { brokers, encodeWith };
}
