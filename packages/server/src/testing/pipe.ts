import { Duplex } from 'node:stream';

/** One end of a connection in memory, whose delays are on an injected clock. It stands in for a socket. */
class PipeEnd extends Duplex {
  remoteAddress = 'pipe';
  remotePort = 0;
  bytesRead = 0;
  /** How fast the other end takes what is written here. */
  bytesPerMs = Infinity;

  constructor(clock, latencyMs) {
    super({ allowHalfOpen: false });
    this.clock = clock;
    this.latencyMs = latencyMs;
  }

  setNoDelay() {
    return this;
  }

  _read() {}

  _writev(chunks, done) {
    const send = () => {
      // Copied only now, so that memory which is reused before its write has ended shows as damage.
      const bytes = Buffer.concat(chunks.map(({ chunk }) => chunk));
      this.#atPeer((peer) => {
        peer.bytesRead += bytes.length;
        peer.push(bytes);
      });
      done();
    };
    if (this.bytesPerMs === Infinity) return send();
    const cancel = this.clock.after(
      chunks.reduce((sum, { chunk }) => sum + chunk.length, 0) / this.bytesPerMs,
      () => {
        this.cutWrite = null;
        send();
      },
    );
    this.cutWrite = () => {
      cancel();
      done();
    };
  }

  _final(done) {
    this.#atPeer((peer) => peer.push(null));
    done();
  }

  _destroy(error, done) {
    this.cutWrite?.();
    this.#atPeer((peer) => peer.destroy());
    done(error);
  }

  #atPeer(arrive) {
    this.clock.after(this.latencyMs, () => this.peer.destroyed || arrive(this.peer));
  }
}

export function pipe(clock, latencyMs = 0) {
  const ends = [new PipeEnd(clock, latencyMs), new PipeEnd(clock, latencyMs)];
  [ends[0].peer, ends[1].peer] = [ends[1], ends[0]];
  return ends;
}
