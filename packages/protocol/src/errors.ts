/** Bytes that break the wire format or a stated limit, or a value that the format cannot hold. */
export class ProtocolError extends Error {
  constructor(message: string) {
    super(message);
    this.name = 'ProtocolError';
  }
}
