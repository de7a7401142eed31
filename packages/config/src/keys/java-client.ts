// Users paste a Java client's file under the prefix of one of Hedgerow's own connections.

type Verdict = Readonly<{ list: 'problems' | 'warnings'; message: string }>;

const PREFIX = /^reader\.(?:(?:archive|quota|broker|redis)\.|(?=ssl\.))/;

const RULES: readonly (readonly [RegExp, Verdict])[] = [
  [/^sasl\.kerberos\./, { list: 'warnings', message: 'is ignored: Hedgerow does not log in with Kerberos' }],
  [
    /^(sasl|ssl)\.[\w.]+\.class$|^security\.providers$|^ssl\.provider$/,
    { list: 'problems', message: 'names code that only a JVM can load: remove it' },
  ],
  [
    /^ssl\.cipher\.suites$/,
    {
      list: 'problems',
      message: "is not read. Limit the ciphers with Node's --tls-cipher-list, in NODE_OPTIONS",
    },
  ],
  [
    new RegExp(
      `^(${[
        'acks|retries|enable.(idempotence|auto.commit)|auto.offset.reset|isolation.level',
        'client.(id|rack|dns.lookup)|(key|value).(de)?serializer',
        '(session|request|default.api).timeout.ms|(retry|reconnect).backoff(.max)?.ms',
        'ssl.((key|trust)manager.algorithm|secure.random.implementation)|sasl.login.(refresh|retry).[a-z.]+',
      ].join('|')})$`,
    ),
    { list: 'warnings', message: "is ignored: it tunes Kafka's Java client, which Hedgerow does not use" },
  ],
];

/** What to say of a key that the Java client has and Hedgerow lacks. One that could weaken security is an error. */
export function judgeJavaClientKey(key: string): Verdict | undefined {
  if (!PREFIX.test(key)) return undefined;
  const rest = key.replace(PREFIX, '');
  return RULES.find(([pattern]) => pattern.test(rest))?.[1];
}
