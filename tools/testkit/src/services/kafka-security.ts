import kafkajs, { type AclEntry } from 'kafkajs';
import type { Certificates } from './certificates.js';
import type { Properties } from './properties.js';

export type SaslMechanism = 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512' | 'OAUTHBEARER';

export type KafkaSecurity = Readonly<{
  /** Turns SASL on. OAUTHBEARER takes unsecured tokens, whose subject is the user. */
  mechanisms?: readonly SaslMechanism[];
  /** Passwords by user name, for PLAIN and SCRAM. */
  users?: Readonly<Record<string, string>>;
  tls?: Certificates;
  requireClientCertificate?: boolean;
  /** Turns StandardAuthorizer on: whatever no ACL allows is refused. */
  authorizer?: boolean;
  /** User names. Anonymous connections, such as the admin listener's, are always among them. */
  superUsers?: readonly string[];
  /** `connections.max.reauth.ms`. */
  sessionLifetimeMs?: number;
}>;

export type Acl = Readonly<{
  user: string;
  operation: Exclude<keyof typeof AclOperationTypes, 'UNKNOWN' | 'ANY'>;
  deny?: boolean;
}> &
  Readonly<{ topic: string } | { group: string } | { transactionalId: string } | { cluster: true }>;

// Node cannot see these as named exports of a CommonJS module.
const { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } = kafkajs;
const MODULES = 'org.apache.kafka.common.security';

export function protocolOf({ mechanisms, tls }: KafkaSecurity): string {
  return `${mechanisms ? 'SASL_' : ''}${tls ? 'SSL' : 'PLAINTEXT'}`;
}

function loginModule(mechanism: SaslMechanism, users: Readonly<Record<string, string>>): string {
  if (mechanism === 'OAUTHBEARER') {
    return `${MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`;
  }
  if (mechanism !== 'PLAIN') return `${MODULES}.scram.ScramLoginModule required;`;
  const logins = Object.entries(users).map(([user, password]) => `user_${user}="${password}"`);
  return `${MODULES}.plain.PlainLoginModule required ${logins.join(' ')};`;
}

export function securityProperties(security: KafkaSecurity): Properties {
  const { mechanisms, users = {}, tls, superUsers = [] } = security;
  const listener = `listener.name.${protocolOf(security).toLowerCase()}`;
  return {
    'sasl.enabled.mechanisms': mechanisms?.join(','),
    ...Object.fromEntries(
      (mechanisms ?? []).map((name) => [
        `${listener}.${name.toLowerCase()}.sasl.jaas.config`,
        loginModule(name, users),
      ]),
    ),
    'connections.max.reauth.ms': security.sessionLifetimeMs,
    ...(tls && {
      'ssl.keystore.type': 'PKCS12',
      'ssl.keystore.location': tls.server.pkcs12File,
      'ssl.keystore.password': tls.password,
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': tls.caFile,
      [`${listener}.ssl.client.auth`]: security.requireClientCertificate ? 'required' : undefined,
    }),
    ...(security.authorizer && {
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': ['ANONYMOUS', ...superUsers].map((user) => `User:${user}`).join(';'),
    }),
  };
}

/** SCRAM credentials live in the metadata log, so they are given when it is formatted. */
export function scramArguments({ mechanisms = [], users = {} }: KafkaSecurity): string[] {
  return mechanisms
    .filter((mechanism) => mechanism.startsWith('SCRAM'))
    .flatMap((mechanism) =>
      Object.entries(users).flatMap(([user, password]) => [
        '--add-scram',
        `${mechanism}=[name=${user},password=${password}]`,
      ]),
    );
}

function resourceOf(acl: Acl): [AclEntry['resourceType'], string] {
  if ('topic' in acl) return [AclResourceTypes.TOPIC, acl.topic];
  if ('group' in acl) return [AclResourceTypes.GROUP, acl.group];
  if ('transactionalId' in acl) return [AclResourceTypes.TRANSACTIONAL_ID, acl.transactionalId];
  return [AclResourceTypes.CLUSTER, 'kafka-cluster'];
}

export function aclEntry(acl: Acl): AclEntry {
  const [resourceType, resourceName] = resourceOf(acl);
  return {
    resourceType,
    resourceName,
    resourcePatternType: ResourcePatternTypes.LITERAL,
    principal: `User:${acl.user}`,
    host: '*',
    operation: AclOperationTypes[acl.operation],
    permissionType: acl.deny ? AclPermissionTypes.DENY : AclPermissionTypes.ALLOW,
  };
}
