import {
  brokerListeners,
  brokerPorts,
  hostPort,
  ownListener,
  securityProtocol,
  servers,
} from '../addresses.js';
import { boolean, int, listOf, long, MIB, oneOf, orEmpty, path, secret, text } from '../value-types.js';
import { type KeyGroup, prefixed } from './key.js';

const storeType = oneOf('PEM', 'PKCS12', 'JKS');

const TLS_MATERIAL_KEYS = {
  'keystore.type': { type: storeType, defaultNote: "by the file's contents", doc: 'JKS is refused.' },
  'keystore.location': { type: path, doc: 'A PKCS12 file, or a PEM file with the key and its chain.' },
  'keystore.password': { type: orEmpty(secret), doc: 'Opens a PKCS12 keystore.' },
  'keystore.key': { type: secret, doc: 'The private key as PEM, in place of a file.' },
  'keystore.certificate.chain': { type: secret, doc: "That key's certificates as PEM." },
  'key.password': { type: orEmpty(secret), doc: 'Opens an encrypted PEM key.' },
  'truststore.type': { type: storeType, default: 'PEM', doc: 'PKCS12 and JKS are refused.' },
  'truststore.location': {
    type: path,
    defaultNote: "Node's authorities",
    doc: 'A PEM file of certificates to trust.',
  },
  'truststore.password': { type: orEmpty(secret), doc: 'Accepted and unused: PEM has no password.' },
  'truststore.certificates': { type: secret, doc: 'Certificates to trust as PEM, in place of a file.' },
  'enabled.protocols': {
    type: listOf(oneOf('TLSv1.2', 'TLSv1.3'), 'TLSv1.2, TLSv1.3 or both'),
    defaultNote: 'both',
    doc: 'The TLS versions to speak.',
  },
} satisfies KeyGroup;

export const TLS_CLIENT_KEYS = {
  ...prefixed('', TLS_MATERIAL_KEYS, { reloads: true }),
  'endpoint.identification.algorithm': {
    type: orEmpty({ ...oneOf('https'), expects: 'https, or empty' }),
    default: 'https',
    doc: "Empty skips the check of the server's host name. Not under `reader.ssl.`.",
  },
} satisfies KeyGroup;

export const LISTENER_KEYS = {
  'reader.listeners': {
    type: ownListener,
    default: 'PLAINTEXT://127.0.0.1:9192',
    doc: 'The bootstrap address for clients. The protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. Broker N is at this port + 1 + N, so the next 32 ports must be free too.',
  },
  'reader.advertised.listeners': {
    type: ownListener,
    defaultNote: '`reader.listeners`',
    doc: 'What clients are told. Required when listening on all addresses.',
  },
  'reader.broker.ports': {
    type: brokerPorts,
    doc: 'Ports for particular brokers, such as `1001:9300,1002:9301`. An unlisted id above 31 gets the bootstrap port + 1 + id mod 32.',
  },
  'reader.ssl.client.auth': {
    type: oneOf('none', 'requested', 'required'),
    default: 'none',
    doc: 'Whether clients must show a certificate from `reader.ssl.truststore.*`. It admits them to the reader, and never becomes their identity at the broker.',
  },
  'reader.bootstrap.servers': {
    type: servers,
    defaultNote: "the file's listener, if it has just one besides the controller's",
    doc: 'The broker. Never guessed among several listeners: an inter-broker listener may trust everyone.',
  },
  'reader.broker.security.protocol': {
    type: securityProtocol,
    defaultNote: "that of the file's listener at that address, else PLAINTEXT",
    doc: 'How to reach the broker. Clients log in with their own SASL credentials.',
  },
} satisfies KeyGroup;

export const LISTENER_AND_BROKER_TLS_KEYS = {
  ...prefixed('reader.ssl.', TLS_MATERIAL_KEYS, { reloads: true }),
  ...prefixed('reader.broker.ssl.', TLS_CLIENT_KEYS),
};

export const BROKER_OWN_KEYS = {
  listeners: { type: brokerListeners, doc: 'Gives the default of `reader.bootstrap.servers`.' },
  'advertised.listeners': { type: brokerListeners, doc: 'Preferred to `listeners` for that address.' },
  'listener.security.protocol.map': { type: text, doc: "Gives each listener's protocol." },
  'controller.listener.names': { type: orEmpty(text), doc: 'Listeners that are never used.' },
  'diskless.storage.system.enable': {
    type: boolean,
    doc: 'When true, the file must name a PostgreSQL control plane.',
  },
} satisfies KeyGroup;

export const PROCESS_KEYS = {
  'reader.http.listener': {
    type: hostPort,
    default: '127.0.0.1:9464',
    doc: 'Serves `/metrics`, `/healthz` and `/readyz`.',
  },
  'reader.data.dir': {
    type: path,
    default: './hedgerow-data',
    doc: 'Holds the SQLite index and the directory store, each used when the file names no other. Processes on one host can share it.',
  },
  'reader.memory.max.bytes': {
    type: long(64 * MIB),
    default: 512 * MIB,
    reloads: true,
    doc: 'One budget for caches, read-ahead, reads in flight and frames.',
  },
  'reader.log.level': {
    type: oneOf('debug', 'info', 'warn', 'error', 'silent'),
    default: 'info',
    reloads: true,
    doc: 'The least severe lines to log.',
  },
  'reader.shutdown.grace.ms': {
    type: int(0),
    default: 10_000,
    doc: 'How long requests in flight may take after SIGTERM.',
  },
} satisfies KeyGroup;

export const LIMIT_KEYS = {
  'reader.socket.request.max.bytes': {
    type: int(1024),
    default: 100 * MIB,
    defaultNote: 'at most half the memory budget',
    reloads: true,
    doc: 'The largest request. An error if set above half the memory budget.',
  },
  'reader.socket.unauthenticated.max.bytes': {
    type: int(1024),
    default: 512 * 1024,
    reloads: true,
    doc: 'The largest request from a client that the broker has not yet accepted.',
  },
  'reader.request.max.partitions': {
    type: int(1),
    default: 50_000,
    defaultNote: 'at most one for each 10 KiB of the memory budget',
    reloads: true,
    doc: 'Partitions in one request. Requests of many hundreds take turns, twice this many partitions at a time.',
  },
  'reader.max.connections': { type: int(1), default: 10_000, doc: 'Client connections at once.' },
  'reader.connections.max.idle.ms': {
    type: int(1),
    default: 600_000,
    doc: 'An idle connection is closed after this long.',
  },
  'reader.socket.stall.ms': {
    type: int(1),
    default: 30_000,
    doc: 'How long a request may take to arrive, or a client to take more of a response.',
  },
  'reader.decompressed.max.bytes': {
    type: int(1024),
    default: 32 * MIB,
    defaultNote: 'at most an eighth of the memory budget',
    reloads: true,
    doc: 'The most that one batch may expand to when a search by time opens its records. One is open at a time.',
  },
} satisfies KeyGroup;
