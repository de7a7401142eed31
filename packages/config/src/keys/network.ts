import {
  brokerHost,
  brokerListeners,
  brokerPorts,
  hostPort,
  ownListener,
  securityProtocol,
  servers,
} from '../addresses.js';
import { jaas, saslMechanism } from '../jaas.js';
import { subjectPatterns } from '../subject-patterns.js';
import { boolean, int, listOf, long, MIB, oneOf, orEmpty, path, secret, text, url } from '../value-types.js';
import { type KeyGroup, prefixed } from './key.js';

const storeType = oneOf('PEM', 'PKCS12', 'JKS');

const tlsVersion = oneOf('TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3');

/** For a login of Hedgerow's own. */
export const SASL_KEYS = {
  'sasl.mechanism': {
    type: saslMechanism,
    defaultNote: 'PLAIN, with `PlainLoginModule`',
    doc: 'How to log in. Kerberos is not supported.',
  },
  'sasl.jaas.config': { type: jaas, doc: 'The user and password for PLAIN and SCRAM.' },
  'sasl.oauthbearer.token.endpoint.url': {
    type: url('file'),
    doc: 'For OAUTHBEARER: a file that holds the token, read at each login.',
  },
} satisfies KeyGroup;

const TLS_MATERIAL_KEYS = {
  'keystore.type': {
    type: storeType,
    defaultNote: "by the file's contents",
    doc: 'JKS cannot be read: convert it, as shown below.',
  },
  'keystore.location': { type: path, doc: 'A PKCS12 file, or a PEM file with the key and its chain.' },
  'keystore.password': { type: orEmpty(secret), doc: 'Opens a PKCS12 keystore.' },
  'keystore.key': { type: secret, doc: 'The private key as PEM, in place of a file.' },
  'keystore.certificate.chain': { type: secret, doc: "That key's certificates as PEM." },
  'key.password': { type: orEmpty(secret), doc: 'Opens an encrypted PEM key.' },
  'truststore.type': {
    type: storeType,
    default: 'PEM',
    doc: 'Only PEM can be read: convert the others, as shown below.',
  },
  'truststore.location': {
    type: path,
    defaultNote: "Node's authorities",
    doc: 'A PEM file of certificates to trust.',
  },
  'truststore.password': { type: orEmpty(secret), doc: 'Accepted and unused: PEM has no password.' },
  'truststore.certificates': { type: secret, doc: 'Certificates to trust as PEM, in place of a file.' },
  'enabled.protocols': {
    type: listOf(tlsVersion, 'a list of TLS versions, such as TLSv1.2,TLSv1.3'),
    defaultNote: 'TLSv1.2 and TLSv1.3',
    doc: 'The TLS versions to allow. Versions before TLSv1.2 are skipped.',
  },
  protocol: {
    type: oneOf('TLS', 'TLSv1.2', 'TLSv1.3'),
    doc: 'TLSv1.2 rules out TLSv1.3, as in Java. The others change nothing.',
  },
} satisfies KeyGroup;

export const TLS_CLIENT_KEYS = {
  ...prefixed('', TLS_MATERIAL_KEYS, { reloads: true }),
  'endpoint.identification.algorithm': {
    type: orEmpty({ ...oneOf('https'), expects: 'https, or empty' }),
    default: 'https',
    doc: "Empty skips the check of the server's host name. It does not apply to `reader.ssl.`.",
  },
} satisfies KeyGroup;

export const LISTENER_KEYS = {
  'reader.listeners': {
    type: ownListener,
    default: 'PLAINTEXT://127.0.0.1:9192',
    doc: 'The bootstrap address for clients. The protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. Broker N is at this port + 1 + N, so the next 32 ports must be free too, unless `reader.advertised.broker.host` is set. Port 0 takes any free ports.',
  },
  'reader.advertised.listeners': {
    type: ownListener,
    defaultNote: '`reader.listeners`',
    doc: 'The address that clients are told to use. Required when listening on all addresses.',
  },
  'reader.advertised.broker.host': {
    type: brokerHost,
    doc: 'Such as `b{id}.kafka.example.com`. Every broker then shares the bootstrap port, and is told apart by the host name that the client asks TLS for. Needs SSL or SASL_SSL.',
  },
  'reader.broker.ports': {
    type: brokerPorts,
    doc: 'Ports to bind for particular brokers, such as `1001:9300,1002:9301`. An unlisted id above 31 gets the bootstrap port + 1 + id mod 32. If the advertised bootstrap port is 10000 above the bound one, so is every broker’s.',
  },
  'reader.ssl.client.auth': {
    type: oneOf('none', 'requested', 'required'),
    defaultNote: 'none; required with `reader.identity.*`',
    doc: 'Whether clients must show a certificate from `reader.ssl.truststore.*`. With `requested` they may show none, but not an untrusted one. It becomes their identity at the broker only with `reader.identity.*`.',
  },
  'reader.bootstrap.servers': {
    type: servers,
    defaultNote: "the file's listener, if it has just one besides the controller's",
    doc: "The brokers' addresses. Give a listener meant for clients: an inter-broker listener may trust everyone.",
  },
  'reader.broker.security.protocol': {
    type: securityProtocol,
    defaultNote: "that of the file's listener at that address, else PLAINTEXT",
    doc: 'How to reach the broker. Clients log in with their own SASL credentials.',
  },
} satisfies KeyGroup;

export const IDENTITY_KEYS = prefixed(
  'reader.identity.',
  {
    'ca.certificate.location': {
      type: path,
      doc: "A PEM file with the certificate of an authority that the broker's listener trusts, then any above it.",
    },
    'ca.key.location': { type: path, doc: "A PEM file with that authority's RSA, EC or Ed25519 key." },
    'ca.key.password': { type: orEmpty(secret), doc: 'Opens an encrypted key.' },
    'allowed.subjects': {
      type: subjectPatterns,
      doc: 'Required. Whom the reader may speak for, as Kafka prints them, such as `CN=orders;CN=app-*,O=Example`. A `*` stands for any text within one value.',
    },
  },
  { reloads: true },
);

export const QUOTA_KEYS = {
  'reader.quota.enable': {
    type: boolean,
    default: true,
    reloads: true,
    doc: "Applies the broker's `consumer_byte_rate` quotas to served records.",
  },
  'reader.quota.consumer.byte.rate': {
    type: long(-1),
    default: -1,
    reloads: true,
    doc: "Bytes a second for each user and client id, where the broker's quotas cannot be read. -1 is no limit.",
  },
  ...prefixed('reader.quota.', SASL_KEYS, { reloads: true }),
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
    doc: 'Holds the index if no PostgreSQL is set, and the objects if no bucket is. Processes on one host can share it.',
  },
  'reader.memory.max.bytes': {
    type: long(64 * MIB),
    default: 512 * MIB,
    reloads: true,
    doc: 'The memory for caches, read-ahead, reads and requests together.',
  },
  'reader.log.level': {
    type: oneOf('debug', 'info', 'warn', 'error', 'silent'),
    default: 'info',
    reloads: true,
    doc: 'The least severe lines to log.',
  },
  'reader.shutdown.delay.ms': {
    type: int(0),
    defaultNote: '5000; 0 when bound to loopback',
    doc: 'How long a reader serves on after SIGTERM has turned `/readyz` to 503. Make it longer than the load balancer takes to notice.',
  },
  'reader.shutdown.grace.ms': {
    type: int(0),
    default: 10_000,
    doc: 'How long requests in flight may take once the delay is over.',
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
  'reader.max.connections': {
    type: int(1),
    default: 10_000,
    doc: 'Client connections at once. Each takes two file descriptors, and fewer are admitted if the process may not open that many.',
  },
  'reader.connections.max.idle.ms': {
    type: int(1),
    default: 600_000,
    doc: 'An idle connection is closed after this long.',
  },
  'reader.socket.stall.ms': {
    type: int(1),
    default: 30_000,
    doc: 'A connection is closed if a request takes this long to arrive, or the client stops reading for this long.',
  },
  'reader.decompressed.max.bytes': {
    type: int(1024),
    default: 32 * MIB,
    defaultNote: 'at most an eighth of the memory budget',
    reloads: true,
    doc: 'The largest batch, once decompressed, that a lookup by time will search.',
  },
} satisfies KeyGroup;
