import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type TlsOptions, Server as TlsServer } from 'node:tls';
import type { LimitSettings, ListenerSettings } from '@hedgerow/config';
import { type Clock, type Logger, reasonOf, throttled } from '@hedgerow/runtime';

type ListenersOptions = Readonly<{
  limits: LimitSettings;
  clock: Clock;
  logger: Logger;
  onClient: (socket: Socket, port: number) => void;
  onRefused: () => void;
}>;

/** Room for thousands of clients that reconnect at once. */
const BACKLOG = 4096;

/** Our open ports, under one limit on connections. */
export class Listeners {
  readonly #servers = new Map<number, Promise<Server>>();
  readonly #sockets = new Set<Socket>();
  readonly #warn: (fields: Record<string, unknown>) => void;
  #closed = false;

  constructor(
    private settings: ListenerSettings,
    private readonly options: ListenersOptions,
  ) {
    this.#warn = throttled(options.clock, (fields) =>
      options.logger.warn(fields, 'Refused a client connection'),
    );
  }

  get connections(): number {
    return this.#sockets.size;
  }

  async listen(port: number): Promise<void> {
    if (this.#closed) throw new Error('The server is closing');
    const server = this.#servers.get(port) ?? this.#open(port);
    this.#servers.set(port, server);
    await server.catch((error: unknown) => {
      this.#servers.delete(port);
      throw error;
    });
  }

  /** New connections get the new certificates; open ones go on. */
  async reconfigure(settings: ListenerSettings): Promise<void> {
    this.settings = settings;
    for (const server of await this.#listening()) {
      if (server instanceof TlsServer) server.setSecureContext(this.#tlsOptions());
    }
  }

  async stopAccepting(): Promise<void> {
    this.#closed = true;
    for (const server of await this.#listening()) server.close();
  }

  /** For sockets that never finished their TLS handshake. */
  destroySockets(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  async #listening(): Promise<Server[]> {
    const results = await Promise.allSettled(this.#servers.values());
    return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  }

  async #open(port: number): Promise<Server> {
    const accept = (socket: Socket): void => {
      if (!socket.destroyed) this.options.onClient(socket, port);
    };
    const server: Server = this.settings.tls
      ? createTlsServer(this.#tlsOptions(), accept).on('tlsClientError', (error, socket) => {
          socket.destroy();
          if ((error as NodeJS.ErrnoException).code !== 'ECONNRESET') this.#warn({ reason: reasonOf(error) });
        })
      : createServer(accept);
    server.prependListener('connection', (socket) => this.#admit(socket));
    server.listen({ host: this.settings.bind.host || undefined, port, backlog: BACKLOG });
    await once(server, 'listening');
    return server.on('error', (error) => this.#warn({ reason: reasonOf(error) }));
  }

  #admit(socket: Socket): void {
    const { limits, onRefused } = this.options;
    if (this.#sockets.size >= limits.maxConnections) {
      this.#warn({ reason: `reader.max.connections is ${limits.maxConnections}` });
      onRefused();
      socket.destroy();
      return;
    }
    this.#sockets.add(socket);
    socket.setKeepAlive(true, 60_000).once('close', () => this.#sockets.delete(socket));
  }

  #tlsOptions(): TlsOptions {
    const { material, clientAuth = 'none' } = this.settings.tls ?? {};
    return {
      ...material,
      requestCert: clientAuth !== 'none',
      rejectUnauthorized: clientAuth === 'required',
      handshakeTimeout: this.options.limits.socketStallMs,
    };
  }
}
