import type { HttpRequest } from '../http/connection.js';
import type { ConnectionPool } from '../http/connection-pool.js';
import type { ResponseHead, ResponseReceiver } from '../http/response-parser.js';
import { StoreError } from '../object-store.js';
import { WholeBody } from './bodies.js';
import type { Reply } from './cloud-api.js';

/** Enough for a listing of 1,000 of the longest keys, escaped. */
const MAX_DOCUMENT_BYTES = 8 * 1024 * 1024;

export function succeeded({ status }: ResponseHead): boolean {
  return status < 300;
}

/** The body of a success goes to `content`, if that is given. Any other becomes the reply's text. */
export async function exchange(
  pool: ConnectionPool,
  request: HttpRequest,
  signal: AbortSignal,
  content?: ResponseReceiver,
): Promise<Reply> {
  let head!: ResponseHead;
  let receiver!: ResponseReceiver;
  await pool.send(request, signal, {
    onHead(received) {
      head = received;
      receiver = content && succeeded(head) ? content : new WholeBody(MAX_DOCUMENT_BYTES, tooLong);
      receiver.onHead(head);
    },
    onBody: (bytes) => receiver.onBody(bytes),
  });
  return { ...head, text: receiver === content ? '' : (receiver as WholeBody).bytes.toString() };
}

function tooLong(maxBytes: number): StoreError {
  return new StoreError('transient', `The store's reply is longer than ${maxBytes} bytes`);
}
