import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { freePort } from '@hedgerow/testkit/services';

export type ReceivedSpan = Readonly<{
  name: string;
  traceId: string;
  spanId: string;
  parentId: string | undefined;
  attributes: Record<string, string | number>;
  resource: Record<string, string | number>;
}>;

/** A protobuf message's values by field number: numbers for varints, and bytes for the rest. */
function fieldsOf(message: Buffer) {
  const fields = {};
  let at = 0;
  const varint = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = message.readUInt8(at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  const take = (size: number): Buffer => {
    at += size;
    return message.subarray(at - size, at);
  };
  const readers = { 0: varint, 1: () => take(8), 2: () => take(varint()), 5: () => take(4) };
  while (at < message.length) {
    const tag = varint();
    fields[tag >> 3] ??= [];
    fields[tag >> 3].push(readers[tag & 7]());
  }
  return fields;
}

function attributesOf(pairs: Buffer[] = []) {
  const entries = pairs.map(fieldsOf).map(({ 1: [key], 2: [value] }) => {
    const { 1: text, 3: integer } = fieldsOf(value);
    return [String(key), text ? String(text[0]) : integer?.[0]];
  });
  return Object.fromEntries(entries);
}

/** The numbers are those of opentelemetry/proto/trace/v1/trace.proto. */
function spansOf(request: Buffer): ReceivedSpan[] {
  return fieldsOf(request)[1]
    .map(fieldsOf)
    .flatMap(({ 1: [resource], 2: scopes }) =>
      scopes
        .flatMap((scope) => fieldsOf(scope)[2])
        .map(fieldsOf)
        .map(({ 1: [traceId], 2: [spanId], 4: parentId, 5: [name], 9: attributes }) => ({
          name: String(name),
          traceId: traceId.toString('hex'),
          spanId: spanId.toString('hex'),
          parentId: parentId?.[0].toString('hex'),
          attributes: attributesOf(attributes),
          resource: attributesOf(fieldsOf(resource)[1]),
        })),
    );
}

/** Takes traces as OTLP over HTTP. */
export async function startOtlpReceiver() {
  const spans: ReceivedSpan[] = [];
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    if (request.url === '/v1/traces') spans.push(...spansOf(body));
    response.writeHead(200, { 'content-type': 'application/x-protobuf' }).end();
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return { endpoint: `http://127.0.0.1:${port}`, spans, stop: () => server.close().closeAllConnections() };
}
