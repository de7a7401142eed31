import { constants } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import {
  createServer as createTlsServer,
  type TLSSocket,
  type TlsOptions,
  Server as TlsServer,
} from 'node:tls';
import type { ListenerSettings } from '@hedgerow/config';
import { type Clock, type Logger, reasonOf, throttled } from '@hedgerow/runtime';

/** `reason` completes the log line of a client that is refused. */
export type ConnectionLimit = Readonly<{ count: number; reason: string }>;

type ListenersOptions = Readonly<{
  limit: ConnectionLimit;
  handshakeTimeoutMs: number;
  /** A resumed TLS session shows no chain of certificates, so identities do without. */
  resumesSessions: boolean;
  clock: Clock;
  logger: Logger;
  onClient: (socket: Socket, port: number) => void;
  onRefused: (cause: Refusal) => void;
}>;

type Refusal = 'limit' | 'certificate' | 'name';

/** Room for thousands of clients that reconnect at once. */
const BACKLOG = 4096;

/** Our open ports, under one limit on connections. */
export class Listeners {
  readonly #ports = new Map<number, Promise<number>>();
  readonly #servers = new Set<Server>();
  readonly #sockets = new Set<Socket>();
  /** One for each cause, so that a flood of one kind does not hide another. */
  readonly #warnings = new Map<string, (fields: Record<string, unknown>) => void>();
  #closed = false;

  constructor(
    private settings: ListenerSettings,
    private readonly options: ListenersOptions,
  ) {}

  get connections(): number {
    return this.#sockets.size;
  }

  /** Gives the port's number. Each call with 0 opens another. */
  async listen(port: number): Promise<number> {
    if (this.#closed) throw new Error('The server is closing');
    const opening = this.#ports.get(port) ?? this.#open(port);
    if (port !== 0) this.#ports.set(port, opening);
    return opening.catch((error: unknown) => {
      this.#ports.delete(port);
      throw error;
    });
  }

  /** New connections get the new certificates; open ones go on. */
  reconfigure(settings: ListenerSettings): void {
    this.settings = settings;
    for (const server of this.#servers) {
      if (server instanceof TlsServer) server.setSecureContext(this.#tlsOptions());
    }
  }

  refuse(socket: Socket, cause: Refusal, reason: string): void {
    this.#warn(cause, { client: socket.remoteAddress, reason });
    this.options.onRefused(cause);
    socket.destroy();
  }

  async stopAccepting(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#ports.values());
    for (const server of this.#servers) server.close();
  }

  /** For sockets that never finished their TLS handshake. */
  destroySockets(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  async #open(port: number): Promise<number> {
    const accept = (socket: Socket): void => {
      if (!socket.destroyed) this.options.onClient(socket, socket.localPort ?? port);
    };
    const server: Server = this.settings.tls ? this.#createTlsServer(accept) : createServer(accept);
    server.prependListener('connection', (socket) => this.#admit(socket));
    this.#servers.add(server);
    server.listen({ host: this.settings.bind.host || undefined, port, backlog: BACKLOG });
    await once(server, 'listening').catch((error: unknown) => {
      this.#servers.delete(server);
      throw error;
    });
    server.on('error', (error) => this.#warn('socket', { reason: reasonOf(error) }));
    return (server.address() as AddressInfo).port;
  }

  #createTlsServer(accept: (socket: Socket) => void): TlsServer {
    const refuseCertificate = (socket: TLSSocket): void =>
      this.refuse(
        socket,
        'certificate',
        `The client's certificate is not valid: ${socket.authorizationError}`,
      );
    return createTlsServer(this.#tlsOptions(), (socket) => {
      socket.disableRenegotiation();
      // As at a broker, a certificate that is only requested must still be a trusted one.
      if (!socket.authorized && socket.getPeerCertificate()?.raw) refuseCertificate(socket);
      else accept(socket);
    }).on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
      if (socket.authorizationError) refuseCertificate(socket);
      else if (error.code === 'ERR_SSL_PEER_DID_NOT_RETURN_A_CERTIFICATE') {
        this.refuse(socket, 'certificate', 'The client showed no certificate');
      } else if (error.code !== 'ECONNRESET') this.#warn('socket', { reason: reasonOf(error) });
      socket.destroy();
    });
  }

  #admit(socket: Socket): void {
    const { limit } = this.options;
    if (this.#sockets.size >= limit.count) {
      this.refuse(socket, 'limit', limit.reason);
      return;
    }
    this.#sockets.add(socket);
    socket.setKeepAlive(true, 60_000).once('close', () => this.#sockets.delete(socket));
  }

  #warn(cause: Refusal | 'socket', fields: Record<string, unknown>): void {
    const { clock, logger } = this.options;
    const warn =
      this.#warnings.get(cause) ?? throttled(clock, (all) => logger.warn(all, 'Refused a client connection'));
    this.#warnings.set(cause, warn);
    warn(fields);
  }

  #tlsOptions(): TlsOptions {
    const { material, clientAuth = 'none' } = this.settings.tls ?? {};
    return {
      ...material,
      requestCert: clientAuth !== 'none',
      rejectUnauthorized: clientAuth === 'required',
      handshakeTimeout: this.options.handshakeTimeoutMs,
      ...(!this.options.resumesSessions && { secureOptions: constants.SSL_OP_NO_TICKET }),
    };
  }
}
