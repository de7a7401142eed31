import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import type { S3Settings } from '@hedgerow/config';
import { crc32 } from '@node-rs/crc32';
import { buildQueryString, HttpResponse } from '@smithy/core/protocols';
import { ConnectionPool, type HttpCall, publicUrl } from './connection-pool.js';
import {
  base64Checksum,
  rangeHeader,
  receiveDocument,
  receiveRange,
  receiveWhole,
  succeeded,
} from './http-body.js';
import { afterStart, pageSize } from './listing.js';
import {
  type ByteRange,
  type ListPage,
  type ListQuery,
  type ObjectStore,
  StoreError,
} from './object-store.js';
import type { StoreOptions } from './open-store.js';
import { CREDENTIALS_TIMEOUT_MS } from './refusals.js';
import { s3Credentials } from './s3-credentials.js';
import { explainS3Error } from './s3-errors.js';
import { ignoringMissing, storeCall, unlessTaken } from './store-call.js';

/** Travels with a command's input: given as an option, a signal makes the SDK rebuild its middleware each call. */
const SIGNAL = Symbol('signal');

/** An upload's parts go round the SDK too: joining them into its one body costs more than signing them. */
const PARTS = Symbol('parts');

type SignedRequest = Omit<HttpCall, 'body'> & { query: Record<string, string> };

export async function openS3Store(settings: S3Settings, options: StoreOptions): Promise<ObjectStore> {
  // The SDK's version is pinned to one that supports Node 20, so its notice would only clutter the log.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const client = new S3Client({
    region: settings.region,
    endpoint: settings.endpoint,
    forcePathStyle: settings.pathStyle,
    credentials: await s3Credentials(settings.credentials, options.clock, options.logger),
    maxAttempts: 1,
    defaultsMode: 'standard', // `auto` would ask the instance metadata service.
    // Only the default chain's calls to STS use this handler.
    requestHandler: { requestTimeout: CREDENTIALS_TIMEOUT_MS, throwOnRequestTimeout: true },
    cacheMiddleware: true,
    expectContinueHeader: false,
    requestChecksumCalculation: 'WHEN_REQUIRED',
    // Some stores send the whole object's checksum with a range. Record batches carry their own.
    responseChecksumValidation: 'WHEN_REQUIRED',
  });
  const maxConnections = settings.maxConnections ?? options.maxConnections;
  return new S3Store(settings, client, new ConnectionPool(maxConnections, settings.verifyCertificate));
}

class S3Store implements ObjectStore {
  readonly identity: string;
  readonly #bucket: string;
  readonly #sendsChecksums: boolean;
  readonly #client: S3Client;
  readonly #pool: ConnectionPool;
  readonly #explain: (error: unknown) => StoreError;

  constructor(settings: S3Settings, client: S3Client, pool: ConnectionPool) {
    const place = settings.endpoint ? publicUrl(settings.endpoint) : settings.region;
    this.identity = `s3://${settings.bucket} at ${place}`;
    this.#bucket = settings.bucket;
    this.#sendsChecksums = settings.verifyChecksums;
    this.#client = client;
    this.#pool = pool;
    this.#explain = (error) => explainS3Error(settings, error);
    client.middlewareStack.add(
      (next) => (call) => {
        const parts = partsOf(call.input);
        if (parts) (call.request as SignedRequest).headers['x-amz-content-sha256'] = sha256(parts);
        return next(call);
      },
      { step: 'build', name: 'payloadHash' },
    );
    // The innermost step, in place of the SDK's HTTP handler.
    client.middlewareStack.add(
      () =>
        async ({ input, request }) => ({
          response: await send(pool, request as SignedRequest, partsOf(input), signalOf(input)),
        }),
      { step: 'deserialize', priority: 'low', name: 'connectionPool' },
    );
  }

  read(
    key: string,
    range: ByteRange,
    signal: AbortSignal,
    onChunk: (chunk: Uint8Array) => void,
  ): Promise<void> {
    return storeCall(signal, this.#explain, async () => {
      const input = this.#input({ Key: key, Range: rangeHeader(range) }, signal);
      const { Body } = await this.#client.send(new GetObjectCommand(input));
      await receiveRange(Body as IncomingMessage, range, signal, onChunk);
    });
  }

  write(key: string, parts: readonly Uint8Array[], signal: AbortSignal, ifAbsent = false): Promise<void> {
    return storeCall(signal, this.#explain, async () => {
      const ContentLength = parts.reduce((sum, part) => sum + part.length, 0);
      const ChecksumCRC32 = this.#sendsChecksums ? base64Checksum(parts, crc32) : undefined;
      const input = this.#input(
        { Key: key, ContentLength, ChecksumCRC32, IfNoneMatch: ifAbsent ? '*' : undefined, [PARTS]: parts },
        signal,
      );
      const { ETag } = await this.#client.send(new PutObjectCommand(input));
      // Any web server can say 200. Taking that for a stored object would lose records.
      if (!ETag)
        throw new StoreError('denied', 'An upload got no ETag: check inkless.storage.s3.endpoint.url');
    });
  }

  delete(key: string, signal: AbortSignal): Promise<void> {
    return ignoringMissing(
      storeCall(signal, this.#explain, () =>
        this.#client.send(new DeleteObjectCommand(this.#input({ Key: key }, signal))),
      ),
    );
  }

  async probe(signal: AbortSignal): Promise<void> {
    const input = this.#input({ MaxKeys: 1 }, signal);
    await storeCall(signal, this.#explain, () => this.#client.send(new ListObjectsV2Command(input)));
  }

  async warmUp(connections: number, signal: AbortSignal): Promise<void> {
    await Promise.all(Array.from({ length: connections }, () => this.probe(signal)));
  }

  create(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<boolean> {
    return unlessTaken(this.write(key, parts, signal, true));
  }

  readWhole(key: string, maxBytes: number, signal: AbortSignal): Promise<Buffer> {
    return storeCall(signal, this.#explain, async () => {
      const { Body } = await this.#client.send(new GetObjectCommand(this.#input({ Key: key }, signal)));
      return receiveWhole(Body as IncomingMessage, maxBytes);
    });
  }

  list(query: ListQuery, signal: AbortSignal): Promise<ListPage> {
    return storeCall(signal, this.#explain, async () => {
      const input = {
        Prefix: query.prefix,
        StartAfter: query.startAfter,
        MaxKeys: pageSize(query),
        ContinuationToken: query.page,
      };
      const reply = await this.#client.send(new ListObjectsV2Command(this.#input(input, signal)));
      const objects = (reply.Contents ?? []).map((each) => ({
        key: each.Key ?? '',
        size: each.Size ?? 0,
        modifiedAtMs: Number(each.LastModified),
      }));
      return { objects: afterStart(objects, query), nextPage: reply.NextContinuationToken || undefined };
    });
  }

  close(): void {
    this.#pool.close();
    this.#client.destroy();
  }

  #input<Input>(input: Input, signal: AbortSignal): Input & { Bucket: string } {
    return { ...input, Bucket: this.#bucket, [SIGNAL]: signal };
  }
}

/** The one command without a signal is the SDK's own, which opens a session with an S3 Express bucket. */
function signalOf(input: object): AbortSignal {
  return Reflect.get(input, SIGNAL) ?? AbortSignal.timeout(CREDENTIALS_TIMEOUT_MS);
}

function partsOf(input: object): readonly Uint8Array[] | undefined {
  return Reflect.get(input, PARTS);
}

function sha256(parts: readonly Uint8Array[]): string {
  return parts.reduce((hash, part) => hash.update(part), createHash('sha256')).digest('hex');
}

async function send(
  pool: ConnectionPool,
  request: SignedRequest,
  parts: readonly Uint8Array[] | undefined,
  signal: AbortSignal,
): Promise<HttpResponse> {
  const { method, protocol, hostname, port, headers } = request;
  if (headers['if-none-match']) headers.connection = 'close';
  const query = buildQueryString(request.query);
  const path = query ? `${request.path}?${query}` : request.path;
  const call = { method, protocol, hostname, port, path, headers, body: parts };
  const response = await pool.send(call, signal);
  const statusCode = response.statusCode ?? 0;
  if (request.query['x-id'] === 'GetObject' && succeeded(response)) {
    // `receiveRange` reads the headers itself. The SDK needs only the date, to correct for a skewed clock.
    return new HttpResponse({ statusCode, headers: { date: response.headers.date ?? '' }, body: response });
  }
  return new HttpResponse({
    statusCode,
    headers: response.headers as Record<string, string>,
    body: await receiveDocument(response),
  });
}
